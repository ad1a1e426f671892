import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbandit.engine.learning.shelf import Shelf
from hbandit.engine.runtime.portion import Portion
from hbandit.refusals import DatabaseUnavailable
from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry, ModelName

WANTED = ModelName("", 2, 0)


def entry(position, model=WANTED, **fields):
    return Entry(model, "policy", position, 1, position, served=True)._replace(**fields)


def test_work_that_timed_out_is_tried_again_smaller():
    portion, sizes = Portion(800), []
    for _ in range(5):
        with pytest.raises(DatabaseUnavailable), portion.next() as size:
            sizes.append(size)
            raise DatabaseUnavailable("timeout")
    assert sizes == [100, 25, 6, 1, 1]


@given(st.integers(2, 300))
def test_few_snapshots_are_kept_and_a_rebuild_replays_about_twice_what_follows_the_change(count):
    kept = []
    for position in range(1, count + 1):
        kept.append(entry(position))
        surplus = Shelf(kept, "policy", WANTED, Head()).surplus()
        kept = [each for each in kept if each not in surplus]
    positions = [0, *(each.position for each in kept)]
    assert positions[-2:] == [count - 1, count]
    assert len(kept) <= 2 * count.bit_length()
    for changed in range(1, count + 1):
        assert count - max(position for position in positions if position < changed) <= 2 * (
            count - changed + 1
        )


def test_an_older_revision_serves_until_the_rebuild_and_counts_as_current_only_in_a_pruned_log():
    old, later = entry(100, ModelName("", 1, 0)), entry(200, ModelName("", 3, 0))
    whole, pruned = (Shelf([old, later], "policy", WANTED, Head(base=base)) for base in (0, 100))
    assert (whole.start, whole.current, whole.name_of(old), whole.surplus()) == (old, [], old.model, [])
    assert (pruned.base, pruned.name_of(old)) == (old, WANTED)

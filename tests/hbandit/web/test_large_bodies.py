"""A body that is validated in pieces means what it would mean whole, and is cheap to refuse."""

import asyncio
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.load.refusals import BODIES
from hbandit.contract import outline, parsing
from hbandit.contract.decisions import Select, SelectBatch
from hbandit.contract.experiments import ChangeExperiment
from hbandit.contract.personalizer import Rank
from hbandit.refusals import Invalid

TEXT = st.text('a"\\[]{},: é😀', min_size=1, max_size=4)
VALUE = (
    TEXT
    | st.booleans()
    | st.integers(-9, 9)
    | st.lists(TEXT, max_size=2)
    | st.lists(st.just(0.5), max_size=2)
)
NAMED = st.dictionaries(TEXT, VALUE, max_size=2)
ARMS = st.lists(TEXT | st.integers() | st.fixed_dictionaries({"id": TEXT, "features": NAMED}), max_size=5)
SELECT = st.fixed_dictionaries({"experiment": st.just("e")}, optional={"arms": ARMS, "context": NAMED})
ACTIONS = st.lists(st.fixed_dictionaries({"id": TEXT, "features": st.lists(NAMED, max_size=2)}), max_size=3)
REQUESTS = st.one_of(
    st.tuples(st.just(Select), SELECT),
    st.tuples(
        st.just(SelectBatch), st.fixed_dictionaries({"requests": st.lists(SELECT | VALUE, max_size=3)})
    ),
    st.tuples(st.just(ChangeExperiment), st.fixed_dictionaries({}, optional={"arms": ARMS | st.none()})),
    st.tuples(st.just(Rank), st.fixed_dictionaries({"actions": ACTIONS, "excludedActions": st.lists(TEXT)})),
)
DAMAGE = st.none() | st.tuples(st.floats(0, 1), st.sampled_from([b"", *(bytes([c]) for c in b',:"[]{}\\0')]))


def parsed(model, text):
    return asyncio.run(parsing.parse(model, text))


def outcome(model, text):
    try:
        request = parsed(model, text)
    except Invalid:
        return None
    if model is SelectBatch:
        return [None if isinstance(each, Invalid) else each for each in request.requests]
    return request, request.model_fields_set


@pytest.mark.slow
@settings(max_examples=300)
@given(REQUESTS, DAMAGE, st.booleans(), st.sampled_from([None, 1]))
def test_pieces_give_what_the_whole_gives(request, damage, is_ascii, indent):
    model, body = request
    text = json.dumps(body, ensure_ascii=is_ascii, indent=indent).encode()
    if damage:
        place = int(damage[0] * len(text))
        text = text[:place] + damage[1] + text[place + 1 :]
    whole = outcome(model, text)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_PIECE_BYTES": 12, "_QUIET_BYTES": 0, "_KEPT_UNCHECKED": 3}.items():
            patch.setattr(parsing, name, value)
        patch.setattr(outline, "_CHUNK_BYTES", 7)
        in_pieces = outcome(model, text)
    # A large item is read up to its first fault only, so one that is also no JSON may fail alone.
    assert in_pieces == whole or (whole is None and model is SelectBatch and None in in_pieces)


def many_arms(last):
    arms = [{"id": str(number), "features": [0.5] * 20} for number in range(10_000)]
    return {"experiment": "e", "arms": [*arms, last]}


def test_a_late_fault_is_named_by_its_place():
    bad, good = many_arms({"id": "z", "features": [1, None]}), many_arms("z")
    with pytest.raises(Invalid, match=r"^arms\[10000\]\.features\[1\]: must be a number$"):
        parsed(Select, json.dumps(bad).encode())
    first, second = parsed(SelectBatch, json.dumps({"requests": [bad, good]}).encode()).requests
    assert (first.detail, second) == ("arms[10000].features[1]: must be a number", Select(**good))


def test_a_body_that_was_cut_short():
    with pytest.raises(Invalid, match="cut short") as raised:
        parsed(Select, json.dumps(many_arms("z")).encode()[:-2])
    assert raised.value.code == "malformed_json"


def test_the_largest_context_is_taken():
    text = json.dumps({"experiment": "e", "context": {f"x{n}": [0.125] * 1024 for n in range(256)}}).encode()
    assert parsed(Select, text) == Select.model_validate_json(text)


def test_a_bad_item_of_a_large_batch_fails_alone(sqlite_server):
    good = {"experiment": sqlite_server.create(arms=["a"]), "context": {"x": "y" * 500}}
    results = sqlite_server.post("/select/batch", requests=[good] * 200 + [{**good, "count": 0}])["results"]
    assert [each.get("arm") for each in results] == ["a"] * 200 + [None]
    assert results[-1]["error"]["detail"] == "count: must be at least 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "label", ["A context of nulls", "Deep lists", "One string", "Valid items, then broken JSON"]
)
def test_a_refusal_builds_next_to_nothing(label):
    path, body = BODIES[label]
    model, text = SelectBatch if path.endswith("/batch") else Select, body()
    tracemalloc.start()
    try:
        with pytest.raises(Invalid):
            parsed(model, text)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(text)
    finally:
        tracemalloc.stop()

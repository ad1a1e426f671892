"""The summaries that each release stored open, and go on from there."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hbalgo import Problem
from hbalgo.statistics import Summary
from hbandit.store.snapshots import SnapshotRow
from tests.hbalgo.statistics.logs import read, rounds, same_snapshot

RECORDED = Path(__file__).parents[2] / "compatibility"


@pytest.mark.parametrize(("release", "name"), [(1, "uniform"), (2, "uniform"), (2, "shop")])
def test_a_released_summary_keeps_its_sums(tmp_path, rng, release, name):
    path = tmp_path / "recorded.db"
    path.write_bytes(gzip.decompress((RECORDED / f"format-{release}" / "sqlite.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database:
        row = database.execute(
            "SELECT position, log_checksum, format, arrays, digest FROM snapshots JOIN experiments "
            "ON id = experiment_id WHERE kind = 'summary' AND name = ?",
            [name],
        ).fetchone()
    stored, summary, again = SnapshotRow(*row).unpack(), Summary(Problem()), Summary(Problem())
    summary.restore(stored)
    payoffs = stored.arrays["waiting_rows"][:, 0]
    assert (read(summary).digest.size, read(summary).mean) == (len(payoffs), pytest.approx(payoffs.mean()))
    if name == "shop":
        whole = np.stack(list(summary.groups.whole().values()), axis=1)
        assert whole.any() and whole == pytest.approx(stored.arrays["groups_sums"])
        assert read(summary).versus_control.per == "unit" and read(summary).metrics({})

    again.restore(summary.snapshot())
    for number, observation in enumerate(rounds(rng, 300, {"new": 100, "newer": 0})):
        for each in (summary, again):
            each.update(observation, 2e9 + number, control_share=0.5, unit=str(number))
    assert same_snapshot(summary, again) and read(summary).leader == "new"

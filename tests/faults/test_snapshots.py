"""A replica that starts again reaches the same state, whatever became of the snapshots or the log."""

import pytest

from hbandit.store.snapshots import SnapshotRow
from tests.support.server import Server, eventually
from tests.support.traffic import CHEAP, Ledger, assert_refused, read


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def forgetful(request, tmp_path_factory):
    """Keeps one model, so that using another experiment makes it load the first as a restart would."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('snapshots')}/hbandit.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with Server(url, live_models=1) as server:
        yield server


def forget(server):
    read(server, f"/experiments/{server.create(**CHEAP)}/state")


def saved(ledger):
    return [position for position, kind in ledger.rows("snapshots", "position, kind") if kind == "policy"]


@pytest.fixture(scope="module")
def _long_log(forgetful):
    return Ledger([forgetful], forgetful.create(**CHEAP)).fill(6010)


@pytest.fixture
def ledger(_long_log):
    eventually(lambda: saved(_long_log) == [2000, 4000, 6000])
    return _long_log


def alter(ledger, table, change, where):
    ledger.servers[0].sql(f"UPDATE {table} SET {change} WHERE {ledger.own_rows} AND {where}")
    forget(ledger.servers[0])


def test_a_snapshot_and_the_tail_give_what_a_replay_gives(forgetful, ledger):
    forget(forgetful)
    ledger.audit()


@pytest.mark.parametrize(
    ("change", "damaged"),
    [
        ("arrays = substr(arrays, 1, 100)", [6000]),
        ("format = format + 1", [6000]),
        ("arrays = digest", [2000, 4000, 6000]),
    ],
)
def test_damaged_snapshots_are_rebuilt_from_the_log(forgetful, ledger, change, damaged):
    state, rows = ledger.state(forgetful), ledger.rows("snapshots", "position, kind, format, log_checksum")
    warned = forgetful.log().count("a snapshot is damaged")
    alter(ledger, "snapshots", change, f"kind = 'policy' AND position >= {damaged[0]}")
    assert ledger.state(forgetful) == state
    eventually(lambda: ledger.rows("snapshots", "position, kind, format, log_checksum") == rows)
    forget(forgetful)
    assert ledger.state(forgetful) == state
    assert forgetful.log().count("a snapshot is damaged") == warned + len(damaged)


def test_a_snapshot_of_a_later_format_is_kept_and_the_log_is_replayed(forgetful, ledger):
    def store(row):
        digest = row.digest.hex()
        literal = f"x'{digest}'" if forgetful.database_url.startswith("sqlite") else f"'\\x{digest}'"
        alter(ledger, "snapshots", f"format = {row.format}, digest = {literal}", "position = 6000")

    state = ledger.state(forgetful)
    original = SnapshotRow(*ledger.rows("snapshots", ", ".join(SnapshotRow._fields))[-1])
    later = original._replace(format=original.format + 100)
    store(later._replace(digest=later._digest()))
    try:
        assert ledger.state(forgetful) == state
        assert "a snapshot cannot be read" in forgetful.log()
        assert ledger.rows("snapshots", "position, format")[-1] == (6000, later.format)
    finally:
        store(original)
    assert ledger.state(forgetful) == state


def test_an_experiment_of_a_later_revision_is_refused_alone(forgetful):
    name, other = (forgetful.create(**CHEAP, arms=["a", "b"]) for _ in range(2))
    forgetful.sql(f"UPDATE experiments SET policy_revision = policy_revision + 1 WHERE name = '{name}'")
    assert_refused(forgetful.http.post("/select", json={"experiment": name}), "upgrade_needed")
    assert forgetful.post("/select", experiment=other)["arm"] in "ab"


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        (("payoff = -payoff", "position = 7"), ("payoff = -payoff", "position = 7")),
        (("position = 1000", "position = 7"), ("position = 7", "position = 1000")),
    ],
    ids=["altered", "gap"],
)
def test_a_damaged_log_is_reported_and_never_learned(forgetful, damage, repair):
    ledger = Ledger([forgetful], forgetful.create(**CHEAP)).fill(10)
    alter(ledger, "observations", *damage)
    answer = forgetful.http.post("/select", json={"experiment": ledger.name, "arms": ["a"]})
    assert_refused(answer, "log_damaged")
    assert "after observation 6" in answer.json()["detail"]
    alter(ledger, "observations", *repair)
    ledger.audit()


def test_a_frozen_experiment_stays_frozen_across_a_restart(forgetful):
    ledger = Ledger([forgetful], forgetful.create(**CHEAP)).fill(1990)
    path = f"/experiments/{ledger.name}"
    assert forgetful.http.patch(path, json={"status": "frozen"}).status_code == 200
    frozen = ledger.state(forgetful)
    ledger.fill(20)
    assert forgetful.http.patch(path, json={"status": "frozen"}).status_code == 200
    forgetful.restart()
    assert ledger.state(forgetful) == frozen
    assert (frozen["observations"], len(ledger.log()), saved(ledger)) == (1990, 2010, [])

    assert forgetful.http.patch(path, json={"status": "running"}).status_code == 200
    ledger.audit()
    eventually(lambda: saved(ledger) == [2000])

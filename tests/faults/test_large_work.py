"""Large offers and contexts are worked through in pieces."""

from tests.faults.test_retention import age, count
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import Ledger

UNIFORM = {"name": "uniform"}


def test_windows_close_however_large_the_decisions(postgres):
    with Server(postgres.new_database(), database_timeout_seconds=2) as server:
        rules = {"policy": UNIFORM, "arms": list(range(100)), "feedback": {"default_payoff": 0}}
        many, huge, small = (Ledger([server], server.create(**rules)) for _ in range(3))
        context = {f"field-{number}": "x" * 1000 for number in range(250)}
        wide = {"experiment": many.name, "count": 100, "context": dict(list(context.items())[:5])}
        server.post("/select/batch", requests=[wide] * 50)
        server.post("/select", experiment=huge.name, count=100, context=context)
        server.post("/select", experiment=small.name)
        for ledger in (many, huge, small):
            age(ledger)
        eventually(
            lambda: [count(each, "observations") for each in (many, huge, small)] == [5000, 100, 1], 90
        )
        for ledger in (many, huge):
            rows = server.sql(
                f"SELECT sum(length(context)) FROM observations WHERE {ledger.own_rows} GROUP BY xmin::text"
            )
            assert max(rows)[0] < 5 * 2**20
        assert huge.rows("decisions", "closed") == [(True,)]


def test_a_batch_with_a_large_answer_is_sent_in_slices(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=list(range(20_000)))
    good, bad = {"experiment": name, "explain": True}, {"experiment": name, "count": 0}
    answer = sqlite_server.http.post(
        "/select/batch", json={"requests": [bad, *[good] * 7, bad, *[good] * 9, bad]}
    )
    assert answer.headers["transfer-encoding"] == "chunked"
    sizes = [len(each.get("probabilities", ())) for each in answer.json()["results"]]
    assert sizes == [0, *[20_000] * 7, 0, *[20_000] * 9, 0]
    assert sqlite_server.post("/select/batch", requests=[]) == {"results": []}


def test_costly_observations_get_a_snapshot_long_before_the_usual_count(tmp_path):
    costly = serving_with("from hbandit.engine.learning import model\nmodel._SECONDS_PER_BYTE = 1e-3")
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=costly) as server:
        ledger = Ledger([server], server.create(policy=UNIFORM))
        for number in range(10):
            server.post("/select", experiment=ledger.name, arms=list(range(number + 100)), decision_id=number)
            server.post("/feedback", experiment=ledger.name, decision_id=number, payoff=1)
        assert eventually(lambda: max(ledger.rows("snapshots", "position"), default=(0,))[0] >= 8)


def test_it_goes_on_serving_through_a_backlog_that_is_slower_than_foreseen(tmp_path):
    slow = serving_with("""
import time
from hbalgo import POLICIES
from hbandit.engine.learning import follower
follower.PATIENCE_SECONDS = 1
auto = POLICIES["auto"]
update = auto.update
auto.update = lambda self, observation: time.sleep(0.03) or update(self, observation)
""")
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=slow) as server:
        name = server.create(arms=["a", "b"])
        decisions = [{"experiment": name, "decision_id": number} for number in range(100)]
        server.post("/select/batch", requests=decisions)
        server.http.patch(f"/experiments/{name}", json={"status": "frozen"}).raise_for_status()
        server.post("/feedback/batch", requests=[each | {"payoff": 1} for each in decisions])
        server.http.patch(f"/experiments/{name}", json={"status": "running"}).raise_for_status()
        assert server.http.post("/select", json={"experiment": name}).status_code == 200
        eventually(lambda: server.get(f"/experiments/{name}/state")["observations"] == 100)

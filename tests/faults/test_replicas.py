"""Several replicas on one Postgres, with requests sent to any of them."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.server import eventually
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, connect, read

UNIFORM = {"policy": {"name": "uniform"}}


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


def test_64_clients_on_three_replicas_are_learned_once_and_as_a_replay_gives(replicas):
    ledger = Ledger(replicas, replicas[0].create(**LEARNING))
    with Traffic(ledger, clients=64) as traffic:
        traffic.advance(600)
    ledger.audit()


def test_64_clients_on_sqlite_are_learned_once_and_as_a_replay_gives(sqlite_server):
    ledger = Ledger([sqlite_server], sqlite_server.create(**LEARNING))
    with Traffic(ledger, clients=64) as traffic:
        traffic.advance(300)
    ledger.audit()
    assert sqlite_server.sql("PRAGMA journal_mode") == [("wal",)]


def test_killing_replicas_loses_nothing_acknowledged(replicas):
    ledger = Ledger(replicas, replicas[0].create(**LEARNING))
    with Traffic(ledger, clients=16) as traffic:
        for server in replicas:
            traffic.advance(40)
            server.kill()
        traffic.await_refusal("no_answer")

        for server in replicas:
            server.launch()
        traffic.advance(40)
    for server in replicas:
        server.start()
    ledger.audit()


def test_replicas_just_started_draw_differently_unless_seeded(replicas):
    """Follows the test above, so all three generators are near their start."""

    def draws(server, name, ids):
        requests = [{"experiment": name, "decision_id": each} for each in ids]
        return [result["arm"] for result in server.post("/select/batch", requests=requests)["results"]]

    arms = [f"arm-{number}" for number in range(1000)]
    name = replicas[0].create(**UNIFORM, arms=arms)
    runs = [draws(server, name, [None] * 1000) for server in replicas]
    # Wherever in a shared stream each had got to, they would have runs of five arms in common.
    windows = [tuple(run[start : start + 5]) for run in runs for start in range(995)]
    assert len(set(windows)) == len(windows)

    ids = [f"decision-{number}" for number in range(20)]
    seeded = [draws(server, server.create(**UNIFORM, arms=arms, seed=7), ids) for server in replicas]
    assert seeded[0] == seeded[1] == seeded[2]


def test_generated_ids_are_time_ordered_and_ignore_the_seed(replicas):
    name = replicas[0].create(**UNIFORM, arms=["a", "b"], seed=7)
    ids = []
    for server in replicas * 3:
        ids.append(server.post("/select", experiment=name)["decision_id"])
        time.sleep(0.002)
    assert ids == sorted(set(ids))


def test_the_same_ids_in_any_order_on_all_replicas_get_one_answer_each(replicas):
    ledger = Ledger(replicas, replicas[0].create(**CHEAP))
    for _ in range(4):
        requests = [ledger.select_request() for _ in range(150)]

        def send(server, requests=requests):
            own = Ledger([server], ledger.name)
            results = own.batch("/select/batch", random.sample(requests * 2, 2 * len(requests)))
            own.report_many(random.sample([each["decision_id"] for each in requests], len(requests)))
            return results, own

        answers = at_once(send, replicas)
        for results, own in answers:
            for result in results:
                assert ledger.decisions.setdefault(result["decision_id"], result) == result
            ledger.payoffs |= own.payoffs
            ledger.statuses |= own.statuses
        for request in requests:
            assert sum(own.statuses[request["decision_id"]] == "recorded" for _, own in answers) <= 1
    ledger.audit()
    assert not any("deadlock" in server.log() for server in replicas)


def test_of_different_payoffs_that_race_one_is_recorded(replicas):
    name = replicas[0].create(**UNIFORM, arms=["a", "b"])
    for _ in range(10):
        body = {
            "experiment": name,
            "decision_id": replicas[0].post("/select", experiment=name)["decision_id"],
        }
        codes = at_once(
            lambda payoff, body=body: (
                replicas[payoff].http.post("/feedback", json={**body, "payoff": payoff}).status_code
            ),
            range(3),
        )
        assert sorted(codes) == [200, 409, 409]
        stored = replicas[1].get(f"/experiments/{name}/decisions/{body['decision_id']}")
        assert stored["choices"][0]["payoff"] == codes.index(200)


def test_parts_of_a_sum_sent_to_every_replica_count_once(replicas):
    name = replicas[0].create(**UNIFORM, arms=["a", "b"], feedback={"aggregate": "sum", "window_seconds": 2})
    replicas[0].post("/select", experiment=name, decision_id="order")
    # The large part and its refund must not swallow the small ones.
    parts = {"large": 1e25, "refund": -1e25} | {f"part-{power}": 2.0**power for power in range(20)}

    def send(server):
        keys = random.sample(list(parts), len(parts))
        body = {"experiment": name, "decision_id": "order"}
        requests = [{**body, "feedback_id": key, "payoff": parts[key]} for key in keys]
        return Ledger([server], name).batch("/feedback/batch", requests)

    statuses = [result["status"] for results in at_once(send, replicas) for result in results]
    assert sorted(statuses) == ["duplicate"] * 44 + ["recorded"] * 22
    assert [row[4] for row in eventually(Ledger(replicas, name).log)] == [2.0**20 - 1]


def test_a_replica_sees_what_it_acknowledged_at_once_and_the_rest_within_a_second(replicas):
    first, second, third = replicas
    name = first.create(**CHEAP, arms=["a", "b"])

    def distribution(server):
        return server.post("/select", experiment=name, explain=True)["probabilities"]

    before = [distribution(server) for server in replicas]
    decision_id = first.post("/select", experiment=name)["decision_id"]
    feedback = {"experiment": name, "decision_id": decision_id, "payoff": 5}
    assert first.post("/feedback", **feedback) == {"status": "recorded"}
    after = distribution(first)
    assert after not in before
    assert second.post("/feedback", **feedback) == {"status": "duplicate"}
    assert distribution(second) == after
    # The promise itself, not a guess at how long something takes.
    time.sleep(1)
    assert distribution(third) == after


def test_feedback_that_races_the_close_is_either_learned_or_late(replicas):
    name = replicas[0].create(**CHEAP, feedback={"window_seconds": 1, "default_payoff": 0})
    ledger = Ledger(replicas, name)

    def straddle(_):
        ids = ledger.select_many(40)
        with connect() as http:
            # Back to back until one is late, so that some arrive as the three replicas close the window.
            time.sleep(0.6)
            for decision_id in ids:
                feedback = ledger.feedback_request(decision_id)
                ledger.statuses[decision_id] = ledger.send(http, "/feedback", feedback)["status"]
                time.sleep(0.015)

    def both_outcomes():
        at_once(straddle, range(8))
        return {"recorded", "late"} <= set(ledger.statuses.values())

    eventually(both_outcomes)
    eventually(lambda: len(ledger.log()) >= len(ledger.decisions))
    ledger.audit(default_payoff=0)

    told = dict(ledger.statuses)
    ledger.report_many(list(told)[:1000])
    assert ledger.statuses == {key: "late" if told[key] == "late" else "duplicate" for key in list(told)}


def test_replicas_that_close_the_same_windows_learn_each_default_once(replicas):
    name = replicas[0].create(**CHEAP, feedback={"window_seconds": 1, "default_payoff": 3})
    ledger = Ledger(replicas, name)
    ledger.select_many(1000)
    ledger.select_many(600)
    eventually(lambda: read(replicas[0], f"/experiments/{name}")["counts"]["observations"] >= 1600)
    ledger.audit(default_payoff=3)


def test_a_name_deleted_and_made_again_under_traffic_starts_from_nothing_everywhere(replicas):
    name, generation, running = "phoenix", 0, True

    def create():
        body = {"name": name, **CHEAP, "arms": [f"{generation}-a", f"{generation}-b"]}
        assert random.choice(replicas).http.post("/experiments", json=body).status_code == 201

    def client(server):
        with connect(server.url) as http:
            while running:
                oldest = generation
                answer = http.post("/select", json={"experiment": name})
                if answer.status_code == 200:
                    made_by = int(answer.json()["arm"].partition("-")[0])
                    assert made_by >= oldest
                    body = {"experiment": name, "decision_id": answer.json()["decision_id"]}
                    answer = http.post("/feedback", json={**body, "payoff": made_by})
                assert answer.status_code in (200, 404, 503), answer.text

    ledger = Ledger(replicas, name)
    create()
    with ThreadPoolExecutor(9) as threads:
        clients = [threads.submit(client, server) for server in replicas * 3]
        try:
            for _ in range(6):
                log = eventually(lambda: len(log := ledger.log()) >= 15 and log)
                assert {(row[2][0], row[4]) for row in log} == {(str(generation), generation)}
                assert random.choice(replicas).http.delete(f"/experiments/{name}").status_code == 204
                generation += 1
                create()
        finally:
            running = False
    for each in clients:
        each.result()
    states = [ledger.state(server) for server in replicas]
    assert states[0] == states[1] == states[2]
    assert states[0]["observations"] == len(ledger.log())

    buried = "experiment_id IN (SELECT id FROM experiments WHERE name IS NULL)"
    left = " UNION ".join(f"SELECT 1 FROM {table} WHERE {buried}" for table in ("decisions", "observations"))
    eventually(lambda: not replicas[0].sql(left))
    assert replicas[0].sql("SELECT count(*) >= 6 FROM experiments WHERE name IS NULL") == [(True,)]


def test_one_name_created_on_all_replicas_at_once_is_made_once(replicas):
    for number in range(5):
        body = {"name": f"twin-{number}", **UNIFORM}
        codes = at_once(
            lambda each, body=body: each.http.post("/experiments", json=body).status_code, replicas
        )
        assert sorted(codes) == [200, 200, 201]


def test_a_replica_that_hangs_with_the_lock_holds_up_only_that_feedback_and_not_for_long(
    replicas, proxied, proxy
):
    ledger = Ledger(replicas, replicas[0].create(**CHEAP))
    other = Ledger(replicas, replicas[0].create(**CHEAP))
    held, waiting = ledger.select_many(2)
    proxy.holding_commits = True
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(proxied.http.post, "/feedback", json=ledger.feedback_request(held))
        eventually(lambda: proxy.commits_held)
        ledger.select_many(5)
        other.fill(5)
        # The proxy never lets go: Postgres itself must end that transaction.
        ledger.report_many([waiting])
        assert answer.result().status_code == 503
    ledger.report_many([held])
    assert ledger.statuses[held] == "recorded"
    ledger.audit()

from concurrent.futures import ThreadPoolExecutor

from tests.support.traffic import Ledger, connect, read


def test_replicas_that_race_give_each_unit_one_answer(replicas):
    name = replicas[0].create(policy={"name": "uniform"}, arms=list("abcdef"), sticky_seconds=600)

    def decide(server):
        with connect() as http:
            send = Ledger([server], name).send
            return [
                send(http, "/select", {"experiment": name, "unit": unit})["decision_id"] for unit in range(40)
            ]

    with ThreadPoolExecutor(6) as threads:
        first, *others = threads.map(decide, replicas * 2)
    assert others == [first] * 5
    assert read(replicas[0], f"/experiments/{name}")["counts"]["decisions"] == 40

"""Requests that arrive at once are served together, and none suffers for another."""

import asyncio

from hbandit.contract.decisions import Feedback, Select
from hbandit.contract.experiments import CreateExperiment
from hbandit.engine.core import Engine, migrate
from hbandit.engine.runtime.company import Company
from hbandit.refusals import Invalid
from hbandit.settings import ServiceSettings


def served(asked, cancel_the_first=False):
    """Each (key, number)'s inverse or exception, and the groups in which they were tried."""
    groups = []

    async def invert(numbers):
        groups.append(numbers)
        if cancel_the_first and len(groups) == 1:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)
        return [1 / number for number in numbers]

    async def ask():
        company = Company(invert, 64)
        return await asyncio.gather(*(company.serve(*each) for each in asked), return_exceptions=True)

    return asyncio.run(ask()), groups


def test_those_of_one_key_share_a_call_of_bounded_size():
    results, groups = served([("a", 1), ("b", 2), (None, 5), (None, 8), ("a", 4)])
    assert (results, sorted(groups)) == ([1, 0.5, 0.2, 0.125, 0.25], [[1, 4], [2], [5], [8]])
    results, groups = served([("a", number) for number in range(1, 201)])
    assert results == [1 / number for number in range(1, 201)]
    assert list(map(len, groups)) == [65, 65, 65, 5]


def test_a_fault_or_a_cancellation_is_its_own_request_s():
    (first, second, third), _ = served([("a", 1), ("a", 0), ("a", 4)])
    assert (first, type(second), third) == (1, ZeroDivisionError, 0.25)
    (first, second), _ = served([("a", 1), ("a", 2)], cancel_the_first=True)
    assert (type(first), second) == (asyncio.CancelledError, 0.5)


def test_seeded_selects_are_the_same_in_company_and_alone(tmp_path):
    def select(name, number, **more):
        arms = [{"id": str(at), "features": [at % 5, at % 3]} for at in range(number, number + 4)]
        fields = {"arms": arms, "context": {"x": number % 7}, "decision_id": f"d{number}", "count": 2}
        return Select(experiment=name, **fields | more)

    async def compare():
        settings = ServiceSettings(database_url=f"sqlite:///{tmp_path}/hbandit.db")
        await migrate(settings)
        async with Engine(settings) as engine:
            for name in "ab":
                rules = {"default_payoff": None, "aggregate": "first"}
                await engine.experiments.create(
                    CreateExperiment(name=name, dimension=2, seed=1, feedback=rules)
                )
                await engine.feedback.report_many(
                    [
                        Feedback(
                            experiment=name,
                            decision_id=each["decision_id"],
                            arm=arm,
                            payoff=int(arm) * 37 % 11,
                        )
                        for each in await engine.selector.select_many([select(name, at) for at in range(40)])
                        for arm in [each["arm"]]
                    ]
                )
            alone = [await engine.selector.select(select("a", at)) for at in range(40, 60)]
            faulty = [{"scores": {"absent": 1}}, {"arms": [{"id": "0", "features": [1, 2, 3]}]}]
            requests = [select("b", 99, **each) for each in faulty] + [
                select("b", at) for at in range(40, 60)
            ]
            return alone, await asyncio.gather(*map(engine.selector.select, requests), return_exceptions=True)

    alone, together = asyncio.run(compare())
    assert [type(each) for each in together[:2]] == [Invalid, Invalid]
    assert together[2:] == alone
    assert len({each["probability"] for each in alone}) > 3

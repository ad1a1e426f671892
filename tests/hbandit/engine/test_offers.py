"""An arm is read once, a retry is known across an upgrade, and choosing never waits for learning."""

import asyncio
import hashlib
import json
import threading

import orjson

from hbalgo.auto.model import Model
from hbandit.contract import parsing
from hbandit.contract.decisions import Feedback, Select
from hbandit.contract.experiments import CreateExperiment
from hbandit.engine.core import Engine, migrate
from hbandit.engine.deciding.drawing import fingerprint_of
from hbandit.engine.offers import arms
from hbandit.settings import ServiceSettings


def sent(listed, **fields):
    request = asyncio.run(
        parsing.parse(Select, json.dumps({"experiment": "e", "arms": listed, **fields}).encode())
    )
    return request, arms.as_sent(request.arms)


def test_an_arm_is_read_once_however_it_comes(monkeypatch):
    read, original = [], arms._read
    monkeypatch.setattr(arms, "_read", lambda text: read.append(text) or original(text))
    a, b, c = ({"id": f"read-once-{name}", "features": {"y": 1, "x": "é"}} for name in "abc")
    _, first = sent([a, b])
    _, second = sent([c, dict(reversed(b.items())), a])
    assert arms.from_store(first.whole()[1]) is first
    assert len(read) == 3 and second.arms.named[2] is first.arms.named[0]


def test_what_is_remembered_is_bounded(monkeypatch):
    for name in ("_arms", "_sets"):
        monkeypatch.setattr(arms, name, arms._Memo(20_000))
    for number in range(500):
        sent(["steady", {"id": "changing", "features": [number]}])
    assert len(arms._arms.young) + len(arms._arms.old) < 100
    assert len(arms._sets.young) + len(arms._sets.old) < 20


def test_a_fingerprint_is_that_of_the_release_before():
    listed = [7, {"id": "a", "features": [1, 2.5]}, {"features": {"y": 1, "x": ["é"]}, "id": 8}, {"id": "b"}]
    request, offered = sent(listed, context={"b": 1, "a": True}, count=2, unit=5)
    canonical = (
        b'["7",{"features":[1.0,2.5],"id":"a"},{"features":{"x":["\xc3\xa9"],"y":1.0},"id":"8"},{"id":"b"}]'
    )
    packed = hashlib.sha256(canonical).digest()[:16] + b'2{"a":true,"b":1.0}' + orjson.dumps(["5", None])
    expected = int.from_bytes(hashlib.blake2b(packed, digest_size=8).digest(), signed=True)
    assert fingerprint_of(offered.digest, request) == expected


def test_a_select_does_not_wait_for_the_learner(tmp_path):
    async def select_while_it_is_held():
        settings = ServiceSettings(database_url=f"sqlite:///{tmp_path}/hbandit.db")
        await migrate(settings)
        async with Engine(settings) as engine:
            await engine.experiments.create(CreateExperiment(name="x", arms=["a"]))
            async with (await engine.models.current("x")).pacer.alone(), asyncio.timeout(30):
                return await engine.selector.select(Select(experiment="x"))

    assert asyncio.run(select_while_it_is_held())["arm"] == "a"


def test_a_select_is_answered_in_the_middle_of_a_refit(tmp_path, monkeypatch):
    began, may_end, refit = threading.Event(), threading.Event(), Model.refit

    def held(model, *arguments):
        if model.fitted > 40:
            began.set()
            assert may_end.wait(30)
        refit(model, *arguments)

    async def select_meanwhile():
        settings = ServiceSettings(database_url=f"sqlite:///{tmp_path}/hbandit.db")
        await migrate(settings)
        async with Engine(settings) as engine:
            rules = {"default_payoff": None, "aggregate": "first"}
            await engine.experiments.create(CreateExperiment(name="x", arms=["a"], feedback=rules))
            made = await engine.selector.select_many([Select(experiment="x")] * 60)
            reports = [Feedback(experiment="x", decision_id=each["decision_id"], payoff=1) for each in made]
            learning = asyncio.create_task(engine.feedback.report_many(reports))
            assert await asyncio.to_thread(began.wait, 30)
            await engine.selector.select(Select(experiment="x"))
            assert not learning.done()
            may_end.set()
            await learning
            assert (await engine.models.current("x")).learner.describe().state["observations"] == 60

    monkeypatch.setattr(Model, "refit", held)
    asyncio.run(select_meanwhile())

"""An arm is read once, a retry is known across an upgrade, and choosing never waits for learning."""

import asyncio
import hashlib
import json

import orjson

from hbandit.contract import parsing
from hbandit.contract.decisions import Select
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

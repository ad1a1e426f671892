"""The scorer, as callers' processes get it."""

import asyncio
import hashlib
from collections.abc import Container
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import orjson

from hbalgo import Snapshot
from hbalgo.auto.scorer import Scorer
from hbalgo.rules import Guidance
from hbandit.contract import arrays, limits
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.experiment import LOCAL_POLICIES, Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.rules.stewards import Stewards
from hbandit.refusals import Forbidden, Invalid, Unavailable
from hbandit.store import catalogue, experiments
from hbandit.store.database import Database


class ScorerName(NamedTuple):
    """It says what a decision is checked against, so that no scorer has to be stored.

    Attributes:
        is_even: every arm that is left has the same probability.
    """

    experiment_id: int
    share: float | None
    is_even: bool
    digest: str

    def __str__(self) -> str:
        share = "" if self.share is None else repr(self.share)
        return f"{self.experiment_id:x}:{share}:{self.is_even:d}:{self.digest}"

    @classmethod
    def read(cls, text: str, experiment: Experiment) -> Self:
        try:
            experiment_id, share, is_even, digest = text.split(":")
            name = cls(int(experiment_id, 16), float(share) if share else None, is_even == "1", digest)
            if name.experiment_id == experiment.id and 0 <= (name.share or 0) <= 1:
                return name
        except ValueError:
            pass
        raise Invalid(f"scorer: is none of {experiment.name!r}, or is from before that was created again")


class Published(NamedTuple):
    """`body` is None if the caller has it already. `now` is the database's clock."""

    name: str
    now: float
    body: bytes | None


class _Packed(NamedTuple):
    experiment: Experiment
    scorer: Scorer | None
    guidance: Guidance | None
    fields: dict[str, Any]
    digest: bytes


async def local_experiment(model: LiveModel) -> Experiment:
    """Raises `Forbidden` unless it allows deciding in the caller's process."""
    if not model.experiment.local:
        # Another replica may have changed it just now.
        await model.catch_up(monotonic())
    return allowed(model.experiment)


def allowed(experiment: Experiment) -> Experiment:
    if not experiment.local:
        raise Forbidden(
            "not_local",
            f"experiment: {experiment.name!r} does not allow deciding in the caller's process; "
            'PATCH it with {"local": true}',
        )
    return experiment


class Publisher:
    def __init__(self, database: Database, models: Models, stewards: Stewards) -> None:
        self._stewards = stewards
        self._database = database
        self._models = models
        self._packed: WeakKeyDictionary[LiveModel, _Packed] = WeakKeyDictionary()

    async def publish(self, name: str, catalogue_after: int, held: Container[str]) -> Published:
        """`held` are the names of the scorers that the caller has."""
        return await self._models.using(name, partial(self._publish, catalogue_after, held))

    async def _publish(self, after: int, held: Container[str], model: LiveModel) -> Published:
        await model.freshen()
        experiment, policy = await local_experiment(model), model.learner
        if policy.name not in LOCAL_POLICIES:
            raise Unavailable("rebuilding", "the new policy is still learning the log; retry shortly")
        guidance = None
        if any(rule.metric for rule in experiment.rules):
            guidance = (await self._stewards.of(model, experiment).ready(0)).guidance
        scorer, packed = getattr(policy, "scorer", None), self._packed.get(model)
        if (
            packed is None
            or packed.experiment is not experiment
            or packed.scorer is not scorer
            or packed.guidance is not guidance
        ):
            packed = self._packed[model] = await asyncio.to_thread(
                _pack, experiment, policy.name, scorer, guidance
            )
        async with self._database.read() as transaction:
            now, head = await experiments.now(transaction), await catalogue.head(transaction, experiment.id)
            digest = hashlib.blake2b(packed.digest + canonical(list(head)), digest_size=8).hexdigest()
            share = experiment.control.share if experiment.control else None
            name = str(
                ScorerName(experiment.id, share, policy.name == "uniform" and not experiment.rules, digest)
            )
            if name in held:
                return Published(name, now, None)
            changed = await catalogue.changes(transaction, experiment.id, after, limits.CATALOGUE_CHANGES)
        changes = {
            "version": head.version,
            "checksum": head.checksum,
            "through": changed[-1][0] if changed else head.version,
            "arms": {arm_id: arm and arm.decode() for _, arm_id, arm in changed},
        }
        own = {"scorer": name, "catalogue": changes if head.version else None}
        return Published(name, now, orjson.dumps({"format": arrays.SCORER_FORMAT} | own | packed.fields))


def _pack(experiment: Experiment, policy: str, scorer: Scorer | None, guidance: Guidance | None) -> _Packed:
    texts = {
        name: canonical(value)
        for name, value in {
            "experiment_id": experiment.id,
            "policy": policy,
            "goal": experiment.definition["goal"],
            "dimension": experiment.definition["dimension"],
            "seed": experiment.seed,
            "control": experiment.control and experiment.control.model_dump(include={"arm", "share"}),
            "arms": experiment.arms,
            "model": scorer and _encoded(scorer.snapshot()),
            "rules": [rule.given for rule in experiment.rules],
            "guidance": guidance and _encoded(guidance.snapshot()),
        }.items()
    }
    digest = hashlib.sha256(b",".join(texts.values())).digest()
    return _Packed(
        experiment, scorer, guidance, {name: orjson.Fragment(text) for name, text in texts.items()}, digest
    )


def _encoded(snapshot: Snapshot) -> dict[str, Any]:
    return {"format": snapshot.format, "arrays": arrays.to_json(snapshot.arrays)}

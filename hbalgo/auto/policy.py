"""The default policy: it needs no parameters, and takes payoffs in any unit."""

import copy
import json
import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.design import Design
from hbalgo.auto.encoder import VECTORS, Columns
from hbalgo.auto.explain import explanation, importances, slopes, slot_effects
from hbalgo.auto.legacy import from_format_1, from_format_2
from hbalgo.auto.model import Model
from hbalgo.auto.offers import EncodedArms
from hbalgo.auto.pending import Pending, Waiting, packed_rows
from hbalgo.auto.scorer import Scored
from hbalgo.auto.stored import from_arrays, to_arrays
from hbalgo.auto.terms import id_key, vector_labels
from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats, NamedFeatures, Observation, Offer
from hbalgo.policy import Description, Explanation, LearningWarning, Policy, Problem, Snapshot
from hbalgo.settings import Settings, setting

_FORMAT = 3
# So many bytes of waiting terms bring on a refit at once.
_WAITING_BYTES = 1 << 20
# Up to so many observations, a refit takes about a millisecond.
_QUICK_REFITS = 32
# The features' names that are kept, to report their importance by.
_NAMES, _LONGEST_NAME = 1024, 256


@dataclass(frozen=True, kw_only=True)
class AutoSettings(Settings):
    half_life: float | None = setting(
        "Observations after which an observation counts half. Without it, a change must be noticed first.",
        default=None,
        ge=1,
        le=1e12,
    )
    min_probability: float | None = setting(
        "The least probability of each offered arm, capped at 1/K. By default it shrinks over time.",
        default=None,
        ge=0,
        le=1,
    )
    aim: Literal["earn", "prove"] = setting(
        "`earn` seeks the most payoff. `prove` spends traffic on naming the winner soon.", default="earn"
    )


class Auto(Policy[AutoSettings]):
    """Plays the arm with the best estimated mean, and each other arm as often as it may be the better one.

    Attributes:
        scorer: all that choosing needs. Each refit replaces it, and none changes it.
    """

    name = "auto"
    revision = 3
    settings_type = AutoSettings
    uses_features = True
    uses_context = True

    def __init__(self, settings: AutoSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._names: set[str] = set()
        self._continue(self._blank(), [])

    def _blank(self) -> Model:
        columns = Columns().extended(vector_labels(self.problem.dimension or 0), VECTORS)
        return Model(self.problem.sign, Design(columns=columns))

    def _continue(self, model: Model, waiting: list[Waiting]) -> None:
        self._model, self._waiting = model, waiting
        self._ahead: dict[Offer, Scored] = {}
        self._bytes = sum(len(row.labels) for each in waiting for row in each.rows[:2])
        self.scorer = model.scorer(proving=self.settings.aim == "prove", least=self.settings.min_probability)

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        return self.scorer.probabilities(offer, None, self._ahead.get(offer))

    def slots(self, offer: Offer, rng: np.random.Generator) -> Generator[Floats, int, None]:
        taken = yield self.probabilities(offer, rng)
        left = np.ones(len(offer.arms), np.bool_)
        while True:
            left[taken] = False
            taken = yield self.scorer.probabilities(offer, left, self._ahead.get(offer))

    def scored(self, offer: Offer) -> Scored:
        return self._ahead.get(offer) or self.scorer.scored(offer)

    def explain(self, offer: Offer, arm: str) -> Explanation:
        if arm not in offer.arms.index:
            raise InvalidInput(f"arm: {arm!r} is not among the offered arms")
        return explanation(self.scorer, offer, arm)

    def published(self) -> Self:
        return copy.copy(self)

    def ready_for(self, offers: Iterable[Offer]) -> Self:
        ready = self.published()
        ready._ahead = self.scorer.together(offers)
        return ready

    @property
    def next_update_is_slow(self) -> bool:
        return self._model.fitted + len(self._waiting) + 1 >= self._model.due > _QUICK_REFITS

    def update(self, observation: Observation) -> None:
        model, offer, payoff = self._model, observation.offer, observation.payoff
        design, arms, index = model.design, offer.arms.derived(EncodedArms), observation.index
        number = model.fitted + len(self._waiting) + 1
        if not len(design.columns.first_offer):
            design.columns = replace(design.columns, first_offer=np.sort(arms.keys))
        time = observation.decided_at
        if time is None or (time == model.latest and observation.probability is None):
            # A log without times is given one time. Its order is then all that tells of the baseline.
            time = model.latest + number * math.ulp(model.latest)
        else:
            model.latest = max(model.latest, time)
        self._note_names(offer.context)
        if offer.arms.named:
            self._note_names(offer.arms.named[index])
        key, rows = (
            id_key(observation.arm),
            packed_rows(observation, number, design.columns.offered(arms.key_set)),
        )
        inherited = model.inherited.of(observation) if len(model.inherited) else 0.0
        self._waiting.append(
            Waiting(payoff, time, observation.probability or 1, inherited, key, arms.kind(index), rows)
        )
        self._bytes += len(rows[0].labels) + len(rows[1].labels)
        if not observation.slot:
            model.watch(payoff, number)
        if number >= model.due or self._bytes > _WAITING_BYTES:
            model.refit(Pending.of(self._waiting), self.settings.half_life)
            self._continue(model, [])

    def _note_names(self, features: NamedFeatures) -> None:
        if features and len(self._names) < _NAMES and not self._names.issuperset(features):
            new = sorted(name for name in set(map(str, features)) - self._names if len(name) <= _LONGEST_NAME)
            self._names.update(new[: _NAMES - len(self._names)])

    def snapshot(self) -> Snapshot:
        names = np.frombuffer(json.dumps(sorted(self._names)).encode(), np.uint8)
        pending = to_arrays(Pending.of(self._waiting), "pending.")
        return Snapshot(_FORMAT, to_arrays(self._model) | pending | {"names": names.copy()})

    def restore(self, snapshot: Snapshot) -> None:
        if convert := {1: from_format_1, 2: from_format_2}.get(snapshot.format):
            model, names = self._blank(), []
            pending = convert(snapshot.arrays, model)
        else:
            arrays = snapshot.arrays_in_format(_FORMAT)
            model, pending = from_arrays(Model, arrays), from_arrays(Pending, arrays, "pending.")
            names = json.loads(arrays["names"].tobytes())
        self._names = set(names)
        self._continue(model, pending.waiting())

    def describe(self) -> Description:
        model, scorer = self._model, self.scorer
        parts = model.chance, model.size
        state: dict[str, Any] = {
            "observations": model.fitted + len(self._waiting),
            "fitted_observations": model.fitted,
            "columns": len(scorer.columns),
            "sparse_terms": max(len(part.sparse.keys) for part in parts),
            "multiplies": scorer.multiplies,
            "changes": sum(part.change.alarms for part in parts),
            "crowded": bool(len(model.load.shares)),
        }
        if self.problem.dimension:
            state["theta"] = slopes(model, scorer).tolist()
        return Description(
            state, self._warnings(), importances(model, self._names), slot_effects(model, scorer)
        )

    def _warnings(self) -> list[LearningWarning]:
        if not (forgotten := max(self._model.chance.sparse.forgotten, self._model.size.sparse.forgotten)):
            return []
        message = (
            f"The features have more values and combinations than the {c.SPARSE_TERMS:,} that `auto` can "
            f"hold, so it forgot the {forgotten:,} that predicted least. Leave out features whose values "
            "rarely repeat, such as a user's id, or send shorter embeddings."
        )
        return [LearningWarning("capacity_exceeded", message)]

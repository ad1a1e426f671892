"""Decisions that are drawn but not committed, and the answers that stored ones give."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from hbalgo.rules import Governor, Ruling
from hbandit.contract.decisions import ChoiceView, Selection
from hbandit.engine.experiments.arms import HEAVY_BYTES
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import Offered
from hbandit.refusals import Conflict
from hbandit.store.decisions import Decision

# An experiment's id and a decision id.
Key = tuple[int, str]

_BLANK_ROW: dict[str, Any] = dict.fromkeys(
    ["context", "probabilities", "unit", "turn", "control", "control_share", "allocation"]
)


class Ruled(NamedTuple):
    """What a draft of the policy's group was drawn under. `used_up` is as in `UsedUp`."""

    governor: Governor | None
    used_up: Mapping[int, frozenset[str]]
    pins: Mapping[int, str] = {}
    ruling: Ruling | None = None

    def take_back(self) -> None:
        """For a draft that was not stored."""
        if self.governor is not None and self.ruling is not None:
            self.governor.note(self.ruling.uses, self.ruling.broke, sign=-1)


class Draft(NamedTuple):
    """`experiment` is as it was at the draw. `control_arms` are what the control's group would get."""

    key: Key
    experiment: Experiment
    row: dict[str, Any]
    arms: Offered
    answer: Selection
    control_arms: Sequence[str] = ()
    sticky_seconds: float = 0
    ruled: Ruled | None = None

    @property
    def is_heavy(self) -> bool:
        texts = (self.row["context"], self.row["probabilities"], self.row["allocation"])
        return self.arms.is_heavy or sum(map(len, filter(None, texts))) > HEAVY_BYTES // 4

    @property
    def explains(self) -> bool:
        return "probabilities" in self.answer


def short_digest(packed: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(packed, digest_size=8).digest(), signed=True)


def new_row(
    experiment: Experiment,
    decision_id: str,
    fingerprint: int,
    choices: Sequence[tuple[str, float]],
) -> dict[str, Any]:
    """An active decision that has nothing but its choices. Its `arm_set` is added when that is stored."""
    return _BLANK_ROW | {
        "experiment_id": experiment.id,
        "decision_id": decision_id,
        "fingerprint": fingerprint,
        "active": True,
        "choices": orjson.dumps(choices).decode(),
        "window_seconds": experiment.feedback.window_seconds,
    }


def selection(
    decision_id: str,
    choices: Sequence[tuple[str, float]],
    probabilities: dict[str, float] | None,
    control: bool | None,
    control_share: float | None,
) -> Selection:
    views: list[ChoiceView] = [{"arm": arm, "probability": probability} for arm, probability in choices]
    arm, probability = choices[0]
    answer: Selection = {"decision_id": decision_id, "arm": arm, "probability": probability, "choices": views}
    if probabilities is not None:
        answer["probabilities"] = probabilities
    if control_share is not None:
        answer["group"] = "control" if control else "policy"
    return answer


def pack_explanation(probabilities: dict[str, float] | None, reasoning: Any) -> str | None:
    """For the column `probabilities`: those alone, or in a pair with the policy's estimates and reasons."""
    return (
        orjson.dumps([probabilities, reasoning] if reasoning else probabilities).decode()
        if probabilities
        else None
    )


def explanation_of(stored: str | None) -> tuple[dict[str, float] | None, Any]:
    found = orjson.loads(stored or "null")
    return (found[0], found[1]) if isinstance(found, list) else (found, {})


def stored_selection(stored: Decision, explain: bool) -> Selection:
    probabilities, reasoning = explanation_of(stored.probabilities if explain else None)
    if stored.allocation is not None:
        probabilities = orjson.loads(stored.allocation)["weights"]
    answer = selection(stored.decision_id, stored.chosen, probabilities, stored.control, stored.control_share)
    answer.update(reasoning | particulars.ruling_of(stored.context, ["broke"]))
    return answer


def replay(stored: Decision, fingerprint: int, explain: bool) -> Selection | Conflict:
    if stored.fingerprint != fingerprint:
        return Conflict(
            "decision_conflict",
            f"decision_id: {stored.decision_id!r} was used with other arms, scores, context, count, unit, "
            "pins or holdings; use a new id",
        )
    return stored_selection(stored, explain)

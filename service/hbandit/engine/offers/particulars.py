"""What an offer has beside its arms, as the column `context` stores it. Part of the stored format.

A context alone is a JSON object. With more, it is the pair `[context, {"scores": [...]}]`, where the scores
stand in the order of the arms and null is for an arm with none. Beside `scores` there may be the offer's
`pins` and `excluded`, and its ruling's `broke` and `survival`. Whatever copies, checksums, sizes or erases
that column thus does so for all of it.
"""

from collections.abc import Sequence
from typing import Any

import orjson

from hbalgo.offer import ArmSet, Offer
from hbandit.engine.experiments.arms import canonical


def pack(offer: Offer, broke: Sequence[int] = (), survival: Sequence[float] = ()) -> str | None:
    if not (offer.scores or offer.pins or offer.excluded or broke or survival):
        return canonical(offer.context).decode() if offer.context else None
    more = {
        "scores": offer.scores and list(map(offer.scores.get, offer.arms.ids)),
        "pins": {str(slot): arm for slot, arm in offer.pins.items()},
        "excluded": sorted(offer.excluded),
        "broke": broke,
        "survival": [float(f"{each:.6g}") for each in survival],
    }
    return canonical([offer.context, {name: value for name, value in more.items() if value}]).decode()


def unpack(arms: ArmSet, stored: str | None) -> Offer:
    context, more = _parts(stored)
    scored = zip(arms.ids, more.get("scores", ()), strict=False)
    scores = {arm: score for arm, score in scored if score is not None}
    return Offer(arms, context, scores, by_slot(more.get("pins")), more.get("excluded", ()))


def by_slot(pins: dict[str, str] | None) -> dict[int, str] | None:
    return {int(slot): arm for slot, arm in pins.items()} if pins else None


def ruling_of(stored: str | None, names: Sequence[str] = ("pins", "excluded", "broke")) -> dict[str, Any]:
    """Those of the `names` that it has."""
    if is_context_alone(stored) or not any(f'"{name}":' in (stored or "") for name in names):
        return {}
    return {name: value for name, value in _parts(stored)[1].items() if name in names}


def is_context_alone(stored: str | None) -> bool:
    return not (stored and stored.startswith("["))


def context_of(stored: str | None) -> dict[str, Any]:
    return _parts(stored)[0]


def _parts(stored: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    found = orjson.loads(stored or "{}")
    return (found, {}) if isinstance(found, dict) else (found[0], found[1])

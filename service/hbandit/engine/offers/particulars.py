"""What an offer has beside its arms, as the column `context` stores it. Part of the stored format.

A context alone is a JSON object. With more, it is the pair `[context, {"scores": [...]}]`, where the scores
stand in the order of the arms and null is for an arm with none. Whatever copies, checksums, sizes or erases
that column thus does so for all of it.
"""

from typing import Any

import orjson

from hbalgo.offer import ArmSet, Offer
from hbandit.engine.experiments.arms import canonical


def pack(offer: Offer) -> str | None:
    if offer.scores:
        return canonical([offer.context, {"scores": list(map(offer.scores.get, offer.arms.ids))}]).decode()
    return canonical(offer.context).decode() if offer.context else None


def unpack(arms: ArmSet, stored: str | None) -> Offer:
    context, more = _parts(stored)
    scored = zip(arms.ids, more.get("scores", ()), strict=False)
    return Offer(arms, context, {arm: score for arm, score in scored if score is not None})


def is_context_alone(stored: str | None) -> bool:
    return not (stored and stored.startswith("["))


def context_of(stored: str | None) -> dict[str, Any]:
    return _parts(stored)[0]


def _parts(stored: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    found = orjson.loads(stored or "{}")
    return (found, {}) if isinstance(found, dict) else (found[0], found[1])

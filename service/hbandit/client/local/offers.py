"""From the arms that a select names to those on offer, with the features that they inherit."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from hbalgo.offer import ArmSet, NamedFeatures, checked_features
from hbalgo.policy import MAX_DIMENSION
from hbandit.client.arguments import arms_body
from hbandit.client.errors import InvalidRequest
from hbandit.client.local.checks import checked_ids, checked_named
from hbandit.contract import limits

_NO_FEATURES: NamedFeatures = {}


class Catalogue(NamedTuple):
    """A copy as of one version, which never changes. `arms` has each one's JSON by its id."""

    arms: Mapping[str, bytes] = {}
    version: int = 0
    checksum: int = 0

    def with_changes(self, changes: Mapping[str, str | None], version: int) -> "Catalogue":
        arms, checksum = dict(self.arms), self.checksum
        for arm_id, text in changes.items():
            checksum -= zlib.crc32(arms.pop(arm_id, b""))
            if text is not None:
                arms[arm_id] = text.encode()
                checksum += zlib.crc32(arms[arm_id])
        return Catalogue(arms, version, checksum)


class Named(NamedTuple):
    """The arms of one select.

    Attributes:
        sent: as the service is told them.
        inherited: the JSON that each inherits from, if any.
    """

    arms: ArmSet
    sent: Sequence[Any]
    inherited: tuple[bytes | None, ...]


class Arms:
    """An experiment's own arms and its catalogue. Features are inherited as in the service."""

    def __init__(self, own: Sequence[Any] | None, catalogue: Catalogue) -> None:
        self.own, self.catalogue = own, catalogue
        featured = [arm for arm in own or () if not isinstance(arm, str) and arm.get("features")]
        kept = {
            arm["id"]: orjson.dumps(arm) for arm in featured if not any(_read(catalogue.arms.get(arm["id"])))
        }
        self._texts = {**catalogue.arms, **kept} if kept else catalogue.arms
        self._default_ids = tuple(arm if isinstance(arm, str) else arm["id"] for arm in own or ())
        if not own and len(catalogue.arms) <= limits.ARMS:
            self._default_ids = tuple(sorted(catalogue.arms))
        self._last: Named | None = None

    def by_default(self) -> Named:
        if not self._default_ids:
            cause = f"the catalogue has over {limits.ARMS:,}" if self._texts else "the experiment has none"
            raise InvalidRequest(f"arms: is required, since {cause}")
        return self.by_ids(self._default_ids)

    def by_ids(self, ids: tuple[str, ...]) -> Named:
        # The same arms often come again, and scoring keeps what it derives from them.
        if (last := self._last) is None or last.sent != ids:
            texts = tuple(map(self._texts.get, ids))
            vectors, named = zip(*map(_read, texts), strict=True) if ids else ((), ())
            last = self._last = Named(ArmSet.from_checked(ids, vectors, named), ids, texts)
        return last

    def as_sent(self, arms: Any) -> Named:
        is_plain = type(arms) in (list, tuple) and set(map(type, arms)) <= {str, int}
        given = arms if is_plain else arms_body(arms) or []
        if is_plain or not any(isinstance(arm, Mapping) for arm in given):
            return self.by_ids(checked_ids(given, "arms", limits.ARMS))
        objects = [arm if isinstance(arm, Mapping) else {"id": arm} for arm in given]
        if any(arm.keys() - {"features"} != {"id"} for arm in objects):
            raise InvalidRequest("arms: an object must have an `id`, and nothing else but `features`")
        ids = checked_ids([arm["id"] for arm in objects], "arms", limits.ARMS)
        texts = tuple(map(self._texts.get, ids))
        sent, vectors, named = zip(*map(_merged, ids, objects, texts), strict=True)
        return Named(ArmSet.from_checked(ids, vectors, named), sent, texts)


@lru_cache(100_000)
def _read(text: bytes | None) -> tuple[bytes, NamedFeatures]:
    """An arm's vector and named features, as `ArmSet.from_checked` takes them."""
    features = text and orjson.loads(text).get("features")
    if isinstance(features, list):
        return np.array(features, np.float64).tobytes(), _NO_FEATURES
    return b"", checked_features(features, "arm") if features else _NO_FEATURES


def _merged(arm_id: str, arm: Mapping[str, Any], base: bytes | None) -> tuple[Any, bytes, NamedFeatures]:
    """What the service is told of an arm, and the vector and named features that it has."""
    features, field = arm.get("features"), f"arm {arm_id!r}"
    if features is None:
        return arm_id, *_read(base)
    if not isinstance(features, Mapping):
        vector = _checked_vector(features, field)
        return {"id": arm_id, "features": vector.tolist()}, vector.tobytes(), _NO_FEATURES
    removed = [name for name, value in features.items() if value is None]
    given = checked_named({name: value for name, value in features.items() if value is not None}, field)
    own = {**given, **dict.fromkeys(checked_ids(removed, field, limits.NAMED_FEATURES - len(given)))}
    both = {**_read(base)[1], **own}
    named = {name: both[name] for name in sorted(both) if both[name] is not None}
    if len(named) > limits.NAMED_FEATURES:
        raise InvalidRequest(
            f"{field}: with those that it inherits, has over {limits.NAMED_FEATURES} features"
        )
    return {"id": arm_id, "features": own}, b"", named


def _checked_vector(features: Any, field: str) -> Any:
    numbers = checked_features({"features": features}, field)["features"]
    if not (isinstance(numbers, tuple) and 0 < len(numbers) <= MAX_DIMENSION and type(numbers[0]) is float):
        raise InvalidRequest(f"{field}: its features must be named, or be 1 to {MAX_DIMENSION} numbers")
    return np.array(numbers)

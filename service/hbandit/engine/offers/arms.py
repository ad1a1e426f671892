"""Arms and sets of arms, each read and checked once for as long as the process remembers it.

Both are found by their JSON, so it makes no difference whether an arm was sent, registered or stored.
"""

import hashlib
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from hbalgo.offer import ArmSet, NamedFeatures, checked_features
from hbandit.contract import limits
from hbandit.contract.fields import WireArm
from hbandit.contract.parsing import Check, UnreadArms, cut
from hbandit.engine.experiments.arms import HEAVY_BYTES, canonical
from hbandit.refusals import Invalid
from hbandit.store import arm_sets

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# Choosing from known arms with more JSON than this takes milliseconds.
HEAVY_SET_BYTES = 400_000
_NO_FEATURES: NamedFeatures = {}


class _Memo(Generic[K, V]):
    """Holds what was used lately, in two generations of about so many bytes each.

    A hit costs one look-up, and threads that race can only lose an entry.
    """

    def __init__(self, most_bytes: int) -> None:
        self.young: dict[K, V] = {}
        self.old: dict[K, V] = {}
        self._bytes, self._most_bytes = 0, most_bytes

    def keep(self, entries: Mapping[K, V], size: int) -> None:
        if self._bytes > self._most_bytes:
            self.old, self.young, self._bytes = self.young, {}, 0
        self.young.update(entries)
        self._bytes += size


class KnownArm(NamedTuple):
    """One arm, ready to join any set.

    Attributes:
        json: canonical, as it is stored.
        vector: the bytes of its doubles; empty if it has none.
        is_bare: it says nothing of its features, and so inherits them.
        removes: some of its named features are null, which only a select may send.
        memory: about how many bytes it holds.
    """

    id: str
    json: bytes
    vector: bytes
    named: NamedFeatures
    is_bare: bool
    removes: bool
    memory: int


def _read(json: bytes) -> KnownArm:
    arm = orjson.loads(json)
    arm_id, features = (arm, None) if isinstance(arm, str) else (arm["id"], arm.get("features"))
    vector, named, removes = b"", _NO_FEATURES, False
    if isinstance(features, list):
        vector = struct.pack(f"{len(features)}d", *features)
    elif features:
        given = {name: value for name, value in features.items() if value is not None}
        named, removes = checked_features(given, f"arm {arm_id!r}"), len(given) < len(features)
    return KnownArm(arm_id, json, vector, named, features is None, removes, _memory(json, vector, named))


def _memory(json: bytes, vector: bytes, named: NamedFeatures) -> int:
    return 400 + 2 * len(json) + len(vector) + (60 * json.count(b",") if named else 0)


# By canonical JSON, by the text that a caller sent, and by the pair of texts that was merged.
_arms: _Memo[Hashable, KnownArm] = _Memo(64 * 2**20)


def _of(json: bytes) -> KnownArm:
    return _arms.young.get(json) or _read(json)


def _known(keys: Sequence[Any], make: Callable[[int], KnownArm] | None = None) -> list[KnownArm]:
    """`make(place)` gives an arm that is new, unless its key is its canonical JSON."""
    found: list[Any] = list(map(_arms.young.get, keys))
    if all(found):
        return found
    met: dict[Any, KnownArm] = {}
    for place, key in enumerate(keys):
        if found[place] is None:
            if (arm := met.get(key) or _arms.old.get(key)) is None:
                arm = _read(key) if make is None else make(place)
            found[place] = met[arm.json] = met[key] = arm
    _arms.keep(met, sum(arm.memory for arm in met.values()))
    return found


class Offered:
    """Arms in the order of an offer. Make one with this module's functions, which share them.

    Attributes:
        texts: each arm's canonical JSON.
        stands: it is an experiment's own list, and so will come again.
    """

    def __init__(self, known: Sequence[KnownArm]) -> None:
        self.known = known
        self.ids, self.texts, self._vectors, self._named, bare, removes, memory = zip(*known, strict=True)
        self.are_bare, self.removes, self.stands = all(bare), any(removes), False
        self.json_bytes = sum(map(len, self.texts)) + len(known) + 1
        # With room for what policies derive from the arms.
        self.memory = 2000 + 2 * sum(memory)
        # Not cached properties, whose one lock would let a large set hold up the small ones.
        self._digest = b""
        self.checked: ArmSet | None = None

    @property
    def json(self) -> bytes:
        return b"[%b]" % b",".join(self.texts)

    @property
    def digest(self) -> bytes:
        """Part of the stored format, and of a select's fingerprint."""
        self._digest = self._digest or hashlib.sha256(self.json).digest()[:16]
        return self._digest

    @property
    def arms(self) -> ArmSet:
        """Raises `InvalidInput` if they make no set."""
        if self.checked is None:
            self.checked = ArmSet.from_checked(self.ids, self._vectors, self._named)
        return self.checked

    @property
    def is_heavy(self) -> bool:
        return self.json_bytes > HEAVY_SET_BYTES

    def whole(self) -> tuple[bytes, bytes]:
        """Its key and what is stored under that, if it is stored whole."""
        return self.digest, arm_sets.pack(self.json)


_sets: _Memo[tuple[bytes, ...], Offered] = _Memo(32 * 2**20)


def offered(texts: Iterable[bytes], known: Sequence[KnownArm] | None = None) -> Offered:
    """From each arm's canonical JSON."""
    texts = tuple(texts)
    if (found := _sets.young.get(texts)) is None:
        found = _sets.old.get(texts) or Offered(known or _known(texts))
        _sets.keep({found.texts: found}, found.memory)
    return found


def from_store(stored: bytes) -> Offered:
    return offered(cut(arm_sets.unpack(stored)))


def as_sent(arms: Sequence[WireArm] | UnreadArms, check: Check | None = None) -> Offered:
    """Raises `Invalid` for an arm that is not valid. A long list must pass `check` before it is read."""
    if not isinstance(arms, UnreadArms):
        return offered(map(canonical, arms))
    texts = arms.texts()
    if arms.size > HEAVY_BYTES and not all(text in _arms.young or text in _arms.old for text in texts):
        arms.rehearse(texts, check)
    known = _known(texts, lambda place: _of(canonical(arms.arm(place, texts[place]))))
    return offered([arm.json for arm in known], known)


def merged(pairs: Sequence[tuple[KnownArm, bytes]]) -> Offered:
    """Each arm's named features over those of the JSON beside it. Raises `Invalid` if they are too many."""

    bases = _known([base for _, base in pairs])

    def make(place: int) -> KnownArm:
        arm, base = pairs[place][0], bases[place]
        if arm.is_bare or arm.vector:
            return base if arm.is_bare else arm
        both = {**base.named, **(orjson.loads(arm.json)["features"] if arm.removes else {}), **arm.named}
        features = {name: both[name] for name in sorted(both) if both[name] is not None}
        if len(features) > limits.NAMED_FEATURES:
            raise Invalid(
                f"arms[{place}].features: with those that it inherits, has over {limits.NAMED_FEATURES}; "
                "remove some with null"
            )
        json = canonical({"id": arm.id, "features": features})
        return KnownArm(arm.id, json, b"", features, False, False, _memory(json, b"", features))

    known = _known([(arm.json, base) for arm, base in pairs], make)
    return offered([arm.json for arm in known], known)

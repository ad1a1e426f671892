"""Arms, offers and observations: what a policy is asked about and what it learns from."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hbalgo.errors import InvalidInput

MAX_PAYOFF = 1e30
MAX_FEATURE = 1e15
MAX_EMBEDDING = 1024
MAX_TAGS = 256

Floats = NDArray[np.float64]
# Each is a number, a string, a boolean, a list of numbers (an embedding) or a list of strings (tags).
NamedFeatures = Mapping[str, Any]
Features = Sequence[float] | Floats | NamedFeatures | None
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Arm:
    """An id, with a vector of numbers, named features or neither."""

    id: str
    features: Features = None


class _Deriving:
    """Never changed once in use, so what is computed from it can be kept."""

    __slots__ = ("_derived",)
    _derived: dict[Callable[[Any], Any], Any]

    def derived(self, function: Callable[[Self], T]) -> T:
        """`function(self)`, computed once. It must depend on nothing else."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return cast(T, self._derived[function])


class ArmSet(_Deriving):
    """Distinct arms in the caller's order, held by column. Never changed once made.

    Attributes:
        ids: K ids.
        vectors: (K, d), with a row of zeros for an arm that has no vector; None if no arm has one.
        has_vector: (K,) booleans.
        named: K mappings, empty for an arm that has no named features; None if no arm has any.
    """

    ids: tuple[str, ...]
    vectors: Floats | None
    has_vector: NDArray[np.bool_]
    named: tuple[NamedFeatures, ...] | None

    def __init__(self, arms: "Iterable[str | Arm] | Floats") -> None:
        """Take ids and `Arm`s, or a (K, d) array whose rows become the arms "0" to "K-1"."""
        if isinstance(arms, np.ndarray) and arms.ndim == 2:
            self._fill(tuple(map(str, range(len(arms)))), arms)
        else:
            given = [arm if isinstance(arm, Arm) else Arm(str(arm)) for arm in arms]
            self._fill(tuple(arm.id for arm in given), [arm.features for arm in given])

    @classmethod
    def from_columns(cls, ids: Iterable[str], features: Sequence[Features]) -> Self:
        """The same as from an `Arm` of each id and its features, and quicker."""
        arms = cls.__new__(cls)
        arms._fill(tuple(ids), features)
        return arms

    @classmethod
    def from_checked(
        cls, ids: tuple[str, ...], vectors: Sequence[bytes], named: tuple[NamedFeatures, ...]
    ) -> Self:
        """From arms that were each checked before, and whose features are shared and not copied.

        An arm's vector is the bytes of its doubles, and its named features come from `checked_features`.
        Either may be empty.
        """
        arms = cls.__new__(cls)
        arms._derived, arms.ids, arms.vectors = {}, ids, None
        arms.named = named if any(named) else None
        arms.has_vector = np.fromiter(map(bool, vectors), np.bool_, len(ids))
        if lengths := {size // 8 for size in set(map(len, vectors)) if size}:
            blank = bytes(8 * _one_length(lengths))
            joined = b"".join([vector or blank for vector in vectors])
            arms.vectors = np.frombuffer(joined).reshape(len(ids), -1)
        arms._check_ids()
        return arms

    def _fill(self, ids: tuple[str, ...], features: Sequence[Any] | Floats) -> None:
        self._derived, self.ids, self.vectors, self.named = {}, ids, None, None
        if isinstance(features, np.ndarray) or set(map(type, features)) == {list}:
            self.vectors, self.has_vector = _stacked(features), np.ones(len(ids), np.bool_)
        else:
            self._split(features)
        self._check()

    def _split(self, features: Sequence[Features]) -> None:
        named: dict[int, NamedFeatures] = {}
        rows: dict[int, Sequence[float] | Floats] = {}
        for index, own in enumerate(features):
            if own is None:
                continue
            if isinstance(own, (dict, Mapping)):
                named[index] = checked_features(own, f"arm {self.ids[index]!r}")
            else:
                rows[index] = own
        if any(named.values()):
            self.named = tuple(named.get(index, {}) for index in range(len(features)))
        self.has_vector = np.zeros(len(features), dtype=np.bool_)
        if rows:
            stacked = _stacked(list(rows.values()))
            self.has_vector[list(rows)] = True
            self.vectors = np.zeros((len(features), stacked.shape[1]))
            self.vectors[self.has_vector] = stacked

    def _check_ids(self) -> None:
        if not self.ids:
            raise InvalidInput("arms: the list is empty; offer at least one arm")
        if len(set(self.ids)) < len(self.ids):
            repeated = Counter(self.ids).most_common(1)[0][0]
            raise InvalidInput(f"arms: the id {repeated!r} is repeated; offer each arm once")

    def _check(self) -> None:
        self._check_ids()
        if self.vectors is not None:
            if not self.vectors.size:
                raise InvalidInput("arms: a feature vector is empty; give it `dimension` numbers")
            if not np.abs(self.vectors).max() <= MAX_FEATURE:
                raise InvalidInput(f"arms: features must be finite and at most {MAX_FEATURE:g} in size")
            self.vectors.flags.writeable = False

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Arm]:
        for index, arm_id in enumerate(self.ids):
            if self.vectors is not None and self.has_vector[index]:
                yield Arm(arm_id, self.vectors[index])
            else:
                yield Arm(arm_id, (self.named[index] or None) if self.named else None)

    @cached_property
    def index(self) -> Mapping[str, int]:
        """Each id's place in `ids`."""
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    @cached_property
    def by_id(self) -> NDArray[np.intp]:
        """Places sorted by id. Random draws made in this order do not depend on the caller's order."""
        return np.array(sorted(range(len(self.ids)), key=self.ids.__getitem__), dtype=np.intp)

    def only(self, places: Sequence[int]) -> "ArmSet":
        """The arms at these places, which must not repeat."""
        arms = ArmSet.__new__(ArmSet)
        arms._derived, arms.ids = {}, tuple(map(self.ids.__getitem__, places))
        arms.has_vector = self.has_vector[places]
        arms.vectors = None if self.vectors is None else self.vectors[places]
        arms.named = self.named and tuple(map(self.named.__getitem__, places))
        return arms


def _stacked(rows: Sequence[Any] | Floats) -> Floats:
    if not isinstance(rows, np.ndarray):
        _one_length(set(map(len, rows)))
    return np.array(rows, np.float64)


def _one_length(lengths: set[int]) -> int:
    if len(lengths) > 1:
        raise InvalidInput(
            f"arms: feature vectors have lengths {min(lengths)} and {max(lengths)}; "
            "give each one `dimension` numbers"
        )
    return min(lengths)


def checked_features(features: NamedFeatures, owner: str) -> NamedFeatures:
    """A private copy of named features, with lists as tuples and numpy's scalars as Python's."""
    checked = dict(features)
    for name, value in checked.items():
        # Nearly every value passes here, and an offer may have millions.
        if type(value) is not str and not (type(value) in (float, int) and abs(value) <= MAX_FEATURE):
            try:
                checked[name] = _checked_feature(value)
            except InvalidInput as error:
                raise InvalidInput(f"{owner}: feature {name!r} {error}") from None
    return checked


def _checked_feature(value: Any) -> float | str | tuple[float, ...] | tuple[str, ...]:
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if isinstance(value, (int, float)) and abs(value) <= MAX_FEATURE:
        return value if type(value) in (int, bool) else float(value)
    if not isinstance(value, (list, tuple)):
        raise InvalidInput(
            f"must be a string, a boolean, a finite number at most {MAX_FEATURE:g} in size, "
            "or a list of numbers or of strings"
        )
    kinds = set(map(type, value))
    are_tags = all(issubclass(kind, str) for kind in kinds)
    limit, items = (MAX_TAGS, "strings") if are_tags else (MAX_EMBEDDING, "numbers")
    if not are_tags and not all(issubclass(kind, (int, float, np.integer, np.floating)) for kind in kinds):
        raise InvalidInput("is a list, so it must hold only numbers or only strings")
    if len(value) > limit:
        raise InvalidInput(f"has {len(value):,} {items}; a list takes at most {limit:,}")
    if are_tags:
        return tuple(value)
    # The sum is quick, and is not a number if any term is not.
    if not sum(map(abs, value)) <= MAX_FEATURE and not all(abs(each) <= MAX_FEATURE for each in value):
        raise InvalidInput(f"must hold finite numbers at most {MAX_FEATURE:g} in size")
    return tuple(map(float, value))


class Offer(_Deriving):
    """The arms on hand (D_t), the context, and the caller's own scores of the arms.

    A higher score is better under either goal, in any unit. An arm without one ranks with the lowest.
    Without `arms`, the keys of `scores` are the offer. `pins` gives some slots their arms, and `excluded`
    names arms that may not be chosen. Both are for `hbalgo.rules.decide`; a policy ignores them.
    """

    __slots__ = ("__weakref__", "arms", "context", "excluded", "pins", "scores")

    def __init__(
        self,
        arms: ArmSet | Iterable[str | Arm] | Floats | None = None,
        context: NamedFeatures | None = None,
        scores: Mapping[str, float] | None = None,
        pins: Mapping[int, str] | None = None,
        excluded: Iterable[str] = (),
    ) -> None:
        if scores is not None and not isinstance(scores, Mapping):
            raise InvalidInput("scores: must map each arm's id to a number")
        if arms is None:
            arms = scores or ()
        self._derived = {}
        self.arms = arms if isinstance(arms, ArmSet) else ArmSet(arms)
        self.context: NamedFeatures = checked_features(context, "context") if context else {}
        self.scores: Mapping[str, float] = _checked_scores(scores, self.arms) if scores else {}
        self.pins: Mapping[int, str] = _checked_pins(pins, self.arms) if pins else {}
        self.excluded = frozenset(excluded)
        if self.excluded and (unknown := self.excluded - self.arms.index.keys()):
            raise InvalidInput(f"excluded: {min(unknown)!r} is not among the offered arms")

    def only(self, places: Sequence[int]) -> "Offer":
        """What a policy is asked about if it may choose only the arms at these places."""
        rest = Offer(self.arms.only(places))
        rest.context = self.context
        if self.scores:
            rest.scores = {arm: self.scores[arm] for arm in rest.arms.ids if arm in self.scores}
        return rest

    def without(self, index: int) -> "Offer":
        """The offer for the next slot, once the arm at `index` is chosen."""
        return self.only([*range(index), *range(index + 1, len(self.arms))])


def _checked_pins(pins: Mapping[int, str], arms: ArmSet) -> dict[int, str]:
    for slot, arm in pins.items():
        if arm not in arms.index:
            raise InvalidInput(f"pins: {arm!r} is not among the offered arms")
        if type(slot) is not int or not 0 <= slot < len(arms):
            raise InvalidInput(
                f"pins: {len(arms)} arms fill the slots 0 to {len(arms) - 1}, and not {slot!r}"
            )
    if len(set(pins.values())) < len(pins):
        raise InvalidInput("pins: an arm is repeated; pin each to one slot")
    return dict(sorted(pins.items()))


def _checked_scores(scores: Mapping[str, float], arms: ArmSet) -> dict[str, float]:
    checked, offered, values = {}, arms.index, scores.values()
    # Nearly all pass here. The sum is not a number if any term is not.
    are_floats = set(map(type, values)) == {float} and math.isfinite(sum(values))
    if are_floats and scores.keys() <= offered.keys():
        return dict(scores)
    for key, score in scores.items():
        if (arm := str(key)) not in offered:
            raise InvalidInput(f"scores: {arm!r} is not among the offered arms")
        is_number = type(score) is float or (isinstance(score, Real) and not isinstance(score, bool))
        if not (is_number and (abs(score) < 2**1023 if isinstance(score, int) else math.isfinite(score))):
            raise InvalidInput(f"scores: {arm!r} must have a finite number")
        checked[arm] = float(score)
    return checked


@dataclass(frozen=True, slots=True)
class Observation:
    """A choice with its offer and final payoff.

    `offer` is the whole offer, whatever the slot. `probability` is the one the arm was drawn with, given
    the slots before it, or None where a past log did not keep it. `decided_at` is when the choice was made,
    on any clock that all observations share; without it, they are taken to arrive in the order of choosing.
    """

    offer: Offer
    arm: str
    payoff: float
    probability: float | None = None
    slot: int = 0
    decided_at: float | None = None

    def __post_init__(self) -> None:
        if self.arm not in self.offer.arms.index:
            raise InvalidInput(f"arm: {self.arm!r} is not among the offered arms")
        if not abs(self.payoff) <= MAX_PAYOFF:
            raise InvalidInput(f"payoff: must be finite and at most {MAX_PAYOFF:g} in size")
        if self.probability is not None and not 0 < self.probability <= 1:
            raise InvalidInput("probability: must be above 0 and at most 1")
        if self.slot < 0:
            raise InvalidInput("slot: must be 0 or more")
        if self.decided_at is not None and not math.isfinite(self.decided_at):
            raise InvalidInput("decided_at: must be a finite number")

    @property
    def index(self) -> int:
        """The chosen arm's place in the offer."""
        return self.offer.arms.index[self.arm]

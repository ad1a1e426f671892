"""Ids and features as terms: 64-bit keys that are the same in every process.

A number is one term with a value. A string or a boolean is one term for each value it takes, and those terms
make up a field. An arm's term crossed with a context's term is a term too, whose key is the XOR of theirs.
"""

import hashlib
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import ArmSet, Floats, NamedFeatures


class Kind(IntEnum):
    """What a term stands for, which sets its prior."""

    VECTOR = 0
    BARE_ID = 1
    DESCRIBED_ID = 2
    ARM_FEATURE = 3
    CONTEXT = 4
    CROSS = 5


class Term(NamedTuple):
    key: int
    field: int
    value: float


def _digest(text: str) -> int:
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1


_remembered_digest = lru_cache(maxsize=1 << 14)(_digest)


def key_of(text: str) -> int:
    return _remembered_digest(text) if len(text) <= 300 else _digest(text)


@lru_cache(maxsize=1 << 14)
def id_key(arm_id: str) -> int:
    return _digest(f"id:{arm_id}")


def named_terms(side: str, features: NamedFeatures) -> list[Term]:
    """Sorted, so that the order of a mapping changes nothing. A number that is 0 is as good as absent."""
    terms = []
    for name, value in features.items():
        field = key_of(f"{side}:{name}")
        if isinstance(value, str | bool):
            terms.append(Term(key_of(f"{side}:{name}\0{value}"), field, 1.0))
        elif isinstance(value, int | float):
            terms += [Term(field, field, float(value))] if value else []
        elif len(value) and isinstance(value[0], str):
            terms += [Term(key_of(f"{side}:{name}\0{tag}"), field, 1.0) for tag in set(value)]
        else:
            terms += named_terms(side, {f"{name}\0\0{place}": each for place, each in enumerate(value)})
    return sorted(terms)


@lru_cache(maxsize=16)
def coordinate_keys(dimension: int) -> tuple[int, ...]:
    return tuple(key_of(f"coordinate:{index}") for index in range(dimension))


class NamedTable(NamedTuple):
    """Arms' named features: the distinct keys, and for each entry its arm, its key's place and its value."""

    keys: list[int]
    arms: NDArray[np.intp]
    places: NDArray[np.intp]
    values: Floats


class ArmTerms:
    """An arm set as terms, each part made when first needed. For `ArmSet.derived`."""

    def __init__(self, arms: ArmSet) -> None:
        self._ids, self._named, self._has_vector = arms.ids, arms.named, arms.has_vector
        self.vectors = arms.vectors
        if arms.vectors is not None and 0 < np.count_nonzero(arms.has_vector) < len(arms):
            # Zeros could be far from every real vector, and would pass a verdict on the arm.
            typical = arms.vectors[arms.has_vector].mean(axis=0)
            self.vectors = np.where(arms.has_vector[:, None], arms.vectors, typical)
        self.id_keys = list(map(id_key, arms.ids))

    def id_kind(self, index: int) -> Kind:
        described = self._has_vector[index] or (self._named is not None and self._named[index])
        return Kind.DESCRIBED_ID if described else Kind.BARE_ID

    @cached_property
    def id_kinds(self) -> NDArray[np.intp]:
        described = self._has_vector
        if self._named is not None:
            described = described | np.array([bool(features) for features in self._named])
        return np.where(described, Kind.DESCRIBED_ID, Kind.BARE_ID)

    def named_of(self, index: int) -> list[Term]:
        return [] if self._named is None else named_terms("arm", self._named[index])

    @cached_property
    def named(self) -> NamedTable:
        places: dict[int, int] = {}
        entries = [
            (index, places.setdefault(term.key, len(places)), term.value)
            for index in range(len(self._ids) if self._named else 0)
            for term in self.named_of(index)
        ]
        arms, where, values = np.array(entries, dtype=np.float64).reshape(-1, 3).T
        return NamedTable(list(places), arms.astype(np.intp), where.astype(np.intp), values.copy())

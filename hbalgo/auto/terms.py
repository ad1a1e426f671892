"""Ids and features as terms, each with a 63-bit key that is the same in every process.

A number is one term with a value, and an embedding one for each coordinate. A string, a boolean or a tag is
one term for each value that it takes. The terms of one name make up a field.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from hbalgo.auto.arrays import Integers, Mask
from hbalgo.offer import ArmSet, Floats, NamedFeatures

# The kinds of term. Those from NUMBER on are standardised.
CATEGORY, TAG, BARE_ID, DESCRIBED_ID, LEVEL, SLOT, MATCH, NUMBER, COORDINATE, VECTOR, PRODUCT = range(11)
KINDS = 11
# Bounds the memory of a select, and how long one call keeps the interpreter from other threads.
_TERMS_AT_ONCE = 1 << 16
_ARMS_AT_ONCE = 32
_LABEL = struct.Struct("=4q")


class Terms(NamedTuple):
    """The n terms of several rows: arms of an offer, or observations.

    Attributes:
        rows, values: (n,) whose each term is, and its value.
        labels: (n, 4) key, field, kind and token. A token is what a term means whatever its field: a
            string's text, or a coordinate's place in a list of that length.
    """

    rows: Integers
    labels: Integers
    values: Floats

    @property
    def keys(self) -> Integers:
        return self.labels[:, 0]

    @property
    def fields(self) -> Integers:
        return self.labels[:, 1]

    @property
    def kinds(self) -> Integers:
        return self.labels[:, 2]

    @property
    def tokens(self) -> Integers:
        return self.labels[:, 3]

    def where(self, chosen: Mask | Integers) -> "Terms":
        places = chosen.nonzero()[0] if chosen.dtype == np.bool_ else chosen
        return Terms(self.rows[places], self.labels.take(places, axis=0), self.values[places])

    def in_order(self) -> "Terms":
        """By row and key, so that the order in which features were given changes nothing."""
        return self.where(np.lexsort((self.keys, self.rows))) if len(self.rows) else self


NO_TERMS = Terms(np.zeros(0, np.int64), np.zeros((0, 4), np.int64), np.zeros(0))


def joined(parts: Iterable[Terms]) -> Terms:
    filled = [part for part in parts if len(part.rows)] or [NO_TERMS]
    return filled[0] if len(filled) == 1 else Terms(*map(np.concatenate, zip(*filled, strict=True)))


def made(rows: Integers, keys: Integers, fields: Any, kinds: Any, values: Floats | None = None) -> Terms:
    """Terms without tokens, of value 1 unless told."""
    labels = np.zeros((len(rows), 4), np.int64)
    labels[:, 0], labels[:, 1], labels[:, 2] = keys, fields, kinds
    return Terms(rows, labels, np.ones(len(rows)) if values is None else values)


def key_of(text: str) -> int:
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1


def mixed(keys: Integers, others: Integers | int) -> Integers:
    """The keys of pairs. The multiplications wrap around."""
    scrambled: Any = (keys ^ (keys >> 29)) * 0x2545F4914F6CDD1D + others
    pairs: Integers = ((scrambled ^ (scrambled >> 32)) * 0x5851F42D4C957F2D) & (2**63 - 1)
    return pairs


@lru_cache(maxsize=1 << 14)
def id_key(arm_id: str) -> int:
    return key_of(f"id:{arm_id}")


@lru_cache(maxsize=1 << 14)
def _label(side: str, name: str, kind: int, text: str | bool | None) -> bytes:
    field = key_of(f"{side}:{name}")
    if text is None:
        return _LABEL.pack(field, field, kind, 0)
    token = id_key(text) if isinstance(text, str) else 0
    return _LABEL.pack(key_of(f"{side}:{name}\0{text}"), field, kind, token)


@lru_cache(maxsize=64)
def _embedding_labels(side: str, name: str, length: int) -> bytes:
    places, field = np.arange(length), key_of(f"{side}:{name}\0\0{length}")
    labels = made(places, mixed(places, field), field, COORDINATE).labels
    labels[:, 3] = mixed(places, length)
    return labels.tobytes()


@lru_cache(maxsize=16)
def vector_keys(dimension: int) -> Integers:
    return np.array([key_of(f"coordinate:{index}") for index in range(dimension)], np.int64)


def vector_terms(vectors: Floats) -> Terms:
    count, dimension = vectors.shape
    keys = np.tile(vector_keys(dimension), count)
    return made(np.arange(count).repeat(dimension), keys, VECTOR, VECTOR, vectors.ravel())


def named_terms(side: str, rows: Sequence[NamedFeatures]) -> Terms:
    labels: list[bytes] = []
    values: list[float] = []
    owners = []
    for features in rows:
        before = len(values)
        for name, value in features.items():
            if type(value) is float or type(value) is int:
                labels.append(_label(side, name, NUMBER, None))
                values.append(value)
            elif type(value) is not tuple:
                labels.append(_label(side, name, CATEGORY, value))
                values.append(1)
            elif value and type(value[0]) is float:
                labels.append(_embedding_labels(side, name, len(value)))
                values += value
            else:
                tags = dict.fromkeys(value, 1)
                labels += [_label(side, name, TAG, tag) for tag in tags]
                values += tags.values()
        owners.append(len(values) - before)
    table = np.frombuffer(b"".join(labels), np.int64).reshape(-1, 4)
    return Terms(np.arange(len(rows)).repeat(owners), table, np.fromiter(values, np.float64, len(values)))


class ArmTerms:
    """An arm set as terms, each part made when first needed. For `ArmSet.derived`."""

    def __init__(self, arms: ArmSet) -> None:
        self._ids, self._named, self._has_vector = arms.ids, arms.named, arms.has_vector
        self.vectors = arms.vectors
        if arms.vectors is not None and 0 < np.count_nonzero(arms.has_vector) < len(arms):
            # Zeros could be far from every real vector, and would pass a verdict on the arm.
            typical = arms.vectors[arms.has_vector].mean(axis=0)
            self.vectors = np.where(arms.has_vector[:, None], arms.vectors, typical)

    @cached_property
    def id_keys(self) -> Integers:
        return np.fromiter(map(id_key, self._ids), np.int64, len(self._ids))

    @cached_property
    def id_kinds(self) -> Integers:
        described = self._has_vector
        if self._named is not None:
            described = described | np.fromiter(map(bool, self._named), np.bool_)
        return np.where(described, DESCRIBED_ID, BARE_ID)

    def id_kind(self, index: int) -> int:
        return DESCRIBED_ID if self._has_vector[index] or (self._named and self._named[index]) else BARE_ID

    def slices(self) -> Iterator[tuple[slice, Terms]]:
        """Runs of arms, each with its named features. The first run is kept for the next select."""
        for number, span in enumerate(self._spans):
            yield span, self._terms(span) if number else self._first_terms

    @cached_property
    def _spans(self) -> list[slice]:
        if len(self._ids) <= _ARMS_AT_ONCE:
            return [slice(0, len(self._ids))]
        sizes = np.full(len(self._ids), 1 if self.vectors is None else self.vectors.shape[1])
        if self._named is not None:
            sizes += [
                sum(map(len, filter(tuple.__instancecheck__, each.values())), len(each))
                for each in self._named
            ]
        starts = np.unique((sizes.cumsum() - 1) // _TERMS_AT_ONCE, return_index=True)[1].tolist()
        return list(map(slice, starts, [*starts[1:], len(sizes)]))

    @cached_property
    def _first_terms(self) -> Terms:
        return self._terms(self._spans[0])

    def _terms(self, span: slice) -> Terms:
        return NO_TERMS if self._named is None else named_terms("arm", self._named[span])

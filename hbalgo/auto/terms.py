"""Ids and features as terms, each with a 63-bit key that is the same in every process.

A number is one term with a value, and an embedding one for each coordinate. A string, a boolean or a tag is
one term for each value that it takes. The terms of one name make up a field, and share a prior variance.
"""

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hbalgo.auto.arrays import Integers, Mask
from hbalgo.offer import Floats, NamedFeatures

# The kinds of term. Those from NUMBER on are standardised.
CATEGORY, TAG, BARE_ID, DESCRIBED_ID, LEVEL, SLOT, OFFERED, OVERLAP = range(8)
NUMBER, LOGARITHM, COORDINATE, VECTOR, DOT, PRODUCT, RANK = range(8, 15)
KINDS = 15
LABELS = 5
_LABEL = struct.Struct(f"={LABELS}q")
_VALUE = struct.Struct("=d")
_ONE = _VALUE.pack(1)


class Terms(NamedTuple):
    """The n terms of several rows: arms of an offer, or observations.

    Attributes:
        rows, values: (n,) whose each term is, and its value.
        labels: (n, 5) key, field, kind, token and source. A token is what a term means whatever its field:
            a string's text, or a coordinate's place in a list of that length. The source is the key of the
            feature's name. A match has two sources, and holds the context's in place of a token.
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

    @property
    def sources(self) -> Integers:
        return self.labels[:, 4]

    def where(self, chosen: Mask | Integers) -> "Terms":
        places = chosen.nonzero()[0] if chosen.dtype == np.bool_ else chosen
        return Terms(self.rows[places], self.labels.take(places, axis=0), self.values[places])

    def in_order(self) -> "Terms":
        """By row, field and key, so that the order in which features were given changes nothing."""
        return self.where(np.lexsort((self.keys, self.fields, self.rows))) if len(self.rows) else self


NO_TERMS = Terms(np.zeros(0, np.int64), np.zeros((0, LABELS), np.int64), np.zeros(0))


class Packed(NamedTuple):
    """The labels and values of one row's terms as bytes, which join faster than arrays do."""

    labels: bytes = b""
    values: bytes = b""


def unpacked(rows: Sequence[Packed]) -> Terms:
    labels, values = zip(*rows, strict=True) if rows else ((), ())
    return Terms(
        np.arange(len(rows)).repeat([len(each) // _VALUE.size for each in values]),
        np.frombuffer(b"".join(labels), np.int64).reshape(-1, LABELS),
        np.frombuffer(b"".join(values)),
    )


def joined(parts: Iterable[Terms]) -> Terms:
    filled = [part for part in parts if len(part.rows)] or [NO_TERMS]
    return filled[0] if len(filled) == 1 else Terms(*map(np.concatenate, zip(*filled, strict=True)))


def made(rows: Integers, keys: Any, fields: Any, kinds: Any, values: Any = None, sources: Any = 0) -> Terms:
    """Terms without tokens, of value 1 unless told."""
    labels = np.zeros((len(rows), LABELS), np.int64)
    labels[:, 0], labels[:, 1], labels[:, 2], labels[:, 4] = keys, fields, kinds, sources
    return Terms(rows, labels, np.ones(len(rows)) if values is None else values)


def key_of(text: str) -> int:
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1


def mixed(keys: Integers, others: Integers | int) -> Integers:
    """The keys of pairs. The multiplications wrap around."""
    scrambled: Any = (keys ^ (keys >> 29)) * 0x2545F4914F6CDD1D + others
    pairs: Integers = ((scrambled ^ (scrambled >> 32)) * 0x5851F42D4C957F2D) & (2**63 - 1)
    return pairs


class _IdKeys(dict[str, int]):
    """Emptied when full. Keeping the order of use would cost an offer more than hashing again does."""

    def __missing__(self, arm_id: str) -> int:
        if len(self) >= 1 << 16:
            self.clear()
        key = self[arm_id] = key_of(f"id:{arm_id}")
        return key


id_key = _IdKeys().__getitem__


@lru_cache(maxsize=1 << 14)
def label(side: str, name: str, kind: int, text: str | int | None = None) -> bytes:
    field = key_of(f"{side}:{name}")
    if text is None:
        return _LABEL.pack(field, field, kind, 0, key_of(str(name)))
    token = id_key(text) if isinstance(text, str) else 0
    return _LABEL.pack(key_of(f"{side}:{name}\0{text}"), field, kind, token, key_of(str(name)))


@lru_cache(maxsize=64)
def _embedding_labels(side: str, name: str, length: int) -> bytes:
    places, field = np.arange(length), key_of(f"{side}:{name}\0\0{length}")
    labels = made(places, mixed(places, field), field, COORDINATE, sources=key_of(str(name))).labels
    labels[:, 3] = mixed(places, length)
    return labels.tobytes()


@lru_cache(maxsize=16)
def vector_labels(dimension: int) -> Integers:
    keys = [key_of(f"coordinate:{index}") for index in range(dimension)]
    return made(np.arange(dimension), keys, VECTOR, VECTOR, sources=key_of("vector")).labels


@lru_cache(maxsize=64, typed=True)
def _number_labels(side: str, *names: str) -> bytes:
    return b"".join([label(side, name, NUMBER) for name in names])


def pack(side: str, features: NamedFeatures) -> Packed:
    """An arm's positive number comes with its logarithm, since a price multiplies."""
    if side != "arm" and set(map(type, features.values())) <= {float, int}:
        return Packed(_number_labels(side, *features), struct.pack(f"={len(features)}d", *features.values()))
    labels: list[bytes] = []
    values: list[bytes] = []
    for name, value in features.items():
        if type(value) is float or type(value) is int:
            labels.append(label(side, name, NUMBER))
            values.append(_VALUE.pack(value))
            if value > 0 and side == "arm":
                labels.append(label("logarithm", name, LOGARITHM))
                values.append(_VALUE.pack(math.log(value)))
        elif type(value) is not tuple:
            labels.append(label(side, name, CATEGORY, value))
            values.append(_ONE)
        elif value and type(value[0]) is float:
            labels.append(_embedding_labels(side, name, len(value)))
            values.append(struct.pack(f"={len(value)}d", *value))
        else:
            tags = [label(side, name, TAG, tag) for tag in dict.fromkeys(value)]
            labels += tags
            values.append(_ONE * len(tags))
    return Packed(b"".join(labels), b"".join(values))

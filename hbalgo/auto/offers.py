"""An offer as flat arrays. This depends on the offer alone, never on what was learned."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain, repeat
from weakref import WeakKeyDictionary

import numpy as np

from hbalgo.auto.arrays import Integers, Mask, find, run_starts
from hbalgo.auto.terms import (
    BARE_ID,
    CATEGORY,
    COORDINATE,
    DESCRIBED_ID,
    DOT,
    LABELS,
    NO_TERMS,
    OVERLAP,
    PRODUCT,
    RANK,
    TAG,
    Packed,
    Terms,
    id_key,
    joined,
    label,
    made,
    mixed,
    pack,
    unpacked,
)
from hbalgo.offer import ArmSet, Floats, NamedFeatures, Offer

# These bound the memory of a select, and how long one call keeps the interpreter from other threads.
_TERMS_AT_ONCE = 1 << 16
_ARMS_AT_ONCE = 1 << 11
_KEPT_TERMS = 1 << 18
_MATCHED_LISTS = 8
_REMEMBERED_BYTES = 1 << 25
RANK_LABEL = label("rank", "scores", RANK)


class _KnownArms:
    """Each arm's packed features, so that an arm of a catalogue is encoded once. Emptied when full."""

    def __init__(self) -> None:
        self._arms: dict[str, tuple[NamedFeatures, Packed]] = {}
        self._bytes = 0

    def packed(self, arm: str, features: NamedFeatures) -> Packed:
        known = self._arms.get(arm)
        if known and (known[0] is features or _same(known[0], features)):
            return known[1]
        packed = pack("arm", features)
        self._bytes += 2 * len(packed.labels) + 1000
        if self._bytes > _REMEMBERED_BYTES:
            self._arms, self._bytes = {}, 0
        self._arms[arm] = features, packed
        return packed


def _same(first: NamedFeatures, second: NamedFeatures) -> bool:
    """True equals 1, but is a category."""
    if first != second:
        return False
    if bool in map(type, first.values()) or bool in map(type, second.values()):
        return all(type(value) is type(second[name]) for name, value in first.items())
    return True


packed_arm = _KnownArms().packed


class EncodedArms:
    """Arm sets as terms, one after the other. Several must have the same `likeness`. For `ArmSet.derived`."""

    def __init__(self, arms: ArmSet, *more: ArmSet) -> None:
        self._ids, self._named, self._most_terms = arms.ids, arms.named, float(_TERMS_AT_ONCE)
        self.vectors, self.has_vector = arms.vectors, arms.has_vector
        if more:
            sets, self._most_terms = (arms, *more), math.inf
            self._ids = tuple(chain.from_iterable([each.ids for each in sets]))
            self._named = arms.named and tuple(chain.from_iterable([each.named or () for each in sets]))
            self.has_vector = np.concatenate([each.has_vector for each in sets])
            if arms.vectors is not None:
                self.vectors = np.concatenate([each.vectors for each in sets if each.vectors is not None])
        self._runs: dict[int, tuple[slice, Terms]] = {}

    @cached_property
    def keys(self) -> Integers:
        return np.fromiter(map(id_key, self._ids), np.int64, len(self._ids))

    @cached_property
    def key_set(self) -> frozenset[int]:
        return frozenset(map(id_key, self._ids))

    @cached_property
    def described(self) -> Mask:
        if self._named is None:
            return self.has_vector
        return self.has_vector | np.fromiter(map(bool, self._named), np.bool_)

    def kind(self, index: int) -> int:
        return DESCRIBED_ID if self.has_vector[index] or (self._named and self._named[index]) else BARE_ID

    def slices(self) -> Iterator[tuple[slice, Terms]]:
        """Runs of arms, each with its named features. The first runs are kept for the next select."""
        start = terms = 0
        while start < len(self._ids):
            run = self._runs.get(start) or self._run(start)
            if terms < _KEPT_TERMS:
                self._runs[start] = run
            yield run
            start, terms = run[0].stop, terms + len(run[1].rows)

    def _run(self, start: int) -> tuple[slice, Terms]:
        span = slice(start, min(start + _ARMS_AT_ONCE, len(self._ids)))
        if self._named is None:
            return span, NO_TERMS
        rows, room = [], 8 * self._most_terms
        for row in map(packed_arm, self._ids[span], self._named[span]):
            rows.append(row)
            if (room := room - len(row.values)) < 0:
                break
        return slice(start, start + len(rows)), unpacked(rows)


_together: WeakKeyDictionary[Offer, tuple[tuple[Offer, ...], Terms, EncodedArms]] = WeakKeyDictionary()


def encoded_together(first: Offer, *more: Offer) -> tuple[Terms, EncodedArms]:
    """Their contexts and arms. Kept while the first offer lives, since a metric's scorer wants them too."""
    if (known := _together.get(first)) is None or known[0] != more:
        known = more, context_terms(first, *more), EncodedArms(first.arms, *[each.arms for each in more])
        # An offer that it holds could never go.
        if first not in more:
            _together[first] = known
    return known[1:]


def alike(offers: Iterable[Offer]) -> Iterator[list[Offer]]:
    """Groups of offers that go through the same steps, and so can be scored in one pass."""
    groups: defaultdict[Hashable, list[Offer]] = defaultdict(list)
    for offer in offers:
        groups[likeness(offer)].append(offer)
    for group in groups.values():
        most = max(_ARMS_AT_ONCE // len(group[0].arms), 1)
        yield from (group[start : start + most] for start in range(0, len(group), most))


def likeness(offer: Offer) -> Hashable:
    arms, kinds = offer.arms, set(map(type, offer.context.values()))
    # What `matches` does with one list of a context depends on the others.
    lists = tuple in kinds and tuple(
        (name, type(each[0]) is float and len(each))
        for name, each in offer.context.items()
        if type(each) is tuple and each
    )
    shape = len(arms.ids) if arms.vectors is None else arms.vectors.shape
    return shape, not arms.named, not offer.scores, lists and (lists, str in kinds)


def packed_context(offer: Offer) -> Packed:
    return pack("context", offer.context) if offer.context else Packed()


def context_terms(*offers: Offer) -> Terms:
    if len(offers) > 1:
        return unpacked([offer.derived(packed_context) for offer in offers])
    if not offers[0].context:
        return NO_TERMS
    labels, values = offers[0].derived(packed_context)
    count = len(values) // 8
    return Terms(
        np.zeros(count, np.int64), np.ndarray((count, LABELS), np.int64, labels), np.frombuffer(values)
    )


def score_ranks(offer: Offer) -> Floats:
    """(K,) minus the logarithm of each arm's rank by the caller's scores, so that their unit is nothing."""
    scores, ids = offer.scores, offer.arms.ids
    lowest = min(scores.values()) if len(scores) < len(ids) else 0
    falling = -np.fromiter(map(scores.get, ids, repeat(lowest)), np.float64, len(ids))
    ordered = np.sort(falling)
    ranks: Floats = -np.log((ordered.searchsorted(falling) + ordered.searchsorted(falling, "right") + 1) / 2)
    return ranks


def rank_terms(ranks: Floats) -> Terms:
    return Terms(
        np.arange(len(ranks)), np.frombuffer(RANK_LABEL * len(ranks), np.int64).reshape(-1, LABELS), ranks
    )


def matches(
    arms: Terms, ids: Integers, contexts: Terms, stride: int = 0, *, products: bool = True
) -> list[Terms]:
    """Dot products of embeddings and overlaps of tags, and with `products` those of pairs of coordinates.

    Both are one sum: over the terms of an arm's field and of a list in the context that share a token, the
    product of their values. The context's strings count as one list, and an arm's id as one of its strings.
    `ids` are the keys of the arms' rows. With a `stride`, so many rows have each context; otherwise all do.
    """
    contexts = contexts.where(contexts.tokens != 0)
    if not len(contexts.rows):
        return []
    tokens = contexts.tokens + contexts.rows
    order, rows = tokens.argsort(), np.arange(len(ids))
    contexts, tokens = contexts.where(order), tokens[order]
    if (
        TAG in contexts.kinds
        and (named := rows[find(tokens, ids + rows // stride if stride else ids) >= 0]).size
    ):
        own = made(named, ids[named], DESCRIBED_ID, DESCRIBED_ID)
        own.labels[:, 3] = own.keys
        arms = joined([arms, own])
    partners = find(tokens, arms.tokens + arms.rows // stride if stride else arms.tokens.copy())
    if partners.max(initial=-1) < 0:
        return []
    firsts, size = tokens.searchsorted(tokens), len(tokens) + 1
    lists = np.where(contexts.kinds == CATEGORY, 0, contexts.fields)
    if len(set(lists.tolist())) > _MATCHED_LISTS:
        lists %= _MATCHED_LISTS
    found = []
    for each in sorted(set(lists.tolist())):
        inside = lists == each
        met = (np.bincount(firsts, inside, size) > 0)[partners].nonzero()[0]
        if not len(met):
            continue
        own = arms.where(met)
        values = own.values * np.bincount(firsts, inside * contexts.values, size)[partners[met]]
        # An arm's terms of one field stand together.
        starts = run_starts(own.fields + own.rows)
        heads = own.where(starts)
        keys, kinds = mixed(heads.fields, each), np.where(heads.kinds == COORDINATE, DOT, OVERLAP)
        found.append(made(heads.rows, keys, keys, kinds, np.add.reduceat(values, starts), heads.sources))
        found[-1].labels[:, 3] = contexts.sources[partners[met[starts]]]
        if products and DOT in kinds:
            fields = (keys + 1).repeat(np.diff(starts, append=len(met)))
            pairs = made(own.rows, mixed(own.keys, each), fields, PRODUCT, values, own.sources)
            found.append(pairs.where(own.kinds == COORDINATE) if OVERLAP in kinds else pairs)
    return found

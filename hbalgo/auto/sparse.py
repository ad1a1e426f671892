"""Sparse terms: all that has no column, each learned apart from the others in a few numbers.

A sparse term is a pair of an arm's term and a context's, either of which may be the constant. These are the
crosses of features, the levels of numbers, and whatever is beyond the columns' capacity.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, between, find, floats, integers, ranges, totals
from hbalgo.auto.terms import BARE_ID, DESCRIBED_ID, KINDS, LEVEL, Terms, mixed
from hbalgo.offer import Floats

# A pair's key holds this many bits of each term's, the context's first.
_BITS = 31
HALF = (1 << _BITS) - 1
# The groups of fields that share an expected variance. The first fields stand for whole groups.
_BARE, _DESCRIBED, _PLAIN, _PLAIN_LEVEL, _CROSS, _CROSS_LEVEL = _GROUPS = range(6)
_FIELDS = 4096
_START = np.zeros(1, np.int64)


class Pairs(NamedTuple):
    """Sparse terms by observation. `fields` are (n, 5): key, group, the arm's kind and two sources."""

    rows: Integers
    keys: Integers
    fields: Integers
    values: Floats

    def of_rows(self, chosen: Mask) -> "Pairs | None":
        if chosen.all():
            return self
        if not len(kept := chosen[self.rows].nonzero()[0]):
            return None
        return Pairs(
            (chosen.cumsum() - 1)[self.rows[kept]], self.keys[kept], self.fields[kept], self.values[kept]
        )


def alone(terms: Terms, *, of_context: bool = False) -> Pairs:
    """Terms paired with the constant."""
    groups = np.where(terms.kinds == LEVEL, _PLAIN_LEVEL, _PLAIN)
    groups[terms.kinds == BARE_ID], groups[terms.kinds == DESCRIBED_ID] = _BARE, _DESCRIBED
    keys = np.where(groups <= _DESCRIBED, groups, terms.fields)
    fields = np.column_stack([keys, groups, terms.kinds, terms.sources, terms.sources])
    return Pairs(terms.rows, (terms.keys & HALF) << (_BITS * of_context), fields, terms.values)


def crossed(arms: Terms, contexts: Terms, numbers: Integers) -> Pairs:
    """Each row's arm terms with its context's; of too many, a sample that varies with `numbers`."""
    arms, contexts = (terms.where(terms.rows.argsort(kind="stable")) for terms in (arms, contexts))
    heights, widths = (np.bincount(terms.rows, minlength=len(numbers)) for terms in (arms, contexts))
    sizes = heights * widths
    taken = np.minimum(sizes, c.CROSSES)
    rows = np.arange(len(numbers)).repeat(taken)
    places = ranges(np.zeros_like(taken), taken)
    if sizes.max() > c.CROSSES:
        # A prime step visits no pair twice.
        places = (places * 1_000_000_007 + mixed(numbers, 0)[rows] // 2) % sizes[rows]
    left, right = np.divmod(places, widths[rows])
    arms = arms.where(left + (heights.cumsum() - heights)[rows])
    contexts = contexts.where(right + (widths.cumsum() - widths)[rows])
    groups = np.where((arms.kinds == LEVEL) | (contexts.kinds == LEVEL), _CROSS_LEVEL, _CROSS)
    fields = [mixed(arms.fields, contexts.fields), groups, arms.kinds, arms.sources, contexts.sources]
    keys = (contexts.keys & HALF) << _BITS | arms.keys & HALF
    return Pairs(rows, keys, np.column_stack(fields), arms.values * contexts.values)


def in_rows(parts: list[Pairs]) -> Pairs:
    order = np.concatenate([part.rows for part in parts]).argsort(kind="stable")
    return Pairs(*(np.concatenate(each).take(order, axis=0) for each in zip(*parts, strict=True)))


@dataclass(frozen=True)
class SparseEffects:
    """The terms that a select needs.

    Attributes:
        keys, effects, certainties: (N,) sorted, with how far each term's variance is below its prior.
        kinds: (KINDS,) which kinds of an arm's term occur; levels count on either side.
        id_priors: (2,) the prior variance of a bare id and of a described one.
    """

    keys: Integers = integers(0)
    effects: Floats = floats(0)
    certainties: Floats = floats(0)
    kinds: Integers = integers(KINDS)
    id_priors: Floats = floats(2)

    @cached_property
    def _by_arm_term(self) -> tuple[Integers, Integers]:
        return np.unique(self.keys & HALF, return_inverse=True)

    @property
    def arm_keys(self) -> Integers:
        return self._by_arm_term[0]

    @cached_property
    def _plain(self) -> tuple[Floats, bool]:
        """What `in_contexts` gives for no context, and whether a context can change it."""
        count, table = self.keys.searchsorted(1 << _BITS), np.zeros((2, len(self.arm_keys) + 1))
        table[:, self._by_arm_term[1][:count] + 1] = self.effects[:count], self.certainties[:count]
        return table, bool(count < len(self.keys))

    def places(self, keys: Integers) -> Integers:
        """Of arms' terms, from a context's start in what `in_contexts` gives: 0 for an unknown one."""
        return find(self.arm_keys, keys & HALF) + 1

    def in_contexts(self, contexts: Terms, shape: tuple[int, ...]) -> tuple[Floats, Integers]:
        """(2, N) each arm term's effect and certainty in each context, and (*shape, 1) where each starts.

        The key 0 is the constant.
        """
        plain, is_crossed = self._plain
        if not (is_crossed and len(contexts.rows)):
            return plain, _START
        firsts, size, count = (contexts.keys & HALF) << _BITS, plain.shape[1], math.prod(shape)
        starts = self.keys.searchsorted(firsts)
        lengths = self.keys.searchsorted(firsts + (1 << _BITS)) - starts
        places, factors = ranges(starts, lengths), contexts.values.repeat(lengths)
        owners = self._by_arm_term[1][places] + (contexts.rows * size + 1).repeat(lengths)
        table = np.tile(plain, count)
        table[0] += totals(owners, self.effects[places] * factors, count * size)
        table[1] += totals(owners, self.certainties[places] * factors**2, count * size)
        return table, np.arange(0, count * size, size).reshape(*shape, 1)


def _group_fields() -> Integers:
    return np.array([[group, group, 0, 0, 0] for group in _GROUPS])


@dataclass
class Sparse:
    """With N terms in F fields. Variances are in units of the noise's.

    Attributes:
        keys, places: (N,) sorted, and each one's place among the fields.
        weights, sums: (N,) the evidence: its precision, and that times the effect.
        fields, priors: (F, 5) as in `Pairs`, and (F,) each one's prior variance.
        energies: each group's squared values, summed over the observations, and `count` the number of those.
        forgotten: how many terms made way for others.
    """

    keys: Integers = integers(0)
    places: Integers = integers(0)
    weights: Floats = floats(0)
    sums: Floats = floats(0)
    fields: Integers = field(default_factory=_group_fields)
    priors: Floats = floats(len(_GROUPS))
    energies: Floats = floats(len(_GROUPS))
    count: int = 0
    forgotten: int = 0

    def _posterior(self) -> tuple[Floats, Floats]:
        priors = self.priors[self.places]
        variances = priors / (1 + priors * self.weights)
        return variances * self.sums, variances

    def explained(self) -> Floats:
        """(F,) the squared effects of each field, summed over the observations."""
        return totals(self.places, self.weights * self._posterior()[0] ** 2, len(self.fields))

    def published(self, noise: float, signal: float) -> SparseEffects:
        """Most fields turn out to say next to nothing. Leaving them out makes a select much cheaper."""
        id_priors = np.where(self.priors[:2] > 0, self.priors[:2], self._expected(signal / noise)[:2])
        if not len(self.keys):
            return SparseEffects(id_priors=id_priors)
        (means, variances), groups = self._posterior(), self.fields[:, 1]
        telling = self.explained() > 2 * noise
        kinds = np.bincount(self.fields[telling, 2], minlength=KINDS)
        kinds[LEVEL] += np.count_nonzero(groups[telling] == _CROSS_LEVEL)
        kept = (telling | (groups <= _PLAIN))[self.places]
        certainties = self.priors[self.places] - variances
        return SparseEffects(self.keys[kept], means[kept], certainties[kept], kinds, id_priors)

    def admit(self, pairs: Pairs, count: int, signal: float) -> Integers:
        """The places in the table of the pairs of `count` observations."""
        self.energies += totals(pairs.fields[:, 1], pairs.values**2, len(_GROUPS))
        self.count += count
        places = find(self.keys, pairs.keys)
        new = (places < 0).nonzero()[0]
        if not len(new):
            return places
        keys, firsts = np.unique(pairs.keys[new], return_index=True)
        fields = pairs.fields[new[firsts]]
        fresh = fields[np.unique(fields[:, 0], return_index=True)[1]]
        fresh = fresh[~np.isin(fresh[:, 0], self.fields[:, 0])][: _FIELDS - len(self.fields)]
        self.fields = np.concatenate([self.fields, fresh])
        priors = np.concatenate([self.priors, np.zeros(len(fresh))])
        self.priors = np.where(priors > 0, priors, self._expected(signal)[self.fields[:, 1]])
        order = self.fields[:, 0].argsort()
        found = find(self.fields[order, 0], fields[:, 0])
        before = self.keys.searchsorted(keys)
        self.places = np.insert(self.places, before, np.where(found >= 0, order[found], fields[:, 1]))
        self.keys = np.insert(self.keys, before, keys)
        self.weights, self.sums = np.insert(self.weights, before, 0), np.insert(self.sums, before, 0)
        return self.keys.searchsorted(pairs.keys)

    def remove(self, alone: Integers, crossed: Integers) -> None:
        """By the keys of arms' terms: those paired with the constant, and those paired with anything."""
        self._keep(~(np.isin(self.keys, alone & HALF) | np.isin(self.keys & HALF, crossed & HALF)))

    def _keep(self, kept: Mask | Integers) -> None:
        self.keys, self.places = self.keys[kept], self.places[kept]
        self.weights, self.sums = self.weights[kept], self.sums[kept]

    def predict(self, pairs: Pairs, places: Integers, count: int) -> Floats:
        return totals(pairs.rows, self._posterior()[0][places] * pairs.values, count)

    def _expected(self, signal: float) -> Floats:
        """Each group's prior. Its terms in one observation, ids apart, explain a share of the signal."""
        shares = (
            c.SPARSE_SHARE
            * np.array([1, 0.1, 1, 0.1])
            / np.maximum(self.energies[2:] / max(self.count, 1), 1)
        )
        return between(signal * np.array([c.BARE_SHARE, c.DESCRIBED_SHARE, *shares]), 1e-12, 1e4)

    def learn(self, pairs: Pairs, places: Integers, targets: Floats, weights: Floats) -> None:
        """Row by row, share the residual among the terms, each of which takes the others' error for noise."""
        priors, sums = self.priors[self.places[places]], self.sums
        precisions = 1 / priors
        ends = pairs.rows.searchsorted(np.arange(len(targets) + 1)).tolist()
        for start, end, target, weight in zip(
            ends, ends[1:], targets.tolist(), weights.tolist(), strict=False
        ):
            if start == end:
                continue
            own, values = places[start:end], pairs.values[start:end]
            known, summed = self.weights[own], sums[own]
            spreads = values / (precisions[start:end] + known)
            gains = values / (1 / weight + (spreads @ values) * (1 + 1e-9) - spreads * values)
            self.weights[own] = known + gains * values
            sums[own] = summed + gains * (spreads * summed + (target - spreads @ summed))

    def revise(self, noise: float, signal: float) -> None:
        """MacKay's rule for each field. A full table then keeps the terms that say most."""
        expected = self._expected(signal / noise)[self.fields[:, 1]]
        for _ in range(3):
            means, variances = self._posterior()
            squares = means**2 / noise
            sums = [totals(self.places, each, len(expected)) for each in (squares, variances * self.weights)]
            self.priors = between((sums[0] + c.BELIEF * expected) / (sums[1] + c.BELIEF), 1e-12, 1e4)
        if len(self.keys) > c.SPARSE_TERMS:
            # The loss of forgetting a term: how often it comes, times what it adds or may turn out to add.
            worth = self.weights * (squares + variances)
            kept = np.sort(worth.argsort(kind="stable")[-c.SPARSE_TERMS * 3 // 4 :])
            self.forgotten += len(self.keys) - len(kept)
            self._keep(kept)

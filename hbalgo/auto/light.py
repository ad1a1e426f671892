"""Light terms: all that has no column, each learned apart from the others in a few numbers.

A light term is a pair of an arm's term and a context's, either of which may be the constant. These are the
crosses of features, the levels of numbers, and whatever is beyond the columns' capacity.
"""

from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, between, find, ranges, totals
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import BARE_ID, DESCRIBED_ID, LEVEL, Terms, made, mixed
from hbalgo.offer import Floats

# A pair's key holds this many bits of each term's, the context's first.
_BITS = 31
_HALF = (1 << _BITS) - 1
# The groups of fields that share an expected variance. The first two are ids.
_BARE, _DESCRIBED, _PLAIN, _PLAIN_LEVEL, _CROSS, _CROSS_LEVEL = _GROUPS = range(6)


class Pairs(NamedTuple):
    """The light terms of several observations, in the order of their rows."""

    rows: Integers
    keys: Integers
    fields: Integers
    groups: Integers
    values: Floats


def pair_keys(arm_keys: Integers, context_keys: Integers) -> Integers:
    return (context_keys & _HALF) << _BITS | arm_keys & _HALF


def alone(terms: Terms, *, of_context: bool = False) -> Pairs:
    """Terms paired with the constant."""
    groups = np.where(terms.kinds == LEVEL, _PLAIN_LEVEL, _PLAIN)
    groups[terms.kinds == BARE_ID], groups[terms.kinds == DESCRIBED_ID] = _BARE, _DESCRIBED
    return Pairs(terms.rows, (terms.keys & _HALF) << (_BITS * of_context), terms.fields, groups, terms.values)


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
    keys = pair_keys(arms.keys, contexts.keys)
    return Pairs(rows, keys, mixed(arms.fields, contexts.fields), groups, arms.values * contexts.values)


def in_rows(parts: list[Pairs]) -> Pairs | None:
    if not any(len(part.rows) for part in parts):
        return None
    order = np.concatenate([part.rows for part in parts]).argsort(kind="stable")
    return Pairs(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))


class ByArmTerm(NamedTuple):
    """What each arm term adds in a context, and how far its variance is below the prior."""

    effects: Floats
    certainties: Floats


class Lookup:
    """Terms as a select needs them."""

    def __init__(self, keys: Integers, effects: Floats, certainties: Floats, has_levels: bool) -> None:
        self._keys, self._effects, self._certainties, self.has_levels = keys, effects, certainties, has_levels
        self._arm_keys, self._owners = np.unique(keys & _HALF, return_inverse=True)
        self.has_crosses = bool(keys[-1] > _HALF)
        self._plain = self._summed(np.arange(keys.searchsorted(_HALF, side="right")), 1)

    def _summed(self, places: Integers, factors: Floats | int) -> ByArmTerm:
        """By arm term, with a last place for those that are unknown."""
        owners, size = self._owners[places], len(self._arm_keys) + 1
        effects = totals(owners, self._effects[places] * factors, size)
        return ByArmTerm(effects, totals(owners, self._certainties[places] * factors**2, size))

    def in_context(self, context: Terms) -> ByArmTerm:
        """To be indexed by `places`."""
        if not (self.has_crosses and len(context.rows)):
            return self._plain
        firsts = (context.keys & _HALF) << _BITS
        starts = self._keys.searchsorted(firsts)
        lengths = self._keys.searchsorted(firsts + (1 << _BITS)) - starts
        effects, certainties = self._summed(ranges(starts, lengths), context.values.repeat(lengths))
        return ByArmTerm(effects + self._plain.effects, certainties + self._plain.certainties)

    def places(self, keys: Integers) -> Integers:
        return find(self._arm_keys, keys & _HALF)


class Light(Saved):
    """With N terms in F fields. Variances are in units of the noise's.

    Attributes:
        keys, fields: (N,) sorted, and each one's place among the fields.
        weights, sums: (N,) the evidence: its precision, and that times the effect.
        field_keys, field_groups, ratios: (F,) with each field's prior variance.
        energies: each group's squared values, summed over the observations, and `count` the number of those.
        forgotten: how many terms made way for others.
    """

    stored = names(
        keys="keys",
        fields="fields",
        weights="weights",
        sums="sums",
        field_keys="field_keys",
        field_groups="field_groups",
        ratios="ratios",
        energies="energies",
        count="count",
        forgotten="forgotten",
    )

    def __init__(self) -> None:
        self.keys, self.fields = np.zeros(0, np.int64), np.zeros(0, np.int16)
        self.weights, self.sums = np.zeros(0), np.zeros(0)
        # The first fields stand for whole groups.
        self.field_keys, self.field_groups = np.array(_GROUPS), np.array(_GROUPS)
        self.ratios, self.energies = np.zeros(len(_GROUPS)), np.zeros(len(_GROUPS))
        self.count = 0
        self.forgotten = 0

    def __len__(self) -> int:
        return len(self.keys)

    def _posterior(self, places: Integers | slice) -> tuple[Floats, Floats, Floats]:
        """Means, variances and prior variances."""
        priors = self.ratios[self.fields[places]]
        variances = priors / (1 + priors * self.weights[places])
        return variances * self.sums[places], variances, priors

    def id_ratios(self, by_kind: Floats) -> Floats:
        """The priors of a bare and of a described id: as learned, or else as expected."""
        return np.where(self.ratios[:2] > 0, self.ratios[:2], by_kind[[BARE_ID, DESCRIBED_ID]])

    def knows(self, keys: Integers) -> Mask:
        return find(self.keys, keys & _HALF) >= 0

    def lookup(self, noise: float) -> Lookup | None:
        """Most fields turn out to say next to nothing. Leaving them out makes a select much cheaper."""
        means, variances, priors = self._posterior(slice(None))
        groups = self.field_groups
        telling = totals(self.fields, self.weights * means**2, len(groups)) > c.TELLING * noise
        kept = ((telling | (groups <= _PLAIN))[self.fields] & (self.keys & _HALF != 0)).nonzero()[0]
        if not len(kept):
            return None
        has_levels = bool((telling & ((groups == _PLAIN_LEVEL) | (groups == _CROSS_LEVEL))).any())
        return Lookup(self.keys[kept], means[kept], (priors - variances)[kept], has_levels)

    def explain(self, pairs: Pairs, count: int) -> Floats:
        """(count,) what the rows' terms add."""
        places = find(self.keys, pairs.keys)
        known = places >= 0
        return totals(pairs.rows[known], self._posterior(places[known])[0] * pairs.values[known], count)

    def know_ids(self, keys: Integers, kinds: Integers, counts: Floats, by_kind: Floats) -> None:
        """Take ids as so often observed, with no effect."""
        pairs = alone(made(np.arange(len(keys)), keys, kinds, kinds))
        places = self._admit(pairs, self._expected(by_kind, 1))
        self.weights[places] = counts

    def _expected(self, by_kind: Floats, signal: float) -> Floats:
        """Each group's prior. Its terms in one observation, ids apart, explain a share of the signal."""
        shares = np.array([c.LIGHT_SHARE, c.LEVEL_SHARE] * 2) / np.maximum(
            self.energies[2:] / max(self.count, 1), 1
        )
        return np.concatenate([by_kind[[BARE_ID, DESCRIBED_ID]], signal * shares])

    def learn(
        self, pairs: Pairs, targets: Floats, weights: Floats, by_kind: Floats, signal: float, noise: float
    ) -> None:
        """Row by row, share the residual among the terms, each of which takes the others' doubt for noise."""
        self.count += len(targets)
        self.energies += totals(pairs.groups, pairs.values**2, len(_GROUPS))
        by_group = self._expected(by_kind, signal)
        places = self._admit(pairs, by_group)
        priors = self.ratios[self.fields[places]]
        ends = pairs.rows.searchsorted(np.arange(len(targets) + 1)).tolist()
        for start, end, target, weight in zip(
            ends[:-1], ends[1:], targets.tolist(), weights.tolist(), strict=True
        ):
            if start == end:
                continue
            own, values, prior = places[start:end], pairs.values[start:end], priors[start:end]
            spreads = values * prior / (1 + prior * self.weights[own])
            means, variances = spreads * self.sums[own], spreads * values
            gains = values / np.maximum(1 / weight + variances.sum() - variances, 1)
            self.weights[own] += gains * values
            self.sums[own] += gains * (means + (target - means.sum()))
        self._revise(by_group[self.field_groups], noise)

    def _admit(self, pairs: Pairs, by_group: Floats) -> Integers:
        """The pairs' places in the table."""
        places = find(self.keys, pairs.keys)
        new = (places < 0).nonzero()[0]
        if not len(new):
            return places
        keys, firsts = np.unique(pairs.keys[new], return_index=True)
        field_keys, groups = pairs.fields[new[firsts]], pairs.groups[new[firsts]]
        fresh, firsts = np.unique(field_keys, return_index=True)
        unknown = (~np.isin(fresh, self.field_keys)).nonzero()[0][: c.LIGHT_FIELDS - len(self.field_keys)]
        self.field_keys = np.concatenate([self.field_keys, fresh[unknown]])
        self.field_groups = np.concatenate([self.field_groups, groups[firsts[unknown]]])
        self.ratios = np.concatenate([self.ratios, np.zeros(len(unknown))])
        self.ratios = np.where(self.ratios > 0, self.ratios, by_group[self.field_groups])
        order = self.field_keys.argsort()
        fields = find(self.field_keys[order], field_keys)
        fields = np.where((fields >= 0) & (groups > _DESCRIBED), order[fields], groups)
        before = self.keys.searchsorted(keys)
        self.keys, self.fields = np.insert(self.keys, before, keys), np.insert(self.fields, before, fields)
        self.weights, self.sums = np.insert(self.weights, before, 0), np.insert(self.sums, before, 0)
        return self.keys.searchsorted(pairs.keys)

    def _revise(self, expected: Floats, noise: float) -> None:
        """One step of MacKay's rule for each field. A full table then keeps the terms that say most."""
        means, variances, _ = self._posterior(slice(None))
        freedom, squares = variances * self.weights, means**2 / noise
        sums = [totals(self.fields, each, len(expected)) for each in (squares, freedom)]
        ratios = (sums[0] + c.BELIEF * expected) / (sums[1] + c.BELIEF)
        self.ratios = between(ratios, 1e-12, 1e4)
        if len(self) > c.LIGHT_TERMS:
            # The loss of forgetting a term: how often it comes, times what it adds or may turn out to add.
            worth = self.weights * (squares + variances)
            kept = np.sort(worth.argsort(kind="stable")[-c.LIGHT_TERMS * 3 // 4 :])
            self.forgotten += len(self) - len(kept)
            self.keys, self.fields = self.keys[kept], self.fields[kept]
            self.weights, self.sums = self.weights[kept], self.sums[kept]

    def fade(self, factor: float) -> None:
        self.weights *= factor
        self.sums *= factor

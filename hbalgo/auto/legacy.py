"""Taking over what the snapshots of formats 1 and 2 had learned, so that each context's leader stays.

Both held one additive model of the signed payoff. It becomes the regression of the chance if many payoffs
were 0 and the others had one sign, and otherwise that of the size. Either way the arms keep their order, and
the evidence behind each effect goes with it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto import terms
from hbalgo.auto.arrays import Integers, find, inverse_with_prior, padded
from hbalgo.auto.baseline import Baseline
from hbalgo.auto.dense import Own, Shared
from hbalgo.auto.encoder import CONTEXT, FEATURES, IDS, MATCHES, SLOTS, VECTORS, Columns, Numbers
from hbalgo.auto.inherited import Inherited
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.model import Model
from hbalgo.auto.pending import STRIDE, Pending
from hbalgo.auto.regression import Regression
from hbalgo.auto.sparse import Sparse, alone
from hbalgo.auto.stored import Arrays, from_arrays
from hbalgo.auto.terms import LABELS, Terms, joined, made, vector_labels
from hbalgo.offer import Floats

# By each kind of term of format 2, today's kind and group of columns.
_KINDS, _GROUPS = np.array(
    [
        *((terms.CATEGORY, FEATURES), (terms.TAG, FEATURES), (terms.BARE_ID, IDS), (terms.DESCRIBED_ID, IDS)),
        *((terms.LEVEL, FEATURES), (terms.SLOT, SLOTS), (terms.DOT, MATCHES), (terms.NUMBER, FEATURES)),
        *((terms.COORDINATE, FEATURES), (terms.VECTOR, VECTORS), (terms.PRODUCT, FEATURES)),
    ]
).T


@dataclass
class _Known:
    """An additive model on today's columns, with a vector's and a dot product's still unscaled.

    Attributes:
        gram: centred.
        extents: (D,) the range of each column's values.
        payoffs, paid: some of the signed payoffs, and the share of all that were not 0.
        incidents: (D,) what rare large payoffs add to each id.
    """

    effects: Floats
    gram: Floats
    centre: Floats
    extents: Floats
    incidents: Floats
    count: float
    mean: float
    noise: float
    payoffs: Floats
    paid: float
    sparse: Sparse
    own: Own


def from_format_1(old: Arrays, model: Model) -> Pending:
    """Fill a model that has learned nothing. The effects of named features are inherited as they stand."""
    model.fitted = int(old["observations"])
    if not old["fit.ready"]:
        return Pending()
    used = slice(1, int(old["vocabulary.used"]))
    keys, fields, columns, counts = (
        old[f"vocabulary.{name}"][used] for name in ("keys", "fields", "columns", "counts")
    )
    kinds = old["vocabulary.field_kinds"][fields]
    are_ids, kinds = (kinds == 1) | (kinds == 2), np.where(kinds == 1, terms.BARE_ID, terms.DESCRIBED_ID)
    columns = np.where(columns < len(old["fit.effects"]), columns, 0)
    ids, moved = made(np.arange(len(keys)), keys, kinds, kinds), are_ids & (columns > 0)
    places = np.concatenate([1 + np.arange(len(model.design.columns)), columns[moved]])
    model.design.columns = model.design.columns.extended(ids.labels[moved], IDS)

    ratios, sizes = old["fit.ratios"], old["vocabulary.sizes"][:, None]
    ratios = ratios[np.minimum(old["vocabulary.fields"], len(ratios) - 1)]
    priors = np.divide(ratios, sizes**2, out=np.zeros(ratios.shape), where=sizes > 0)
    effects = (priors * old["vocabulary.sums"] / (1 + priors * old["vocabulary.weights"])).sum(axis=1)[used]
    effects += np.where(moved, 0, old["fit.effects"][columns])
    model.inherited = Inherited(
        *_sorted(keys[effects != 0], effects[effects != 0]),
        *_sorted(old["vocabulary.origin_keys"], old["vocabulary.origins"]),
    )
    sparse = Sparse()
    if (others := are_ids & ~moved).any():
        known = sparse.admit(alone(ids.where(others)), 0, 1)
        sparse.weights[known] = counts[others]

    anchor, coefficients, length = (
        old["history.anchor"],
        old["fit.coefficients"].sum(axis=1),
        int(old["history.length"]),
    )
    rows, payoffs = old["history.rows"][:length, : len(anchor)] - anchor, old["history.payoffs"][:length]
    gram = old["history.gram"] + rows.T @ rows
    count, centre = float(gram[0, 0]), old["fit.centre"][places]
    varied = (float(old["history.varied"]) + np.count_nonzero(payoffs)) / count
    mean = centre @ coefficients[places] + coefficients[0] - anchor @ coefficients + old["fit.origin"]
    known_model = _Known(
        effects=coefficients[places],
        gram=(gram - np.outer(gram[0], gram[0]) / count)[np.ix_(places, places)],
        centre=centre,
        extents=(old["history.highest"] - old["history.lowest"])[places],
        incidents=_incidents(old, "fit.", model.design.columns),
        count=count,
        mean=float(mean),
        noise=float(old["fit.noise"][0]),
        payoffs=payoffs,
        paid=float(np.mean(payoffs != 0)) if old["fit.usual"] else varied,
        sparse=sparse,
        own=Own(),
    )
    _adopt(known_model, model)
    return Pending()


def from_format_2(old: Arrays, model: Model) -> Pending:
    """Fill a model that has learned nothing. Returns the observations that were waiting for a refit."""
    design, dimension = model.design, len(model.design.columns)
    model.fitted, model.latest = int(old["fitted"]), float(old["latest"])
    model.inherited, design.numbers = (
        from_arrays(Inherited, old, "inherited."),
        from_arrays(Numbers, old, "numbers."),
    )
    if old["shared.noise.ready"]:
        _adopt(_second_model(old, model), model)
    numbers, arms = old["pending.numbers"].reshape(-1, 3 + dimension), old["pending.ids"].reshape(-1, 2)
    rows, vector = np.arange(len(arms)), np.tile(vector_labels(dimension), (len(arms), 1))
    waiting = [Terms(STRIDE * rows.repeat(dimension) + 1, vector, numbers[:, 3:].ravel())]
    for place, side in enumerate(("contexts", "arms")):
        labels = _labels(old[f"pending.{side}.labels"])
        stored = Terms(STRIDE * old[f"pending.{side}.rows"] + place, labels, old[f"pending.{side}.values"])
        # Matches are now made at the refit.
        waiting.append(stored.where(~np.isin(stored.kinds, [terms.DOT, terms.PRODUCT])))
    numbers = np.column_stack([model.sign * numbers[:, 0], numbers[:, 1], np.ones(len(rows)), numbers[:, 2]])
    return Pending(numbers, arms, *joined(waiting).in_order())


def _second_model(old: Arrays, model: Model) -> _Known:
    design, dimension, regression = model.design, len(model.design.columns), "shared.regression."
    labels, lowest, highest = (
        _labels(old["shared.columns.labels"]),
        old[regression + "lowest"],
        old[regression + "highest"],
    )
    # That format had one kind for both sorts of match.
    labels[(labels[:, 2] == terms.DOT) & (lowest >= 0) & (highest % 1 == 0), 2] = terms.OVERLAP
    design.columns = design.columns.extended(
        labels[dimension:], _GROUPS[old["shared.columns.labels"][dimension:, 2]]
    )
    design.columns = design.columns.extended(_labels(old["contexts.columns.labels"]), CONTEXT)
    width, payoffs, usual = (
        len(design.columns),
        old["shared.window.payoffs"],
        float(old["shared.noise.usual"]),
    )

    weights = np.concatenate([old["shared.baseline.counts"], old["shared.window.weights"]])
    x = (
        np.concatenate([old["shared.baseline.means"][:, 2:], old["shared.window.values"]])
        - old[regression + "centre"]
    )
    gram = padded(old["shared.baseline.scatter"][2:, 2:] + x.T * weights @ x, width, width)
    effects, centre = (
        padded(old[regression + "coefficients"].sum(axis=1), width),
        padded(old[regression + "centre"], width),
    )
    own, count = Own(), float(old["shared.count"])
    if old["contexts.seen"]:
        design.kernel = Kernel(
            *(
                old[f"contexts.kernel.{name}"].astype(np.float64)
                for name in ("scales", "landmarks", "whitening")
            )
        )
        design.owned, design.contexts = old["contexts.arms"].copy(), 2 * c.WINDOW
        triangles, first, context = (
            old["contexts.triangles"],
            1 + len(design.kernel),
            design.columns.of_context,
        )
        size = math.isqrt(2 * triangles.shape[1])
        grams, lower = np.zeros((len(triangles), size, size)), np.tril_indices(size)
        grams[:, *lower] = grams[:, *lower[::-1]] = triangles
        own = Own(grams[1:, 1:], old["contexts.effects"][1 : len(grams)], priors=old["contexts.priors"])
        pooled = padded(grams.sum(axis=0)[1:, 1:], first + len(context), first + len(context))
        centre[context] = pooled[0, first:] / max(pooled[0, 0], 1e-9)
        gram[np.ix_(context, context)] = pooled[first:, first:] - np.outer(pooled[0, first:], centre[context])
        effects[context] = padded(old["contexts.effects"][0, first:], len(context))

    light = {
        name: old[f"light.{name}"]
        for name in ("keys", "fields", "weights", "sums", "field_keys", "field_groups")
    }
    # Which fields are products of coordinates was not stored, so a select makes those for all that may be.
    kinds = np.array([0, 0, terms.PRODUCT, terms.LEVEL, 0, 0])[light["field_groups"]]
    fields = padded(np.column_stack([light["field_keys"], light["field_groups"], kinds]), len(kinds), 5)
    sparse = Sparse(
        light["keys"].copy(), light["fields"].astype(np.int64), light["weights"], light["sums"], fields
    )
    sparse.priors, sparse.energies = old["light.ratios"], old["light.energies"].copy()
    sparse.count, sparse.forgotten = int(old["light.count"]), int(old["light.forgotten"])
    lean = old["shared.noise.lean"]
    return _Known(
        effects=effects,
        gram=gram,
        centre=centre,
        extents=padded(highest - lowest, width),
        incidents=_incidents(old, "shared.noise.", design.columns),
        count=count,
        mean=usual + float(lean.sum()),
        noise=float(old[regression + "variances"][0]),
        payoffs=payoffs,
        paid=float(np.mean(payoffs != 0))
        if usual and len(payoffs)
        else 1.0
        if usual
        else float(old["shared.noise.varied"]),
        sparse=sparse,
        own=own,
    )


def _labels(old: Integers) -> Integers:
    labels = padded(old, len(old), LABELS).copy()
    labels[:, 2] = _KINDS[old[:, 2]]
    return labels


def _sorted(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    order = keys.argsort()
    return keys[order], np.append(values[order], 0)


def _incidents(old: Arrays, prefix: str, columns: Columns) -> Floats:
    effects = np.zeros(len(columns) + 1)
    effects[columns.find(old[prefix + "incident_arms"])] = old[prefix + "incident_effects"]
    return effects[:-1]


def _adopt(known: _Known, model: Model) -> None:
    """Scale the effects by `factor` and the evidence by `worth`, into the units of one regression."""
    _standardise(known, model)
    part: Regression
    if 0 < known.paid < 0.9 and known.mean and (known.payoffs * known.mean >= 0).all():
        part, factor = model.chance, 1 / (known.mean * (1 - known.paid))
        worth, level = 1 / (factor**2 * known.noise), math.log(known.paid / (1 - known.paid))
        part.signal, model.size.level = c.LOG_SIGNAL, model.sign * known.mean / known.paid
        known.effects = known.effects + known.incidents
    else:
        part, factor, worth, level = model.size, model.sign, 1.0, model.sign * known.mean
        part.noise = part.signal = known.noise
        plays = known.centre * known.count
        excesses = factor * known.incidents * plays
        sums = np.array([plays * (excesses != 0), excesses, excesses**2 / 16])
        model.size.tails.sums = np.column_stack([[known.count, *sums[1:].sum(axis=1)], sums])
        model.size.tails.largest = np.full(2, np.abs(excesses).max(initial=0) / 4)
    effects, gram, count = factor * known.effects, worth * known.gram, worth * known.count
    fields = model.design.columns.fields
    priors = (np.bincount(fields, effects**2 / part.noise) / np.bincount(fields))[fields] + 1 / max(count, 1)
    # Sums from which the next refit finds these effects again.
    mean, products = np.append(level, known.centre), np.zeros((1 + len(effects),) * 2)
    products[1:, 1:] = gram
    products[0, 1:] = products[1:, 0] = gram @ effects
    start = np.array([model.latest]), np.zeros(1, np.int64), np.zeros(1, np.int64)
    baseline = Baseline(
        *start, np.array([count]), count * mean[None], products + count * np.outer(mean, mean)
    )
    covariance = inverse_with_prior(gram, np.diag(1 / priors))
    part.shared = Shared(baseline, effects, covariance, priors, np.zeros(len(effects)), known.centre, count)
    if len(known.own.effects):
        own = Own(worth * known.own.grams, factor * known.own.effects, priors=known.own.priors / worth)
        own.grams[:, :, 0] = np.matvec(own.grams[:, :, 1:], own.effects)
        own.covariances = inverse_with_prior(own.grams[:, :, 1:], np.diag(1 / own.priors)).astype(np.float32)
        part.own = own
    sparse = known.sparse
    part.sparse = replace(
        sparse,
        weights=sparse.weights * worth,
        sums=sparse.sums * (worth * factor),
        priors=sparse.priors / worth,
    )
    part.varies, part.level = True, level - float(known.centre @ effects)
    # Optimism would give it other leaders, and it has had its exploring.
    part.optimistic = False
    part.inheritance = factor if len(model.inherited) else 0.0
    model.hope.tallies = np.array([known.centre * known.count] * 2) * (model.design.columns.groups == IDS)
    model.remembered, model.converted, model.size.count = known.count, True, int(known.count * known.paid)
    model.due = model.fitted + model.interval()


def _standardise(known: _Known, model: Model) -> None:
    """Give the vector and the dot products a scale, where they have none, and measure them in it."""
    labels, numbers = model.design.columns.labels, model.design.numbers
    raw = np.isin(labels[:, 2], [terms.VECTOR, terms.DOT])
    new = raw & (find(numbers.keys, labels[:, 0]) < 0)
    counts, extents = np.full(np.count_nonzero(new), max(known.count, 1)), known.extents[new]
    keys = np.append(numbers.keys, labels[new, 0])
    table = np.append(numbers.table, [counts, known.centre[new], counts * extents**2 / 12, extents], axis=1)
    model.design.numbers = Numbers(np.sort(keys), table[:, keys.argsort()])
    means, scales = np.where(raw, model.design.numbers.scaling(labels[:, 0]), [[0], [1]])
    known.centre, known.gram = (known.centre - means) * scales, known.gram * np.outer(scales, scales)
    known.effects = np.divide(known.effects, scales, out=np.zeros(len(scales)), where=scales > 0)

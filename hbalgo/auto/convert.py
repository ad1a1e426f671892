"""Taking over what a format-1 snapshot had learned, so that each context's leader stays its leader.

The columns of ids and of the vector move to the shared regression with their evidence. All other effects are
inherited as they stand.
"""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers
from hbalgo.auto.model import Model
from hbalgo.auto.noise import Tally
from hbalgo.auto.state import Arrays
from hbalgo.auto.terms import BARE_ID, DESCRIBED_ID, made
from hbalgo.offer import Floats

# That format's kinds of field.
_BARE_ID, _DESCRIBED_ID = 1, 2


def convert(old: Arrays, model: Model) -> None:
    """Fill a model that has learned nothing."""
    model.observations = model.fitted = int(old["observations"])
    if not old["fit.ready"]:
        return
    used = slice(1, int(old["vocabulary.used"]))
    keys, fields, columns, counts = (
        old[f"vocabulary.{name}"][used] for name in ("keys", "fields", "columns", "counts")
    )
    kinds = old["vocabulary.field_kinds"][fields]
    are_ids = (kinds == _BARE_ID) | (kinds == _DESCRIBED_ID)
    columns = np.where(columns < len(old["fit.effects"]), columns, 0)
    moved = are_ids & (columns > 0)

    id_kinds = np.where(kinds == _BARE_ID, BARE_ID, DESCRIBED_ID)
    model.shared.columns.append(
        made(keys[moved], keys[moved], id_kinds[moved], id_kinds[moved]).labels[:, :3]
    )
    _move_columns(old, model, np.concatenate([np.arange(1, 1 + model.dimension), columns[moved]]))
    _move_noise(old, model)
    light = are_ids & ~moved
    model.light.know_ids(keys[light], id_kinds[light], counts[light], model.shared.expected_ratios())

    effects = np.where(moved, 0, old["fit.effects"][columns]) + _light_effects(old)[used]
    for arm, effect in zip(old["fit.incident_arms"], old["fit.incident_effects"], strict=True):
        effects[keys == arm] += effect
    inherited, kept = model.inherited, effects != 0
    inherited.keys, inherited.effects = _sorted(keys[kept], effects[kept])
    inherited.origin_keys, inherited.origins = _sorted(
        old["vocabulary.origin_keys"], old["vocabulary.origins"]
    )


def _sorted(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    order = keys.argsort()
    return keys[order], np.append(values[order], 0)


def _light_effects(old: Arrays) -> Floats:
    ratios, sizes = old["fit.ratios"], old["vocabulary.sizes"][:, None]
    ratios = ratios[np.minimum(old["vocabulary.fields"], len(ratios) - 1)]
    priors = np.divide(ratios, sizes**2, out=np.zeros(ratios.shape), where=sizes > 0)
    effects: Floats = (priors * old["vocabulary.sums"] / (1 + priors * old["vocabulary.weights"])).sum(axis=1)
    return effects


def _move_columns(old: Arrays, model: Model, columns: Integers) -> None:
    """All that was observed becomes one stretch, whose sums give the old coefficients again."""
    shared, regression, baseline = model.shared, model.shared.regression, model.shared.baseline
    anchor, coefficients = old["history.anchor"], old["fit.coefficients"]
    rows = old["history.rows"][: int(old["history.length"]), : len(anchor)] - anchor
    gram = old["history.gram"] + rows.T @ rows
    count = shared.count = float(gram[0, 0])
    gram = (gram - np.outer(gram[0], gram[0]) / count)[np.ix_(columns, columns)]

    regression.lowest, regression.highest = old["history.lowest"][columns], old["history.highest"][columns]
    regression.coefficients, regression.centre = coefficients[columns], old["fit.centre"][columns]
    regression.ratios = old["fit.ratios"][old["vocabulary.column_fields"][columns]]
    regression.variances = old["fit.noise"].copy()
    regression.signal = shared.doubt = float(regression.variances[0])
    shared.covariance = old["fit.covariance"][np.ix_(columns, columns)]

    expansion = np.concatenate([regression.coefficients, np.eye(len(columns))], axis=1)
    baseline.scatter = expansion.T @ gram @ expansion
    baseline.scatter[0, 0] += count * regression.variances[0]
    baseline.means = (regression.centre @ expansion)[None]
    baseline.means[0, :2] += coefficients[0] - anchor @ coefficients + [float(old["fit.origin"]), 0]
    baseline.starts, baseline.counts, baseline.touched = (
        np.array([complex(model.latest)]),
        np.array([count]),
        np.zeros(1),
    )


def _move_noise(old: Arrays, model: Model) -> None:
    noise, count = model.shared.noise, model.shared.count
    noise.ready = True
    noise.usual, noise.fence, noise.clip = (float(old[f"fit.{name}"]) for name in ("usual", "fence", "clip"))
    distances = old["history.payoffs"][: int(old["history.length"])] - noise.usual
    varied, tail = float(old["history.varied"]) + np.count_nonzero(distances), float(old["fit.tail_mean"])
    squares = count * (old["fit.noise"][1] + tail**2)
    noise.sums[[Tally.COUNT, Tally.VARIED, Tally.CLIPPED]] = (
        count,
        varied,
        varied * (noise.clip / c.CLIP) ** 2,
    )
    noise.sums[Tally.TAIL :] = count * tail, squares, squares * (1 + np.sign(tail)) / 2
    noise.sums[Tally.SIZE] = count * np.median(np.abs(distances))
    # These are already in the sums, and only hold the fence up.
    distances = distances[np.abs(distances).argsort()[-c.EXTREMES :]]
    size = len(distances)
    noise.extremes.extend(
        values=np.zeros((size, len(model.shared.columns))),
        payoffs=distances,
        offsets=distances,
        weights=np.full(size, 1e-30),
        times=np.full(size, complex(model.latest)),
        arms=np.zeros(size, np.int64),
    )

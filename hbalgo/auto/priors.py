"""What `auto` expects of effects before it sees them, and how the data revise that.

A field's prior is a variance of its terms' effects, each taken across its column's range. Arrays whose last
axis has length 2 hold the body's value and the tail's.
"""

import numpy as np

from hbalgo.auto.history import History
from hbalgo.auto.terms import Kind
from hbalgo.auto.vocabulary import Vocabulary
from hbalgo.offer import Floats

# By kind, the variance of effects as a share of the body's variance. Several fields of a kind divide it.
BODY_SHARES = np.array([6.0, 1.0, 0.02, 1.0, 1.0, 0.5])
# The same as a share of the tail's squared mean. Arms that share features have tails more alike than ids do.
TAIL_SHARES = BODY_SHARES * np.array([0.15, 1.0, 0.3, 1.0, 1.0, 1.0]) / 4
# What is left for a tail that is not lopsided, against the body's.
TAIL_FLOOR = 0.001
# How many effects' worth of belief stands behind a prior.
BELIEF = np.array([1.0, 3.0])
# In deep noise the shares are far too wide, so expect no more than this many sampling variances.
DETECTABLE = 2.0
# The variance of what a vector's coefficients have in common, in units of how they differ.
COMMON = 1.0


def common_share(dimension: int) -> float:
    """The prior precision of a vector's coefficients is the identity less this in every entry."""
    return COMMON / (1 + COMMON * dimension)


def expected_variances(vocabulary: Vocabulary, dimension: int, variance: float, tail_mean: float) -> Floats:
    """(fields, 2), given the body's variance."""
    kinds = vocabulary.field_kinds
    siblings = np.maximum(np.bincount(kinds) - 1, 1)
    siblings[Kind.VECTOR] = max(dimension, 1)
    body = BODY_SHARES * variance
    by_kind = np.column_stack([body, TAIL_SHARES * (tail_mean**2 + 4 * TAIL_FLOOR * variance)])
    variances: Floats = (by_kind / siblings[:, None])[kinds]
    return variances


def expected_effects(history: History, gram: Floats, ranges: Floats, dimension: int, means: Floats) -> Floats:
    """(D, 2): each part's mean above the usual payoff, credited to the vector's coordinates by their size.

    It leans towards a payoff that is proportional to the features, and vanishes if they are centred on 0 or
    lie far from it.
    """
    effects = np.zeros((len(gram), 2))
    if dimension and history.gram[0, 0]:
        vector = slice(1, 1 + dimension)
        mean, size = gram[0, vector] / gram[0, 0], ranges[vector]
        level = (mean + history.anchor[vector]) / size
        spread = np.maximum(gram.diagonal()[vector] / gram[0, 0] - mean**2, 0) / size**2
        effects[vector] = np.outer(level / size, means) / (level @ level + spread.sum() + 1e-12)
    return effects


def revised_ratios(
    vocabulary: Vocabulary,
    dimension: int,
    *,
    effects: Floats,
    freedom: Floats,
    expected: Floats,
    ratios: Floats,
    noise: Floats,
) -> Floats:
    """One step of MacKay's rule: a field's variance is its squared effects over their degrees of freedom.

    `effects` (less the expected ones) and `freedom` are (D, 2). `ratios` and the result are (fields, 2)
    variances over the noise's.
    """
    squares = effects**2
    vector = effects[1 : 1 + dimension]
    squares[1 : 1 + dimension] -= vector * vector.sum(axis=0) * common_share(dimension)
    fields, evidence = vocabulary.column_fields[1:], np.hstack([squares, freedom])[1:]
    light = np.flatnonzero(vocabulary.sizes)
    if len(light):
        means, variances = vocabulary.light_posterior(light, ratios)
        more = [(means * vocabulary.sizes[light, None]) ** 2, variances * vocabulary.weights[light]]
        fields = np.concatenate([fields, vocabulary.fields[light]])
        evidence = np.concatenate([evidence, np.hstack(more)])
    totals: Floats = np.column_stack([np.bincount(fields, column, len(expected)) for column in evidence.T])
    squares, freedom = np.maximum(totals[:, :2], 0), totals[:, 2:]

    terms = np.bincount(fields, minlength=len(expected))
    sampling = noise[0] * ratios[:, 0] * np.maximum(terms - freedom[:, 0], 1e-3) / (freedom[:, 0] + 1e-9)
    # Bare ids keep their wide prior: an arm has nothing else to get it explored.
    narrowed = (terms > 0) & (vocabulary.field_kinds != Kind.BARE_ID)
    expected = expected.copy()
    expected[narrowed, 0] = np.minimum(expected[:, 0], DETECTABLE * sampling)[narrowed]
    revised: Floats = np.clip((squares + BELIEF * expected) / (freedom + BELIEF) / noise, 1e-30, 1e6)
    return revised

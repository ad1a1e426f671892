"""From observations to what each part of the model learns from."""

from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto import light
from hbalgo.auto.arrays import Integers, Mask
from hbalgo.auto.light import Pairs
from hbalgo.auto.matches import has_lists, with_matches
from hbalgo.auto.terms import (
    MATCH,
    NO_TERMS,
    PRODUCT,
    SLOT,
    ArmTerms,
    Terms,
    id_key,
    joined,
    key_of,
    made,
    named_terms,
    vector_terms,
)
from hbalgo.offer import ArmSet, Observation


class Observed(NamedTuple):
    """The terms of the chosen arm's features, matches and slot; of the context; and of some other arms."""

    arm: Terms
    context: Terms
    sample: Terms


def observed(observation: Observation, number: int) -> Observed:
    """The cost does not grow with the offer."""
    arms, features = observation.offer.arms, observation.offer.context
    context = named_terms("context", [features]) if features else NO_TERMS
    arm = sample = NO_TERMS
    if arms.named is not None or has_lists(features):
        arm = _described(arms, [observation.index], context)
    if observation.slot:
        # What a later slot costs or adds is not the arm's doing. Arms are compared as if shown first.
        key = key_of(f"choice:slot\0{observation.slot}")
        arm = joined([arm, made(np.zeros(1, np.int64), np.array([key]), SLOT, SLOT)])
    # The chosen arms alone would give a number the spread of the favourite's.
    turn, rest = divmod(number, c.SAMPLED_ARMS)
    if not (turn and rest) and (arms.named is not None or (features and arms.vectors is not None)):
        size, vectors = min(len(arms), c.SAMPLED_ARMS), arms.derived(ArmTerms).vectors
        places = arms.by_id[(np.arange(size) * len(arms) // size + turn + rest) % len(arms)]
        sample = _described(arms, places.tolist(), context)
        if features and vectors is not None:
            sample = joined([sample, vector_terms(vectors[places])])
    return Observed(arm, context, sample)


def _described(arms: ArmSet, places: list[int], context: Terms) -> Terms:
    own = NO_TERMS if arms.named is None else named_terms("arm", [arms.named[each] for each in places])
    return with_matches(own, np.array([id_key(arms.ids[each]) for each in places]), context)


def crosses(
    ids: Terms, own: Terms, context: Terms, dense: Mask, owners: Integers, numbers: Integers
) -> list[Pairs]:
    """The light terms with a context: what the arms' own regressions on its `dense` terms leave out."""
    rest, have_own = context.where(~dense), owners[ids.rows] > 0
    # A match is a cross already.
    features = own.where((own.kinds != MATCH) & (own.kinds != PRODUCT) & (own.kinds != SLOT))
    return [
        light.alone(rest, of_context=True),
        light.crossed(ids.where(have_own), rest, numbers),
        light.crossed(joined([features, ids.where(~have_own)]), context, numbers),
    ]

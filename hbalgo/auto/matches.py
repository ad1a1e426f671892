"""How well arms match the context: dot products of embeddings, and overlaps of tags.

Both are one sum: over the terms of an arm and of the context that share a token, the product of their values.
"""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, find, run_starts
from hbalgo.auto.terms import (
    CATEGORY,
    COORDINATE,
    DESCRIBED_ID,
    MATCH,
    PRODUCT,
    TAG,
    Terms,
    joined,
    made,
    mixed,
)
from hbalgo.offer import NamedFeatures


def with_matches(arms: Terms, id_keys: Integers, context: Terms) -> Terms:
    """Add a term for each field of an arm that meets a list of the context, and each pair of coordinates.

    The context's strings count as one list, and an arm's id as one of its strings.
    """
    tokens, found = set(context.tokens.tolist()) - {0}, [arms]
    has_id = bool(tokens) and TAG in context.kinds and not tokens.isdisjoint(id_keys.tolist())
    if not has_id and (not tokens or tokens.isdisjoint(arms.tokens.tolist())):
        return arms
    if has_id:
        ids = made(np.arange(len(id_keys)), id_keys, DESCRIBED_ID, DESCRIBED_ID)
        ids.labels[:, 3] = id_keys
        arms = joined([arms, ids])
    context = context.where(context.tokens.argsort()[np.count_nonzero(context.tokens == 0) :])
    lists = np.where(context.kinds == CATEGORY, 0, context.fields)
    distinct = sorted(set(lists.tolist()))
    if len(distinct) > c.MATCHED_LISTS:
        lists, distinct = lists % c.MATCHED_LISTS, list(range(c.MATCHED_LISTS))
    for each in distinct:
        own = context.where(lists == each)
        firsts = run_starts(own.tokens)
        partners = find(own.tokens[firsts], arms.tokens)
        met = arms.where(partners >= 0)
        if not len(met.rows):
            continue
        products = met.values * np.add.reduceat(own.values, firsts)[partners[partners >= 0]]
        fields = mixed(met.fields, each)
        # An arm's terms of one field stand together.
        first = run_starts(fields + met.rows)
        sums = np.add.reduceat(products, first)
        found.append(made(met.rows[first], fields[first], fields[first], MATCH, sums))
        if COORDINATE in own.kinds:
            pairs = made(met.rows, mixed(met.keys, each), fields + 1, PRODUCT, products)
            found.append(pairs.where(met.kinds == COORDINATE))
    return joined(found)


def has_lists(features: NamedFeatures) -> bool:
    return tuple in map(type, features.values())

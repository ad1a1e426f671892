"""Why a scorer believes what it does, in the payoff's unit and by the names that callers sent."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from hbalgo.auto.arrays import Integers, padded, sigmoid
from hbalgo.auto.encoder import IDS, MATCHES, SLOTS
from hbalgo.auto.model import Model
from hbalgo.auto.offers import score_ranks
from hbalgo.auto.scorer import Prediction, Scorer
from hbalgo.auto.terms import NUMBER, SLOT, key_of, label
from hbalgo.offer import Arm, Floats, Offer
from hbalgo.policy import Explanation

# What an arm has besides named features, as reasons and importances name it.
ID, VECTOR, SCORES = "id", "vector", "scores"
_REASONS = 10
# An arm is held against so many of the others, and so many features are left out one at a time.
_COMPARED = 32
# A feature of no use moves the estimates by up to about so many standard errors.
_CHANCE_ERRORS = 3


def explanation(scorer: Scorer, offer: Offer, arm: str) -> Explanation:
    """A feature's effect is how much of the arm's lead over the others goes if nothing has that feature."""
    ranks = offer.derived(score_ranks) if offer.scores else None
    means, variances = scorer.moments(scorer.predict(offer, ranks))
    estimates = dict(
        zip(offer.arms.ids, zip(means.tolist(), np.sqrt(variances).tolist(), strict=True), strict=True)
    )
    index, order = offer.arms.index[arm], offer.arms.by_id
    places = [index, *(each for each in order[:: -(-len(order) // _COMPARED)].tolist() if each != index)]
    everyone = list(offer.arms)
    arms = [everyone[each] for each in places]

    def lead(without: Iterable[str]) -> float:
        gone = set(without)
        context = {name: value for name, value in offer.context.items() if name not in gone}
        rest = Offer([_stripped(each, gone) for each in arms], context)
        means, _ = scorer.moments(
            scorer.predict(rest, None if ranks is None or SCORES in gone else ranks[places])
        )
        return float(means[0] - means.mean())

    named = (each.features for each in arms if isinstance(each.features, Mapping))
    names, whole = (
        sorted({ID, VECTOR, SCORES, *offer.context, *chain.from_iterable(named)}, key=str),
        lead(()),
    )
    while len(names) > _COMPARED:
        groups = [names[start::_COMPARED] for start in range(_COMPARED)]
        names = list(
            chain.from_iterable(sorted(groups, key=lambda group: -abs(whole - lead(group)))[:_REASONS])
        )
    effects = ((name, whole - lead([name])) for name in names)
    reasons = sorted(
        (each for each in effects if abs(each[1]) > 1e-9 * abs(whole)), key=lambda each: -abs(each[1])
    )
    return Explanation(estimates, reasons[:_REASONS])


def _stripped(arm: Arm, gone: set[str]) -> Arm:
    unknown = f"\0{arm.id}" if ID in gone else arm.id
    if isinstance(arm.features, Mapping):
        return Arm(unknown, {name: value for name, value in arm.features.items() if name not in gone})
    return Arm(unknown, None if VECTOR in gone else arm.features)


def importances(model: Model, names: Iterable[str]) -> list[tuple[str, float]]:
    """Each feature's share of the summed standard deviations by which the features move the estimates."""
    columns, kernel, chance, size = model.design.columns, model.design.kernel, model.chance, model.size
    own = columns.labels[:, 4]
    other, context = np.where(columns.groups == MATCHES, columns.labels[:, 3], 0), columns.of_context
    # Where both parts vary, each counts by the share that it adds to the mean.
    missed = float(sigmoid(-chance.level))
    relative = 1 / (size.level**2 + size.noise) if chance.varies and not size.link else 1
    sources: list[Integers] = []
    squares: list[Floats] = []
    by_chance = 0.0
    for part, weight in ((chance, missed**2), (size, relative)):
        if not part.varies:
            continue
        centre = padded(part.shared.centre, len(columns))
        spreads = np.where(columns.labels[:, 2] >= NUMBER, 1, np.abs(centre * (1 - centre))) * weight
        dense = padded(part.shared.effects, len(columns)) ** 2 * spreads * (columns.groups != IDS)
        if len(part.own.effects):
            by_arm = padded((part.own.effects**2).mean(axis=0), 1 + len(kernel) + len(context))
            straight = by_arm[1 + len(kernel) :] * spreads[context]
            # The kernel's part is shared out as the slopes' is.
            curved = by_arm[1 : 1 + len(kernel)].mean() * weight if len(kernel) else 0
            dense[context] += straight * (1 + curved / (straight.sum() + 1e-30))
        sparse = part.sparse.explained() * weight / max(part.shared.weight, 1)
        sources += [own, other, *part.sparse.fields[:, 3:].T]
        squares += [dense, dense, sparse / 2, sparse / 2]
        by_chance += _CHANCE_ERRORS**2 * weight * part.noise / max(part.shared.weight, 1)
    if not sources:
        return []
    keys, places = np.unique(np.concatenate(sources), return_inverse=True)
    beyond_chance = np.maximum(np.bincount(places, np.concatenate(squares)) - by_chance, 0)
    sizes = dict(zip(keys.tolist(), np.sqrt(beyond_chance).tolist(), strict=True))
    found = {name: sizes[key] for name in sorted({*names, VECTOR, SCORES}) if (key := key_of(name)) in sizes}
    total = sum(found.values()) or 1
    return sorted(((name, each / total) for name, each in found.items()), key=lambda each: -each[1])


def _usual_means(model: Model, scorer: Scorer, columns: Integers, step: float) -> Floats:
    """The mean of the usual arm in the first slot, with each of these columns in turn raised; -1 is none."""
    width, etas = len(scorer.columns), np.zeros((2, 2, len(columns)))
    for eta, part in zip(etas, (model.chance, model.size), strict=True):
        effects, centre = padded(part.shared.effects, width + 1), padded(part.shared.centre, width)
        eta[0] = (
            part.level + (centre * (scorer.columns.groups != SLOTS)) @ effects[:-1] + step * effects[columns]
        )
    tails = np.full(len(columns), scorer.tail)
    return scorer.moments(Prediction(etas[0], etas[1], tails, columns, columns >= 0))[0]


def slopes(model: Model, scorer: Scorer) -> Floats:
    """(d,) what a unit of each of the vector's coordinates adds to the usual arm's mean."""
    coordinates, step = np.arange(len(scorer.columns.vector_keys)), 0.01
    rises = _usual_means(model, scorer, coordinates, step) - _usual_means(model, scorer, coordinates, -step)
    by_unit: Floats = rises / (2 * step) * scorer.numbers.scaling(scorer.columns.vector_keys)[1]
    return by_unit


def slot_effects(model: Model, scorer: Scorer) -> list[tuple[int, float]]:
    """What the usual arm pays in each slot, as a multiple of what it pays in the first."""
    keys = [np.frombuffer(label("choice", "slot", SLOT, slot), np.int64)[0] for slot in range(128)]
    places = scorer.columns.find(np.array(keys))
    slots = [0, *(places >= 0).nonzero()[0].tolist()]
    means = _usual_means(model, scorer, places[slots], 1)
    if len(slots) == 1 or abs(means[0]) <= 1e-12 * np.abs(means).max():
        return []
    return list(zip(slots, (means / means[0]).tolist(), strict=True))

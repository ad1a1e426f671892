"""How the arms of an offer compare under the posterior, at a cost linear in their number."""

from typing import NamedTuple

import numpy as np

from hbalgo.auto.model import MAX_CROSSED_CONTEXT, Model
from hbalgo.auto.terms import ArmTerms, Kind, Term, coordinate_keys
from hbalgo.auto.vocabulary import Slots
from hbalgo.offer import Floats, Offer

# A light cross is worth exploring only if it comes back: its variance counts by n / (n + this).
_RECURRENCE = 3.0
# The share of a gap's variance that counts even if playing the leader teaches as much.
_LEAST_DOUBT = 0.1


class Comparison(NamedTuple):
    """(K,) how far each arm's mean is below the leader's, and the variance that exploring it would remove."""

    gaps: Floats
    variances: Floats
    doubts: Floats


class _Features(NamedTuple):
    """The K arms' values in F columns, and the (K,) means and variances from their light terms."""

    columns: Slots
    values: Floats
    means: Floats
    variances: Floats


def compare(model: Model, offer: Offer) -> Comparison:
    """The model must be ready."""
    fit, arms = model.fit, offer.arms.derived(ArmTerms)
    slots = model.vocabulary.find(arms.id_keys)
    ids = _fitted_columns(model, slots)
    covariance = fit.covariance
    means, apart = fit.effects[ids], None
    if not ids.all():
        light_means, apart = _light(model, slots)
        means += light_means
        apart += ((ids == 0) & (apart == 0)) * (fit.ratios[arms.id_kinds] @ fit.noise)
    for arm, effect in zip(fit.incident_arms.tolist(), fit.incident_effects.tolist(), strict=True):
        if slot := model.vocabulary.slots.get(arm):
            means[slots == slot] += effect

    columns: Slots | slice = slice(1, 1 + model.dimension)
    values, context = arms.vectors, model.context_terms(offer.context) if offer.context else []
    if context or offer.arms.named is not None:
        columns, values, light_means, light_variances = _features(model, arms, context[:MAX_CROSSED_CONTEXT])
        means += light_means
        apart = light_variances if apart is None else apart + light_variances
    if values is not None:
        # Differences from one arm, so that a large offset in a feature cancels exactly.
        means += (values - values[0]) @ fit.effects[columns]

    leader = _leader(means, offer)
    from_centre = -fit.centre
    from_centre[ids[leader]] += 1
    if values is not None:
        from_centre[columns] += values[leader]
    if context:
        keys, _, factors = zip(*context, strict=True)
        from_centre[_fitted_columns(model, model.vocabulary.find(keys))] += factors
    with_id, with_leader = covariance[ids[leader]], covariance @ from_centre

    # Of each gap, its variance and its covariance with the leader's own mean.
    variances = covariance.diagonal()[ids] - 2 * with_id[ids] + with_id[ids[leader]]
    shared = with_leader[ids] - with_leader[ids[leader]]
    if values is not None:
        steps, block = values - values[leader], covariance[columns]
        variances += np.vecdot(steps, steps @ block[:, columns] + 2 * (block.T[ids] - with_id[columns]))
        shared += steps @ with_leader[columns]
    if apart is not None:
        variances += apart + apart[leader]
        shared -= apart[leader]
    # Playing the leader teaches too, so an arm is explored only as far as it is the less well known.
    excess = variances + 2 * np.minimum(shared, 0)
    return Comparison(means[leader] - means, np.maximum(excess, _LEAST_DOUBT * variances), variances)


def _leader(means: Floats, offer: Offer) -> int:
    """Ties go by id, so that the caller's order changes nothing."""
    order = offer.arms.by_id
    return int(order[means[order].argmax()])


def _fitted_columns(model: Model, slots: Slots) -> Slots:
    columns = model.vocabulary.columns[slots]
    if len(model.vocabulary.column_fields) > len(model.fit.effects):
        columns[columns >= len(model.fit.effects)] = 0
    return columns


def _light(model: Model, slots: Slots) -> tuple[Floats, Floats]:
    means, variances = np.zeros(slots.shape), np.zeros(slots.shape)
    light = model.vocabulary.sizes[slots] > 0
    if light.any():
        parts, ratios = model.vocabulary.light_posterior(slots[light], model.fit.ratios)
        means[light], variances[light] = parts.sum(axis=1), ratios @ model.fit.noise
    return means, variances


def _features(model: Model, arms: ArmTerms, context: list[Term]) -> _Features:
    """Looks up each distinct arm term once: alone, and crossed with each term of the context."""
    vocabulary, named, count = model.vocabulary, arms.named, len(arms.id_keys)
    dimension = 0 if arms.vectors is None else model.dimension
    # Arm terms in the order ids, named features, coordinates; a key of 0 leaves them uncrossed.
    keys = np.array([*arms.id_keys, *named.keys, *(coordinate_keys(dimension))])
    other_keys = np.array([0, *(term.key for term in context)])
    factors = np.array([1.0, *(term.value for term in context)])
    slots = vocabulary.find((keys[:, None] ^ other_keys).ravel().tolist()).reshape(len(keys), -1)
    slots[:count, 0] = 0
    columns = _fitted_columns(model, slots)
    first_coordinate = len(keys) - dimension
    columns[first_coordinate:, 0] = np.arange(1, 1 + dimension)

    terms, others = np.nonzero(columns)
    wanted, places = np.unique(terms, return_inverse=True)
    values = _values(arms, wanted, count, len(keys))[:, places] * factors[others]

    means, variances = _light(model, slots)
    counts = vocabulary.counts[slots[:, 1:]]
    variances[:, 1:] *= counts / (counts + _RECURRENCE)
    means, variances = means @ factors, variances @ factors**2
    arm_means, arm_variances = means[:count], variances[:count]
    if named.keys:
        entries = count + named.places
        unknown = (slots[entries, 0] == 0) * (model.fit.ratios[Kind.ARM_FEATURE] @ model.fit.noise)
        # A term that every arm has cannot tell them apart, however little is known of it.
        telling = 1 - np.bincount(named.places)[named.places] / count
        spread = (variances[entries] * named.values**2 + unknown) * telling
        arm_means += np.bincount(named.arms, means[entries] * named.values, count)
        arm_variances += np.bincount(named.arms, spread, count)
    if arms.vectors is not None:
        centred = arms.vectors - arms.vectors.mean(axis=0)
        arm_means += centred @ means[first_coordinate:]
        arm_variances += centred**2 @ variances[first_coordinate:]
    return _Features(columns[terms, others], values, arm_means, arm_variances)


def _values(arms: ArmTerms, wanted: Slots, count: int, terms: int) -> Floats:
    """(K, W) each arm's value of the wanted terms."""
    named = arms.named
    # The last column takes the terms that are not wanted.
    places = np.full(terms, len(wanted))
    places[wanted] = np.arange(len(wanted))
    values = np.zeros((count, len(wanted) + 1))
    values[np.arange(count), places[:count]] = 1
    values[named.arms, places[count + named.places]] = named.values
    if arms.vectors is not None:
        values[:, places[count + len(named.keys) :]] = arms.vectors
    return values

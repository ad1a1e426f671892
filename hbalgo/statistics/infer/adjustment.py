"""Means that agree with the gaps, for arms that were chosen at unlike times or in unlike offers."""

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.infer.gaps import ratio
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.standings import Standings
from hbalgo.statistics.infer.values import Value, Values

# In standard errors.
_CLEAR = 2.5


def means_belie_gaps(log: Log, values: Values, standings: Standings) -> bool:
    """Whether some arm's mean is clearly not as far from the leader's as its gap says."""
    race, leader = standings.race, standings.leader
    if race is None or leader is None or (best := values.of_arms[leader].mean) is None:
        return False
    for group, (arm, value) in enumerate(values.of_arms.items(), 1):
        if value.mean is None or not race.gaps.sizes[:, group].all():
            continue
        if interval := standings.gaps[arm].interval:
            if not interval[0] <= log.problem.sign * (best - value.mean) <= interval[1]:
                return True
        elif (
            log.varying and abs(best - value.mean - race.gaps.values[group]) > 4 * race.gaps.errors[group] > 0
        ):
            return True
    return False


def adjusted_values(log: Log, values: Values, standings: Standings) -> dict[str, Value]:
    """What each arm would have paid over the time of the gaps: what the leader would have, less its gap.

    Any payoff plus its arm's gap tells what the leader would have paid at that time. An arm that was never
    compared with the leader gets no mean.
    """
    if (race := standings.race) is None:
        return values.of_arms
    gaps, table = race.gaps, log.pairs.table[race.since :]
    compared = (gaps.sizes.min(axis=0) > 0) | (np.arange(len(gaps.values)) == gaps.group)
    # Weights add up to the size of the offer, so they would favour the larger offers.
    power = int(log.weighted and not log.varying)
    weights, means, _ = table[:, compared, power].transpose(2, 0, 1)
    levels = ratio((weights * (means + gaps.values[compared])).sum(axis=1), weights.sum(axis=1))
    # Most stretches lack the rare choices that have large weights, so those that have one count for more.
    sizes = weights.sum(axis=1) if power else table[:, :, 0, 0].sum(axis=1) * weights.any(axis=1)
    # Otherwise the leader's own payoffs may be those of its audience.
    if not (log.varying or log.weighted):
        levels += _misses(levels, table[:, gaps.group, 0], sizes)
    level = float(np.average(levels, weights=sizes))
    adjusted = dict(values.of_arms)
    for group, (arm, value) in enumerate(values.of_arms.items(), 1):
        if value.mean is None or value.robust_mean is None:
            continue
        adjusted[arm] = Value(withheld="adjusted")
        if compared[group]:
            mean = level - float(gaps.values[group])
            adjusted[arm] = Value(mean, mean + (value.robust_mean - value.mean), withheld="adjusted")
    return adjusted


def _misses(levels: Floats, own: Floats, sizes: Floats) -> Floats:
    """How far the leader's `own` payoffs lie from the levels, if clearly so.

    That happens when it was another arm that changed, and not the baseline, so that today's gaps did not
    hold before. One jackpot is never clear.
    """
    (seen,) = own[:, 0].nonzero()
    misses = own[seen, 1] - levels[seen]
    terms = misses * sizes[seen]
    if abs(terms.sum()) <= _CLEAR * np.linalg.norm(terms):
        return np.zeros(len(levels))
    return np.asarray(np.interp(np.arange(len(levels)), seen, misses))

"""From what the arms' returns have taught to the objective of one allocation."""

from collections.abc import Sequence

import numpy as np

from hbalgo.allocation import twins
from hbalgo.allocation.mandate import PortfolioSettings
from hbalgo.allocation.optimiser import Objective
from hbalgo.allocation.recent import KEPT_PERIODS
from hbalgo.allocation.returns import Estimates, ReturnsModel
from hbalgo.allocation.shrinkage import believed_gaps
from hbalgo.allocation.track import FEWEST_PERIODS
from hbalgo.offer import Floats

# Until the returns say otherwise, equal weights are taken to be best for this risk aversion.
_MARKET_RISK_AVERSION = 2.0
# The pull towards equal weights, in standard errors of an arm's mean. It is greater for a new arm.
_PULL, _EARLY_PERIODS = 1.5, 200
# An arm's weight moves by about this much for each standard deviation that it gains on the others.
_PACE = 0.012
# Of twins' error against the other arms. It splits their weight equally when they do not differ at all.
_LEAST_TWIN_ERROR = 1e-3
# In standard deviations. Dividing by it makes `risk_aversion` mean the same for both kinds of risk.
_NORMAL_CVAR = 2.0627
# How much of the covariances comes from recent falls, and their clip in standard deviations.
_FALLS_SHARE, _FALL_CLIP = 0.6, 4.0
# The median size of a standard normal value.
_NORMAL_MEDIAN = 0.6745
# In the typical arm's standard deviations. It only keeps an absurd return from taking the solver's digits.
_GREATEST_LOSS = 200


def objective_of(model: ReturnsModel, arms: Sequence[str], settings: PortfolioSettings) -> Objective:
    """Mean − γ/2 · risk, less a pull towards equal weights that fades as the means become known."""
    aversion, estimates, recent = settings.risk_aversion, model.estimates(arms), model.recent.of(arms)
    if len(recent) < FEWEST_PERIODS:
        return _mean_variance(estimates, estimates.covariance, aversion, [])
    usual = twins.without_extremes(recent)
    families = twins.families(usual, estimates.errors * np.sqrt(estimates.periods + 1))
    covariance = estimates.covariance.copy()
    for family in families:
        guarded = estimates.guarded[family.places]
        covariance[np.ix_(family.places, family.places)] += guarded.mean() - np.diag(guarded)
    losses, unseen = _losses(model, estimates, recent)
    falling = _in_falls(losses, np.sqrt(estimates.covariance.diagonal())) + np.diag(unseen)
    covariance += _FALLS_SHARE * len(recent) / KEPT_PERIODS * (falling - covariance)

    gains, curvature, _ = _mean_variance(estimates, covariance, aversion, families)
    if settings.risk == "variance":
        return Objective(gains, curvature)
    # A short history has too few bad periods to judge many arms by, so variance stands in for the rest.
    for_cvar = aversion * len(recent) / (len(recent) + FEWEST_PERIODS + len(arms))
    curvature += for_cvar * (np.diag(unseen) - covariance)
    return Objective(gains, curvature, losses * np.sqrt(for_cvar) / _NORMAL_CVAR)


def _mean_variance(
    estimates: Estimates, covariance: Floats, aversion: float, families: Sequence[twins.Family]
) -> Objective:
    implied = min(aversion, _MARKET_RISK_AVERSION) * covariance.mean(axis=1)
    implied -= implied.mean()
    means, pulls = _believed(estimates.gaps - implied, estimates.errors, estimates.periods + 1, aversion)
    means, pull = means + implied, np.diag(pulls)
    # A family is one arm to the others. Within it, only the errors of the twins' differences count.
    for places, periods, gaps, errors in families:
        size, errors = len(places), np.maximum(errors, _LEAST_TWIN_ERROR * estimates.errors[places])
        leads, own_pulls = _believed(gaps, errors, np.full(size, periods), aversion)
        centring = np.eye(size) - 1 / size
        means[places] = means[places].mean() + centring @ leads
        pull[np.ix_(places, places)] = pulls[places].mean() / size + centring * own_pulls @ centring
    return Objective(means + pull.mean(axis=1), aversion * covariance + pull)


def _believed(gaps: Floats, errors: Floats, counts: Floats, aversion: float) -> tuple[Floats, Floats]:
    """As much of each measured gap as is acted on, and the arm's pull towards an equal share."""
    pulls = _PULL * errors * np.sqrt(1 + _EARLY_PERIODS / counts)
    # One period moves a gap by its surprise over the count, and a weight by that over the stiffness.
    stiffness = pulls + aversion * errors**2 * counts
    trust = np.minimum(_PACE * stiffness * np.sqrt(counts) / errors, 1)
    return trust * believed_gaps(gaps, errors), pulls


def _losses(model: ReturnsModel, estimates: Estimates, recent: Floats) -> tuple[Floats, Floats]:
    """Each recent period's losses from the baseline, and the variance of each arm that they leave out.

    An unknown return is the arm's part in the period's common move.
    """
    known, variances = ~np.isnan(recent), estimates.covariance.diagonal()
    limit = _GREATEST_LOSS * np.sqrt(np.median(variances))
    losses = np.clip(model.baseline - np.nan_to_num(recent), -limit, limit) * known
    moves = losses.sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    own_variances = np.maximum(variances - model.move_variance * estimates.betas**2, 0)
    return np.where(known, losses, np.outer(moves, estimates.betas)), own_variances * (1 - known.mean(axis=0))


def _in_falls(losses: Floats, deviations: Floats) -> Floats:
    """The covariances in the worse half of the periods. Arms that fall together may not rise together."""
    scores = (losses - np.median(losses, axis=0)) / deviations
    # A return is clipped unless the other arms show that the period was wild.
    limits = _FALL_CLIP * np.maximum(np.median(np.abs(scores), axis=1, keepdims=True) / _NORMAL_MEDIAN, 1)
    clipped = np.clip(scores, -limits, limits) * deviations
    falls = clipped[np.argsort(clipped.mean(axis=1), kind="stable")[len(losses) // 2 :]]
    return falls.T @ falls / len(falls)

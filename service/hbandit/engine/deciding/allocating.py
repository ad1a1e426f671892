"""From a request to allocate to a draft. A policy that fails does not fail the request."""

from copy import copy

import numpy as np

from hbalgo import decision_rng
from hbalgo.allocation import Period, Portfolio
from hbalgo.allocation.period import checked_holdings
from hbandit.contract.allocations import Allocate
from hbandit.engine.deciding.drafts import Draft, new_row, selection, short_digest
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.periods import NO_ARM, costs_of, pack_allocation
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.offers.arms import Offered
from hbandit.ids import new_id

_CHOICES = ((NO_ARM, 1.0),)


def fingerprint_of(sent_arms_digest: bytes, request: Allocate) -> int:
    """Tells a retry from another request under the same decision id. Part of the stored format."""
    frozen = canonical(sorted(set(request.frozen))) if request.frozen else b""
    return short_digest(sent_arms_digest + canonical(request.holdings or {}) + frozen)


def is_heavy(request: Allocate, arms: Offered) -> bool:
    """The solver takes milliseconds at the least."""
    return True


def draft_of(
    model: LiveModel,
    experiment: Experiment,
    request: Allocate,
    fingerprint: int,
    arms: Offered,
    unseeded: np.random.Generator,
) -> Draft:
    """Raises `InvalidInput` for arms or holdings that will not do."""
    decision_id = request.decision_id or new_id()
    holdings, frozen = checked_holdings(request.holdings or {}), request.frozen or ()
    rng = unseeded if experiment.seed is None else decision_rng(experiment.seed, decision_id)
    policy: Portfolio = model.learner
    # A new mandate holds at once, also while the policy is being rebuilt.
    if model.model.name.policy != experiment.policy_key:
        policy = copy(policy)
        policy.settings = experiment.blank_policy.settings
    try:
        weights = policy.allocate(arms.arms, holdings, rng, frozen)
        # Raises for weights that are no allocation.
        Period(weights, payoff=0.0)
    except Exception:
        weights = policy.evenest(arms.arms, holdings, frozen)
        model.failed_to_choose()
    row = new_row(experiment, decision_id, fingerprint, _CHOICES) | {
        "allocation": pack_allocation(weights, holdings, frozen, costs_of(experiment.policy))
    }
    return Draft(
        (experiment.id, decision_id),
        experiment,
        row,
        arms,
        selection(decision_id, _CHOICES, weights, None, None),
    )

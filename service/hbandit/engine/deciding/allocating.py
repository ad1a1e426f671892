"""From a request to allocate to a draft. A policy that fails does not fail the request."""

from copy import copy

import numpy as np

from hbalgo import decision_rng
from hbalgo.allocation import Period, Portfolio
from hbalgo.allocation.period import equal_weights
from hbandit.contract.allocations import Allocate
from hbandit.engine.deciding.drafts import Draft, new_row, selection, short_digest
from hbandit.engine.experiments.arms import PreparedArms, canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.periods import NO_ARM, pack_allocation
from hbandit.engine.learning.live import LiveModel
from hbandit.ids import new_id

# The time that it takes grows with the cube of the arms.
_FEW_ARMS = 30
_CHOICES = ((NO_ARM, 1.0),)


def fingerprint_of(sent_arms_digest: bytes, request: Allocate) -> int:
    """Tells a retry from another request under the same decision id. Part of the stored format."""
    return short_digest(sent_arms_digest + canonical(request.holdings or {}))


def is_heavy(request: Allocate, arms: PreparedArms) -> bool:
    return len(arms.arms) > _FEW_ARMS


def draft_of(
    model: LiveModel,
    experiment: Experiment,
    request: Allocate,
    fingerprint: int,
    arms: PreparedArms,
    unseeded: np.random.Generator,
) -> Draft:
    """Raises `InvalidInput` for arms or holdings that will not do."""
    decision_id, holdings = request.decision_id or new_id(), request.holdings or {}
    rng = unseeded if experiment.seed is None else decision_rng(experiment.seed, decision_id)
    policy: Portfolio = model.learner
    # A new cap holds at once, also while the policy is being rebuilt.
    if model.model.name.policy != experiment.policy_key:
        policy = copy(policy)
        policy.settings = experiment.blank_policy.settings
    try:
        weights = policy.allocate(arms.arms, holdings, rng)
        # Raises for weights that are no allocation.
        Period(weights, payoff=0.0)
    except Exception:
        policy.check_allocation(arms.arms, holdings)
        model.failed_to_choose()
        weights = equal_weights(list(arms.arms.ids))
    row = new_row(experiment, decision_id, fingerprint, _CHOICES) | {
        "allocation": pack_allocation(weights, holdings)
    }
    return Draft(
        (experiment.id, decision_id),
        experiment,
        row,
        arms,
        selection(decision_id, _CHOICES, weights, None, None),
    )

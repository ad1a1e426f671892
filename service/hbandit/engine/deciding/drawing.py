"""From a select to a draft. A policy that fails does not fail the request."""

import numpy as np
import orjson

from hbalgo import Choice, InvalidInput, Offer, create_policy, decision_rng
from hbalgo.offer import Floats
from hbalgo.policy import choose_and_explain
from hbandit.contract.decisions import Select
from hbandit.contract.ofrep import FlagSelect
from hbandit.engine.deciding.drafts import Draft, new_row, selection, short_digest
from hbandit.engine.deciding.groups import control_arms, is_in_control
from hbandit.engine.experiments.arms import HEAVY_BYTES, PreparedArms, canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.ids import new_id

# Up to about this many fields, a context adds little to the cost of scoring an arm.
_CHEAP_FIELDS = 4


def fingerprint_of(sent_arms_digest: bytes, request: Select) -> int:
    """Tells a retry from another request under the same decision id. Part of the stored format."""
    packed = b"%b%d%b" % (
        sent_arms_digest,
        request.count,
        canonical(request.context) if request.context else b"",
    )
    if request.unit is not None or request.control_arm is not None:
        packed += canonical([request.unit, request.control_arm])
    return short_digest(packed)


def is_heavy(request: Select, arms: PreparedArms) -> bool:
    return arms.json_bytes * request.count * (1 + len(request.context or ()) // _CHEAP_FIELDS) > HEAVY_BYTES


def draft_of(
    model: LiveModel,
    experiment: Experiment,
    request: Select,
    fingerprint: int,
    arms: PreparedArms,
    unseeded: np.random.Generator,
) -> Draft:
    """Raises `InvalidInput` or `Invalid` for a request that will not do, whichever group it falls in."""
    decision_id = request.decision_id or new_id()
    offer, usual = Offer(arms.arms, request.context), control_arms(experiment, request, len(arms.arms))
    if in_control := is_in_control(experiment, request.unit, decision_id):
        experiment.blank_policy.check_offer(offer)
        pairs = [(arm, 1.0) for arm in usual]
        explained = dict.fromkeys(arms.arms.ids, 0.0) | {usual[0]: 1.0} if request.explain else None
    else:
        rng = unseeded if experiment.seed is None else decision_rng(experiment.seed, decision_id)
        choices, first = _draw(model, offer, request.count, rng)
        pairs = [(choice.arm, choice.probability) for choice in choices]
        explained = dict(zip(arms.arms.ids, first.tolist(), strict=True)) if request.explain else None
    share = None if experiment.control is None else experiment.control.share
    row = new_row(experiment, decision_id, fingerprint, pairs) | {
        "active": not request.defer,
        "context": canonical(request.context).decode() if request.context else None,
        "probabilities": explained and orjson.dumps(explained).decode(),
        "unit": request.unit,
        "control": in_control or None,
        "control_share": share,
    }
    answer = selection(decision_id, pairs, explained, in_control, share)
    return Draft(
        (experiment.id, decision_id),
        experiment,
        row,
        arms,
        answer,
        usual,
        _sticky_seconds(experiment, request),
    )


def _sticky_seconds(experiment: Experiment, request: Select) -> float:
    if not isinstance(request, FlagSelect) or experiment.sticky_seconds:
        return experiment.sticky_seconds
    says_zero = "sticky_seconds" in experiment.changed or experiment.definition.get("says_sticky")
    return 0 if says_zero else experiment.feedback.window_seconds


def _draw(
    model: LiveModel, offer: Offer, count: int, rng: np.random.Generator
) -> tuple[list[Choice], Floats]:
    """The choices, and the first one's distribution."""
    if model.model.name.policy != model.experiment.policy_key:
        # The policy that is being rebuilt will have to learn from this offer too.
        model.experiment.blank_policy.check_offer(offer)
    try:
        choices, first = choose_and_explain(model.learner, offer, count, rng)
        if not all(choice.probability > 0 for choice in choices):
            raise ArithmeticError("a probability is not a positive number")
    except InvalidInput:
        raise
    except Exception:
        model.failed_to_choose()
        return choose_and_explain(create_policy("uniform"), offer, count, rng)
    return choices, first

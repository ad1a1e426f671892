"""From a select to a draft. A policy that fails does not fail the request."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hbalgo import InvalidInput, Offer, Policy, create_policy, decision_rng
from hbalgo.groups import control_arms, is_in_control
from hbalgo.offer import ArmSet
from hbalgo.reasoning import reasoning_of
from hbalgo.rules import Governor, Ruling, decide
from hbalgo.rules.drawing import check_pins
from hbandit.contract.decisions import Select
from hbandit.contract.ofrep import FlagSelect
from hbandit.engine.deciding.drafts import Draft, Ruled, new_row, pack_explanation, selection, short_digest
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import HEAVY_SET_BYTES, Offered
from hbandit.ids import new_id

# Up to about this many fields, a context adds little to the cost of scoring an arm.
_CHEAP_FIELDS = 4
_MANY_DRAWS = 10_000
# What scoring any offer costs, as bytes of arms.
_OFFER_BYTES = 1000
_UNRULED = Ruled(None, {})


class Ready(NamedTuple):
    """A published policy, and the very offer that it has been readied for."""

    policy: Policy[Any]
    offer: Offer | None


def fingerprint_of(sent_arms_digest: bytes, request: Select) -> int:
    """Tells a retry from another request under the same decision id. Part of the stored format."""
    packed = b"%b%d%b" % (
        sent_arms_digest,
        request.count,
        canonical(request.context) if request.context else b"",
    )
    if request.unit is not None or request.control_arm is not None:
        packed += canonical([request.unit, request.control_arm])
    if request.scores:
        packed += canonical({"": request.scores})
    if request.pins:
        packed += canonical({"pins": request.pins})
    return short_digest(packed)


def is_heavy(request: Select, arms: Offered) -> bool:
    return _scored_bytes(request, arms) > HEAVY_SET_BYTES or len(arms.ids) * request.count > _MANY_DRAWS


def _scored_bytes(request: Select, arms: Offered) -> int:
    return arms.json_bytes * (1 + len(request.context or ()) // _CHEAP_FIELDS)


def offer_of(request: Select, arms: Offered, excluded: Iterable[str] = ()) -> Offer:
    return Offer(arms.arms, request.context, request.scores, particulars.by_slot(request.pins), excluded)


def check_outline(experiment: Experiment, request: Select, arms: ArmSet) -> None:
    """Raises `InvalidInput` for what is wrong whatever the arms' features are."""
    experiment.problem.check_vectors(arms)
    check_pins(Offer(arms, request.context, request.scores, particulars.by_slot(request.pins)), request.count)


def readied(
    published: Policy[Any], governor: Governor | None, asked: Sequence[tuple[Any, Offered]]
) -> Iterator[Ready]:
    """For each select in turn. Their offers are scored together, a millisecond or two's worth at a time."""
    offers: list[Offer | None] = []
    size = 0
    for count, (request, arms) in enumerate(asked, start=1):
        offers.append(None)
        # What fails here fails again when its own select is drawn, which answers for it.
        with suppress(InvalidInput):
            offers[-1] = offer_of(request, arms)
        size += _OFFER_BYTES + _scored_bytes(request, arms)
        if size > HEAVY_SET_BYTES // 2 or count == len(asked):
            policy = published
            if len(offers) > 1:
                with suppress(Exception):
                    policy = published.ready_for(each for each in offers if each)
                    if governor is not None:
                        governor.guidance.look_ahead([each for each in offers if each])
            yield from (Ready(policy, offer) for offer in offers)
            offers, size = [], 0


def draft_of(
    model: LiveModel,
    experiment: Experiment,
    request: Select,
    fingerprint: int,
    arms: Offered,
    unseeded: np.random.Generator,
    ready: Ready | None = None,
    ruled: Ruled = _UNRULED,
) -> Draft:
    """Raises `InvalidInput` or `Invalid` for a request that will not do, whichever group it falls in.

    Without a policy that is `ready`, call it only through the model's pacer.
    """
    decision_id = request.decision_id or new_id()
    policy, offer = ready or (model.learner, None)
    if offer is None or ruled.used_up:
        offer = offer_of(request, arms, chain.from_iterable(ruled.used_up.values()))
    if offer.pins:
        check_pins(offer, request.count)
    control = experiment.control
    share = None if control is None else control.share
    usual = control_arms(request.control_arm or control.arm, offer, request.count) if control else []
    reasoning: Any = {}
    broke: list[int] = []
    ruling = None
    # Not the policy that serves: one that is being rebuilt will have to learn from this offer too.
    experiment.blank_policy.check_offer(offer)
    if in_control := is_in_control(experiment.name, share, request.unit, decision_id):
        pairs = [(arm, 1.0) for arm in usual]
        explained = dict.fromkeys(arms.arms.ids, 0.0) | {usual[0]: 1.0} if request.explain else None
    else:
        rng = unseeded if experiment.seed is None else decision_rng(experiment.seed, decision_id)
        ruling, reasoning = _draw(model, policy, offer, request, rng, ruled.governor)
        pairs = [(choice.arm, choice.probability) for choice in ruling.choices]
        if ruling.broke or ruled.used_up:
            repeated = (index for index, own in ruled.used_up.items() if not own.isdisjoint(dict(pairs)))
            broke = sorted([*ruling.broke, *repeated])
        explained = dict(zip(arms.arms.ids, ruling.first.tolist(), strict=True)) if request.explain else None
    row = new_row(experiment, decision_id, fingerprint, pairs) | {
        "active": not request.defer,
        "context": particulars.pack(offer, broke, ruling.survival if ruling else ()),
        "probabilities": pack_explanation(explained, reasoning),
        "unit": request.unit,
        "control": in_control or None,
        "control_share": share,
    }
    answer = selection(decision_id, pairs, explained, in_control, share) | reasoning
    if broke:
        answer["broke"] = broke
    return Draft(
        (experiment.id, decision_id),
        experiment,
        row,
        arms,
        answer,
        usual,
        _sticky_seconds(experiment, request),
        Ruled(*ruled[:2], offer.pins, ruling) if ruling and (ruled.governor or offer.pins) else None,
    )


def _sticky_seconds(experiment: Experiment, request: Select) -> float:
    if not isinstance(request, FlagSelect) or experiment.sticky_seconds:
        return experiment.sticky_seconds
    says_zero = "sticky_seconds" in experiment.changed or experiment.definition.get("says_sticky")
    return 0 if says_zero else experiment.feedback.window_seconds


def _draw(
    model: LiveModel,
    policy: Policy[Any],
    offer: Offer,
    request: Select,
    rng: np.random.Generator,
    governor: Governor | None,
) -> tuple[Ruling, dict[str, Any]]:
    """With the policy's reasons for the first choice, if they are asked for."""
    try:
        ruling = decide(policy, offer, request.count, rng, governor)
        if not all(choice.probability > 0 for choice in ruling.choices):
            raise ArithmeticError("a probability is not a positive number")
        return ruling, reasoning_of(policy, offer, ruling.choices[0].arm) if request.explain else {}
    except InvalidInput:
        raise
    except Exception:
        model.failed_to_choose()
        return decide(create_policy("uniform"), offer, request.count, rng, governor), {}

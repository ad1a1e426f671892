"""From a decision that was made elsewhere to its row, if it can have been made so."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from hbalgo import Offer
from hbalgo.groups import is_in_control
from hbalgo.rules.drawing import check_pins
from hbandit.contract.local import MadeDecision
from hbandit.engine.deciding.drafts import new_row
from hbandit.engine.deciding.drawing import fingerprint_of
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.local.publishing import ScorerName
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import Offered, as_sent
from hbandit.engine.offers.inheriting import OwnArms, inheriting
from hbandit.refusals import Invalid


class Arrival(NamedTuple):
    """Its row lacks what only the commit knows: `arm_set`, `closes_at` and `turn`."""

    row: dict[str, Any]
    arms: Offered


def arrival_of(experiment: Experiment, seen: Mapping[str, bytes], made: MadeDecision) -> Arrival:
    """`seen` is the JSON of the arms to inherit from, by id. Raises `Invalid` or `InvalidInput`."""
    scorer = ScorerName.read(made.scorer, experiment)
    sent = None if made.arms is None else as_sent(made.arms)
    if not (named := sent or made.scores or made.default_arms):
        raise Invalid("arms: is required, unless `scores` or `default_arms` names the offer")
    arms = inheriting(named, seen, OwnArms(), merges=True)
    offer = Offer(arms.arms, made.context, made.scores, particulars.by_slot(made.pins))
    check_pins(offer, made.count)
    experiment.blank_policy.check_offer(offer)
    if made.stale and scorer.share is None:
        raise Invalid("stale: is for a scorer that has a control")
    share = 1.0 if made.stale else scorer.share
    in_control = is_in_control(experiment.name, share, made.unit, made.decision_id)
    if made.group != (group := None if share is None else "control" if in_control else "policy"):
        raise Invalid(f"group: must be {repr(group) if group else 'left out'}, by its scorer and unit")
    pairs = [(choice["arm"], choice["probability"]) for choice in made.choices]
    slots = min(made.count, len(offer.arms))
    if not len(dict(pairs)) == len(pairs) == slots:
        raise Invalid(f"choices: must have a different arm for each of the {slots} slots")
    for slot, (arm, probability) in enumerate(pairs):
        # The control's arm need not be on offer.
        if not (in_control or arm in offer.arms.index):
            raise Invalid(f"choices[{slot}].arm: {arm!r} is not among the offered arms")
        if not in_control and offer.pins.get(slot, arm) != arm:
            raise Invalid(f"choices[{slot}].arm: must be {offer.pins[slot]!r}, which is pinned there")
        later_pins = sum(each > slot for each in offer.pins)
        left = 1 if in_control or slot in offer.pins else len(offer.arms) - slot - later_pins
        if (left == 1 or scorer.is_even) and not math.isclose(probability, 1 / left):
            raise Invalid(f"choices[{slot}].probability: must be {1 / left:.10g}, as its scorer draws")
    if len(made.survival) not in (0, slots):
        raise Invalid(f"survival: must have a number for each of the {slots} slots")
    fingerprint = fingerprint_of(sent.digest if sent else b"", made)
    row = new_row(experiment, made.decision_id, fingerprint, pairs) | {
        "active": not made.defer,
        "context": particulars.pack(offer, made.broke, made.survival),
        "unit": made.unit,
        "control": in_control or None,
        "control_share": share,
        "decided_at": made.decided_at.timestamp(),
        "scorer": made.scorer,
    }
    return Arrival(row, arms)

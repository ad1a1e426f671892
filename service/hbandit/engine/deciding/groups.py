"""Who is in the control's group, and what they get."""

import hashlib
import heapq

from hbalgo import Offer
from hbandit.contract.decisions import Select
from hbandit.engine.experiments.experiment import Experiment


def control_arms(experiment: Experiment, request: Select, offer: Offer) -> list[str]:
    """One for each slot; none if there is no control. It refuses nothing, so switching off fails no select.

    The slots that no arm is named for get the caller's own ranking: by score, or else in the offer's order.
    """
    if experiment.control is None:
        return []
    named = experiment.control.arm if request.control_arm is None else request.control_arm
    arms = dict.fromkeys([named] if isinstance(named, str) else named or ())
    slots = min(request.count, len(offer.arms))
    if len(arms) < slots:
        scored = heapq.nlargest(slots, offer.scores, key=offer.scores.__getitem__)
        arms |= dict.fromkeys([*scored, *offer.arms.ids[:slots]])
    return list(arms)[:slots]


def is_in_control(experiment: Experiment, unit: str | None, decision_id: str) -> bool:
    """Each unit has a fixed place from 0 to 1, so a lower share moves units one way only.

    Part of the stored format: another hash would move units between the groups at an upgrade.
    """
    if experiment.control is None:
        return False
    subject = f"decision {decision_id}" if unit is None else f"unit {unit}"
    digest = hashlib.blake2b(f"{experiment.name} {subject}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48 < experiment.control.share

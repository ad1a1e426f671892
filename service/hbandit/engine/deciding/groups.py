"""Who is in the control's group, and what they get."""

import hashlib

from hbandit.contract.decisions import Select
from hbandit.engine.experiments.experiment import Experiment
from hbandit.refusals import Invalid


def control_arms(experiment: Experiment, request: Select, offered: int) -> list[str]:
    """One for each slot; none if there is no control. A request is refused alike in both groups."""
    if experiment.control is None:
        return []
    named = experiment.control.arm if request.control_arm is None else request.control_arm
    if named is None:
        raise Invalid("control_arm: is required, since the experiment's control has no `arm`")
    arms = [named] if isinstance(named, str) else named
    if request.control_arm is None:
        arms = arms[: request.count]
    slots = min(request.count, offered)
    if not slots <= len(set(arms)) == len(arms) <= request.count:
        raise Invalid(f"control_arm: must list a different arm for each of the {slots} slots")
    return arms[:slots]


def is_in_control(experiment: Experiment, unit: str | None, decision_id: str) -> bool:
    """Each unit has a fixed place from 0 to 1, so a lower share moves units one way only.

    Part of the stored format: another hash would move units between the groups at an upgrade.
    """
    if experiment.control is None:
        return False
    subject = f"decision {decision_id}" if unit is None else f"unit {unit}"
    digest = hashlib.blake2b(f"{experiment.name} {subject}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48 < experiment.control.share

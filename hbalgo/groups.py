"""Who is in a control's group, and what they get. The service and a caller's process must agree on both."""

import hashlib
import heapq
from collections.abc import Sequence

from hbalgo.offer import Offer


def control_arms(named: str | Sequence[str] | None, offer: Offer, count: int) -> list[str]:
    """One for each slot. It refuses nothing, so switching off fails no select.

    The slots that no arm is `named` for get the caller's own ranking: by score, or else in the offer's order.
    """
    arms = dict.fromkeys([named] if isinstance(named, str) else named or ())
    slots = min(count, len(offer.arms))
    if len(arms) < slots:
        scored = heapq.nlargest(slots, offer.scores, key=offer.scores.__getitem__)
        arms |= dict.fromkeys([*scored, *offer.arms.ids[:slots]])
    return list(arms)[:slots]


def is_in_control(experiment: str, share: float | None, unit: str | None, decision_id: str) -> bool:
    """Each unit has a fixed place from 0 to 1, so a lower share moves units one way only.

    Part of the stored format: another hash would move units between the groups at an upgrade.
    """
    if share is None:
        return False
    subject = f"decision {decision_id}" if unit is None else f"unit {unit}"
    digest = hashlib.blake2b(f"{experiment} {subject}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48 < share

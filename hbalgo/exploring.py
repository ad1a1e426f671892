"""Whether a published policy's choices still follow its doubts more than what it has learned."""

from typing import Protocol, runtime_checkable

from hbalgo.estimating import Estimating
from hbalgo.offer import Floats
from hbalgo.policy import LearningWarning

# Before so many observations, exploring is no news.
_PATIENCE = 100


@runtime_checkable
class _Explorer(Protocol):
    name: str

    def is_mostly_exploring(self) -> bool: ...


def radius_outweighs_lead(estimates: Floats, radii: Floats) -> bool:
    """Is the leader's radius wider than its lead over the average arm?"""
    leader = estimates.argmax()
    return len(estimates) > 1 and bool(radii[leader] >= estimates[leader] - estimates.mean())


def loses_half_of_random(shares: Floats, gaps: Floats) -> bool:
    """By the estimated gaps to the leader, do these shares lose half as much as equal ones, or more?"""
    return len(gaps) > 1 and bool(shares @ gaps >= gaps.mean() / 2)


def exploring_warnings(policy: object, observations: int) -> list[LearningWarning]:
    if observations < _PATIENCE or not isinstance(policy, _Explorer) or not policy.is_mostly_exploring():
        return []
    advice = (
        "That passes as it learns, unless the arms are about equally good."
        if isinstance(policy, Estimating)
        else "The papers' constants are for the worst case, and can keep it so for a long time. `menu`, "
        "`tofu`, `htinf` and `opttinf` settle sooner when their bounds are left out, and so does `auto`."
    )
    message = (
        f"After {observations:,} observations, {policy.name} is still mostly exploring, so much of its "
        f"traffic goes to arms that it does not rate best. {advice}"
    )
    return [LearningWarning("mostly_exploring", message)]

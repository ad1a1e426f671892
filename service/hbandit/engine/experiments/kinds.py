"""All in which an experiment that chooses arms and one that allocates differ, up to their results."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import orjson

from hbalgo import Observation, Offer, Problem
from hbalgo.allocation import AllocationSummary, Period
from hbalgo.allocation.period import check_fractions, check_return
from hbalgo.facts import Goal
from hbalgo.offer import ArmSet
from hbalgo.registry import ALLOCATING_POLICIES
from hbalgo.statistics import Summary
from hbandit.contract import limits
from hbandit.contract.decisions import Feedback
from hbandit.contract.experiments import FeedbackRules
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.parts import Amount, total
from hbandit.engine.experiments.periods import amount_of_returns, check_returns, period
from hbandit.refusals import Invalid
from hbandit.store.decisions import Decision
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow, Source

# A row as a choice with its offer. None if it is void, or of the control's group.
Observe = Callable[[ObservationRow], Observation | None]


class Choosing:
    """Attributes:
    has_offers: a policy may be unable to take an offer, so offers and the log are checked against it.
    reads_silence: under `auto`, the service works out what silence counts as.
    """

    doing, route = "chooses arms", "/select"
    has_offers = reads_silence = True

    def check_settings(self, settings: Mapping[str, Any], feedback: FeedbackRules) -> None:
        """It takes them all."""

    def check_arms(self, policy: Any, arms: ArmSet) -> None:
        policy.check_offer(Offer(arms))

    def amount_of(self, request: Feedback, decision: Decision) -> Amount:
        if request.payoffs is not None or request.payoff is None:
            raise Invalid("payoffs: is for allocations; report each choice with `payoff` and `arm`")
        return Amount(request.payoff, canonical(request.metrics).decode() if request.metrics else None)

    def is_repeat(self, part: FeedbackRow, amount: Amount) -> bool:
        return part.payoff == amount.payoff

    def check_parts(self, parts: Collection[FeedbackRow], goal: Goal) -> None:
        if len(parts) > 1 and len(orjson.loads(total(parts).metrics or "{}")) > limits.METRICS_PER_CHOICE:
            raise Invalid(f"metrics: a choice's parts may have {limits.METRICS_PER_CHOICE} names in all")

    def lesson(self, row: ObservationRow, observe: Observe) -> Observation | None:
        """What the policy learns from a row."""
        return observe(row)

    def summary_name(self, first_policy: str) -> tuple[str, int]:
        """The policy and the revision in the name of its summary."""
        return "", Summary.revision

    def new_summary(self, problem: Problem, policy: Mapping[str, Any]) -> Summary:
        return Summary(problem)

    def summarise(self, summary: Any, row: ObservationRow, observe: Observe, **guarded: Any) -> None:
        """Of a row that is not void. `guarded` says what guardrails judge."""
        facts = {
            "unit": row.unit,
            "decision_id": row.decision_id,
            "control_share": row.control_share or 0.0,
            "metrics": orjson.loads(row.standing_metrics) if row.standing_metrics else None,
            **guarded,
        }
        if (observation := observe(row)) is None:
            summary.update_control(row.standing_payoff, decided_at(row), slot=row.slot, **facts)
        else:
            summary.update(observation, observation.decided_at, imported=row.source == Source.IMPORT, **facts)


class Allocating:
    doing, route = "allocates", "/allocate"
    has_offers = reads_silence = False

    def check_settings(self, settings: Mapping[str, Any], feedback: FeedbackRules) -> None:
        for name in filter(settings.get, ("control", "sticky_seconds")):
            raise Invalid(f"{name}: an allocation has no units or groups")
        if settings.get("rules"):
            raise Invalid(
                "rules: are for choosing arms; an allocation takes its limits as the policy's parameters"
            )
        if isinstance(feedback.default_payoff, float):
            check_return(feedback.default_payoff, "feedback.default_payoff", settings["goal"])

    def check_arms(self, policy: Any, arms: ArmSet) -> None:
        policy.check_allocation(arms)

    def amount_of(self, request: Feedback, decision: Decision) -> Amount:
        if request.arm is not None or request.metrics:
            raise Invalid(
                f"{'metrics' if request.metrics else 'arm'}: is not for allocations; send `payoffs`"
            )
        if request.payoff is None:
            assert decision.allocation is not None and request.payoffs is not None
            return amount_of_returns(decision.allocation, request.payoffs)
        if request.payoffs is not None:
            raise Invalid("payoffs: give each arm's return or the whole allocation's `payoff`, not both")
        return Amount(request.payoff)

    def is_repeat(self, part: FeedbackRow, amount: Amount) -> bool:
        return (part.payoff, part.metrics) == amount

    def check_parts(self, parts: Collection[FeedbackRow], goal: Goal) -> None:
        if len({part.metrics is None for part in parts if not part.late}) > 1:
            raise Invalid("payoffs: an allocation's parts must all have `payoffs`, or all have `payoff`")
        payoff, returns = total(parts)
        check_returns(payoff, returns, goal)
        check_fractions(orjson.loads(returns or "{}").values())

    def lesson(self, row: ObservationRow, observe: Observe) -> Period | None:
        return period(row)

    def summary_name(self, first_policy: str) -> tuple[str, int]:
        """Periods that were stored without their costs pay those of the first policy, for good."""
        return first_policy, AllocationSummary.revision

    def new_summary(self, problem: Problem, policy: Mapping[str, Any]) -> AllocationSummary:
        return AllocationSummary(policy["cost"], problem.goal)

    def summarise(self, summary: Any, row: ObservationRow, observe: Observe, **guarded: Any) -> None:
        summary.update(period(row), row.decided_at)


Kind = Choosing | Allocating
CHOOSING, ALLOCATING = Choosing(), Allocating()


def kind_of(policy: Mapping[str, Any]) -> Kind:
    return ALLOCATING if policy["name"] in ALLOCATING_POLICIES else CHOOSING


def decided_at(row: ObservationRow) -> float:
    """To the microsecond, as `moment` has it in an export, so that importing one leads to the same state."""
    seconds, fraction = divmod(row.decided_at, 1)
    return (seconds * 1e6 + round(fraction * 1e6)) / 1e6

"""Warnings about an experiment's traffic, and about a policy that does not suit its data or its question."""

from hbalgo.statistics import Findings
from hbandit.contract.results import Remedy, WarningView
from hbandit.engine.experiments.experiment import Experiment

# Before so many observations, nobody expects a winner.
_PATIENCE = 100


def setup_warnings(experiment: Experiment, findings: Findings) -> list[WarningView]:
    policy = experiment.policy_type
    found = {
        "traffic_mismatch": _traffic_mismatch(findings),
        "control_mismatch": _control_mismatch(findings),
        "unused_context": findings.with_context
        and not policy.uses_context
        and _unused(policy.name, "context"),
        "unused_features": findings.digest.features.any()
        and not policy.uses_features
        and _unused(policy.name, "features"),
        "averaged_over_time": _averaged_over_time(experiment, findings),
        "undecided": experiment.policy.get("aim") == "earn" and _undecided(findings),
    }
    prove = Remedy(when="Prove a winner sooner", change={"policy": experiment.policy | {"aim": "prove"}})
    return [
        WarningView(code=code, message=message, remedies=[prove] if code == "undecided" else [])
        for code, message in found.items()
        if isinstance(message, str)
    ]


def _traffic_mismatch(findings: Findings) -> str | None:
    if (surplus := findings.surplus) is None:
        return None
    return (
        f"Traffic does not match the logged probabilities: {surplus.arm!r} has {surplus.factor:.3g} times "
        "the observations that they imply. Other arms' feedback is missing or void, or an imported log's "
        "probabilities are wrong. Gaps rest on them, and may be biased."
    )


def _control_mismatch(findings: Findings) -> str | None:
    if (group := findings.contrast.short_group) is None:
        return None
    return (
        f"The groups do not match the control's share: lately the {group}'s group has clearly fewer "
        f"{findings.contrast.per}s with a payoff than it should. Check that both groups activate their "
        "decisions and send feedback alike. Until then `versus_control` may be biased."
    )


def _unused(name: str, kind: str) -> str:
    return (
        f"The policy {name} cannot use the {kind} that it is sent, and only logs what it gets. "
        f"The policy `auto` learns from {kind}."
    )


def _averaged_over_time(experiment: Experiment, findings: Findings) -> str | None:
    half_life = experiment.policy.get("half_life")
    if half_life is None or findings.digest.size <= 2 * half_life:
        return None
    return (
        "The policy forgets old observations, but results average all of them. If payoffs drift, the "
        "best arm here need not be the best now."
    )


def _undecided(findings: Findings) -> str | None:
    standings = findings.standings
    if not standings.unbeaten or standings.reversed or findings.digest.size < _PATIENCE:
        return None
    rival = next((found for found in findings.arms if found.arm in standings.unbeaten), None)
    if rival is None or findings.leader is None or not findings.complete:
        return None
    others = len(standings.unbeaten) - 1
    more = f", nor {others:,} other arm{'s' * (others > 1)}" if others else ""
    return (
        f"No winner yet: {findings.leader!r} leads, but is not shown to beat {rival.arm!r} "
        f"(observations: {rival.observations:,}){more}. More traffic for the arms behind would settle it, "
        "unless they are as good, and this policy gives them few because it aims to earn. With the aim to "
        "prove, it would know sooner, at some cost in payoff."
    )

"""Every policy by name. Each family lists its own in its `__init__`."""

from collections.abc import Container, Mapping
from dataclasses import MISSING, fields
from types import MappingProxyType
from typing import Any, Literal, overload

from hbalgo import auto, finite, linear
from hbalgo.allocation import Portfolio
from hbalgo.errors import InvalidInput
from hbalgo.estimating import Estimating
from hbalgo.linear.optimism import LinearPolicy
from hbalgo.policy import Policy, Problem

_ALL: tuple[type[Policy[Any]], ...] = (*auto.POLICIES, *linear.POLICIES, *finite.POLICIES)
POLICIES: Mapping[str, type[Policy[Any]]] = MappingProxyType({policy.name: policy for policy in _ALL})
# These choose weights, so they have `allocate` in place of `probabilities`.
ALLOCATING_POLICIES: Mapping[str, type[Portfolio]] = MappingProxyType({Portfolio.name: Portfolio})
ALL_POLICIES: Mapping[str, type[Policy[Any] | Portfolio]] = MappingProxyType(
    {**POLICIES, **ALLOCATING_POLICIES}
)


@overload
def create_policy(
    name: Literal["portfolio"], problem: Problem | None = None, **parameters: Any
) -> Portfolio: ...
@overload
def create_policy(name: str = "auto", problem: Problem | None = None, **parameters: Any) -> Policy[Any]: ...
def create_policy(
    name: str = "auto", problem: Problem | None = None, **parameters: Any
) -> Policy[Any] | Portfolio:
    """A policy that has learned nothing yet, from the name and parameters that the service takes."""
    if name not in ALL_POLICIES:
        names = ", ".join(ALL_POLICIES)
        raise InvalidInput(f"policy: {name!r} is unknown; use one of {names}")
    known = {spec.name: spec.default for spec in fields(ALL_POLICIES[name].settings_type)}
    if unknown := sorted(parameters.keys() - known.keys()):
        raise InvalidInput(
            f"{unknown[0]}: {name} has no such parameter; it takes {', '.join(known) or 'none'}"
        )
    problem = problem or Problem()
    given = {
        key: value
        for key, value in parameters.items()
        if value is not None or known[key] not in (None, MISSING)
    }
    policy_type = type_for(name, given)
    if missing := _missing(policy_type, given):
        # The policy would refuse these in its turn, and one answer should name all.
        if "payoff_ceiling" in known.keys() - given and problem.goal == "maximize":
            missing.append("payoff_ceiling")
        if issubclass(policy_type, LinearPolicy) and problem.dimension is None and problem.arms is None:
            missing.append("dimension or arms")
        raise InvalidInput(f"{', '.join(missing)}: required by {name}")
    settings: Any = policy_type.settings_type(**given)
    return policy_type(settings, problem)


def type_for(name: str, given: Container[str]) -> type[Policy[Any] | Portfolio]:
    """The policy of that name or, if it estimates and all its bounds are given, the published one."""
    policy_type = ALL_POLICIES[name]
    if issubclass(policy_type, Estimating) and not _missing(policy_type.with_bounds, given):
        return policy_type.with_bounds
    return policy_type


def _missing(policy_type: type[Policy[Any] | Portfolio], given: Container[str]) -> list[str]:
    specs = fields(policy_type.settings_type)
    return [spec.name for spec in specs if spec.default is MISSING and spec.name not in given]

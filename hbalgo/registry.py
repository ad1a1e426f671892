"""Every policy by name. Each family lists its own in its `__init__`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from types import MappingProxyType
from typing import Any, Literal, overload

from hbalgo import auto, finite, linear
from hbalgo.allocation import Portfolio
from hbalgo.errors import InvalidInput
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
    policy_type = ALL_POLICIES.get(name)
    if policy_type is None:
        names = ", ".join(ALL_POLICIES)
        raise InvalidInput(f"policy: {name!r} is unknown; use one of {names}")
    known = {spec.name: spec for spec in fields(policy_type.settings_type)}
    if unknown := sorted(parameters.keys() - known.keys()):
        raise InvalidInput(
            f"{unknown[0]}: {name} has no such parameter; it takes {', '.join(known) or 'none'}"
        )
    if missing := [key for key, spec in known.items() if spec.default is MISSING and key not in parameters]:
        raise InvalidInput(f"{', '.join(missing)}: required by {name}")
    settings: Any = policy_type.settings_type(**parameters)
    return policy_type(settings, problem or Problem())

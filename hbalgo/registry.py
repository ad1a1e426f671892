"""Every policy by name. Each family lists its own in its `__init__`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from types import MappingProxyType
from typing import Any

from hbalgo import auto, finite, linear
from hbalgo.errors import InvalidInput
from hbalgo.policy import Policy, Problem

_ALL: tuple[type[Policy[Any]], ...] = (*auto.POLICIES, *linear.POLICIES, *finite.POLICIES)
POLICIES: Mapping[str, type[Policy[Any]]] = MappingProxyType({policy.name: policy for policy in _ALL})


def create_policy(name: str = "auto", problem: Problem | None = None, **parameters: Any) -> Policy[Any]:
    """A policy that has learned nothing yet, from the name and parameters that the service takes."""
    if name not in POLICIES:
        raise InvalidInput(f"policy: {name!r} is unknown; use one of {', '.join(POLICIES)}")
    policy_type = POLICIES[name]
    known = {spec.name: spec for spec in fields(policy_type.settings_type)}
    if unknown := sorted(parameters.keys() - known.keys()):
        raise InvalidInput(
            f"{unknown[0]}: {name} has no such parameter; it takes {', '.join(known) or 'none'}"
        )
    if missing := [key for key, spec in known.items() if spec.default is MISSING and key not in parameters]:
        raise InvalidInput(f"{', '.join(missing)}: required by {name}")
    return policy_type(policy_type.settings_type(**parameters), problem or Problem())

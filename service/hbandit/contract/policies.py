"""The API's union of policies, built from the registry so that a new policy needs no edit here."""

from dataclasses import MISSING, fields
from functools import reduce
from inspect import getdoc
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from hbalgo import POLICIES
from hbalgo.policy import BasePolicy
from hbalgo.registry import ALL_POLICIES
from hbandit.contract.fields import Body


def _model(policy: type[BasePolicy[Any]]) -> type[Body]:
    parameters: dict[str, Any] = {
        spec.name: (spec.type, Field(... if spec.default is MISSING else spec.default, **spec.metadata))
        for spec in fields(policy.settings_type)
    }
    name: Any = Literal[policy.name]
    return create_model(
        f"{policy.__name__}Policy",
        __base__=Body,
        __doc__=(getdoc(policy) or "").partition("\n\n")[0],
        name=(name, ...),
        **parameters,
    )


if TYPE_CHECKING:
    PolicyBody = Body
    AnyPolicyBody = Body
else:
    _MODELS = {name: _model(policy) for name, policy in ALL_POLICIES.items()}
    # Those that choose arms, and with them those that allocate.
    PolicyBody = Annotated[reduce(or_, map(_MODELS.get, POLICIES)), Field(discriminator="name")]
    AnyPolicyBody = Annotated[reduce(or_, _MODELS.values()), Field(discriminator="name")]

"""The API's union of policies, built from the registry so that a new policy needs no edit here."""

from dataclasses import MISSING, fields
from functools import reduce
from inspect import getdoc
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from hbalgo import POLICIES
from hbalgo.allocation import Portfolio
from hbalgo.policy import BasePolicy
from hbalgo.registry import ALL_POLICIES, type_for
from hbandit.contract.allocations import MANDATE_TYPES
from hbandit.contract.fields import Body


class _Policy(Body):
    name: str

    @field_validator("horizon", mode="before", check_fields=False)
    @classmethod
    def _whole(cls, value: Any) -> Any:
        """A count of observations is often written as 1e6."""
        return int(value) if isinstance(value, float) and value.is_integer() else value

    @model_validator(mode="after")
    def _fill(self) -> Self:
        """With all its bounds given a policy is the published one, whose defaults it then has."""
        given = {key for key, value in self if value is not None}
        for spec in fields(type_for(self.name, given).settings_type):
            if spec.name not in given and spec.default is not MISSING:
                setattr(self, spec.name, spec.default)
        return self


def _model(policy: type[BasePolicy[Any]]) -> type[Body]:
    """The schema says what is required, but the library refuses what is missing, so as to name it all."""
    specs = fields(policy.settings_type)
    required = [spec.name for spec in specs if spec.default is MISSING]
    parameters: dict[str, Any] = {
        spec.name: (
            MANDATE_TYPES.get(spec.name, spec.type) if policy is Portfolio else spec.type,
            Field(default_factory=lambda: None, **spec.metadata)
            if spec.name in required
            else Field(spec.default, **spec.metadata),
        )
        for spec in specs
    }
    name: Any = Literal[policy.name]
    return create_model(
        f"{policy.__name__.removeprefix('Estimated')}Policy",
        __base__=_Policy,
        __doc__=(getdoc(policy) or "").partition("\n\n")[0],
        __cls_kwargs__={"json_schema_extra": {"required": ["name", *required]}},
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

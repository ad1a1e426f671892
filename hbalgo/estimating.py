"""A published policy that is not given all its bounds, and takes the rest from the data."""

from abc import abstractmethod
from typing import Any, ClassVar, TypeVar

from hbalgo.facts import Facts
from hbalgo.policy import Policy
from hbalgo.settings import Settings

S = TypeVar("S", bound=Settings)

# Values that are cut have every moment, so the order is 2 unless it is given.
USUAL_ORDER = 2.0


class Estimating(Policy[S]):
    """It has the name of `with_bounds`, which is made in its place when no bound is left out."""

    with_bounds: ClassVar[type[Policy[Any]]]

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return cls.with_bounds.suggest(facts)

    @abstractmethod
    def _constants(self) -> dict[str, float]:
        """The values in use, under the names of the parameters that they stand for."""

    def _estimated(self) -> dict[str, float]:
        constants = self._constants().items()
        return {name: value for name, value in constants if getattr(self.settings, name, None) is None}

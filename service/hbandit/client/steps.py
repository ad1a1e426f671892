"""How one method serves both clients.

A method is a generator that yields requests and is sent their answers. `Client` and `AsyncClient` differ
only in how they carry a request out.
"""

import inspect
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, get_args, overload

from hbandit.client.exchange import Request

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Steps = Generator[Request, Any, R]


class _Method(Protocol[P, R_co]):
    """Tells a type checker that a method blocks on one client and is awaited on the other."""

    @overload
    def __get__(self, client: AbstractContextManager[Any], owner: Any) -> Callable[P, R_co]: ...
    @overload
    def __get__(
        self, client: AbstractAsyncContextManager[Any], owner: Any
    ) -> Callable[P, Coroutine[Any, Any, R_co]]: ...


def method(steps: Callable[Concatenate[Any, P], Steps[R]]) -> _Method[P, R]:
    @wraps(steps)
    def run(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._run(steps(client, *args, **kwargs))

    # So that help() shows what the caller gets, not the generator.
    signature = inspect.signature(steps)
    returned = get_args(signature.return_annotation)[-1]
    run.__signature__ = signature.replace(return_annotation=returned)  # type: ignore[attr-defined]
    return cast(_Method[P, R], run)

"""What the routes that speak another product's protocol share."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from fastapi import Request
from pydantic import ValidationError

from hbandit.contract.faults import invalid
from hbandit.engine.experiments.arms import HEAVY_BYTES
from hbandit.refusals import Refusal

T = TypeVar("T")

_FIELD = re.compile(r"(?:^|(?<=; ))\w+(?=[:.\[])")


async def translated(request: Request, translate: Callable[[], T]) -> T:
    """A large body is translated in a thread, so that other requests do not wait for it."""
    is_light = int(request.headers.get("content-length", HEAVY_BYTES)) < HEAVY_BYTES
    return translate() if is_light else await asyncio.to_thread(translate)


@contextmanager
def in_their_words(their_names: Mapping[str, str]) -> Iterator[None]:
    """Makes a refusal name the field that the caller sent."""
    try:
        try:
            yield
        except ValidationError as error:
            raise invalid(error.errors(include_url=False, include_input=False)) from None
    except Refusal as refusal:
        refusal.detail = _FIELD.sub(lambda ours: their_names.get(ours[0], ours[0]), refusal.detail)
        raise

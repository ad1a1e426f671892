"""What a page's address asks for, and one page of a long table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel

T = TypeVar("T")


class Address(BaseModel):
    """`search`, `sort` and `page` are of the experiments or, within one, of its arms."""

    experiment: str | None = None
    search: str = ""
    sort: str = ""
    page: int = 1
    span: str = ""
    decision: str = ""

    def link(self, **changes: object) -> str:
        return "?" + urlencode(self.model_copy(update=changes).model_dump(exclude_defaults=True))


@dataclass(frozen=True)
class Page(Generic[T]):
    """`first` counts from 1."""

    items: Sequence[T]
    number: int
    pages: int
    first: int
    total: int

    @classmethod
    def of(cls, items: Sequence[T], number: int, size: int) -> "Page[T]":
        """The nearest page that exists."""
        pages = max(math.ceil(len(items) / size), 1)
        number = min(max(number, 1), pages)
        start = (number - 1) * size
        return cls(items[start : start + size], number, pages, start + 1, len(items))

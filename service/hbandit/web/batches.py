"""Answering a batch, whose items fail one by one."""

from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar

from hbandit.contract.decisions import FailedItem
from hbandit.refusals import Refusal
from hbandit.web.problems import problem_of

R = TypeVar("R")


def valid(items: list[Any]) -> list[Any]:
    return [item for item in items if not isinstance(item, Refusal)]


def in_order(unanswered: deque[Any], answers: Sequence[R | Refusal]) -> list[R | FailedItem]:
    """The results of the next items: the valid ones have `answers`, and the others their own refusals."""
    results, left = [], deque(answers)
    while unanswered and (left or isinstance(unanswered[0], Refusal)):
        item = unanswered.popleft()
        results.append(item if isinstance(item, Refusal) else left.popleft())
    return [FailedItem(error=problem_of(each)) if isinstance(each, Refusal) else each for each in results]

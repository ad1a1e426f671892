"""Arms' names that may be something else: a row of totals, or another spelling of an arm."""

import math
import unicodedata
from collections.abc import Collection, Iterator

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportedRow, ImportWarning
from hbandit.files.cells import listed, shown

_MOST_ARMS = 100_000
_MOST_SUMMARIES = 20


class Totals:
    """Watches for rows of totals at the end of a table. An arm may be called "sum" too."""

    def __init__(self, arms: Collection[str]) -> None:
        self._arms = arms
        self._count, self._sum = 0, 0.0
        # The labelled rows since the last ordinary one, and the labels that ordinary rows have.
        self._last: list[tuple[int, str, float]] = []
        self._ordinary: set[str] = set()

    def see(self, number: int, row: ImportedRow, label: str | None) -> None:
        """`label` is the row's first cell, if that is a word such as Total."""
        if label is not None and label not in self._arms and row.offered is None and row.decided_at is None:
            self._last.append((number, label, row.payoff))
            if len(self._last) <= _MOST_SUMMARIES:
                return
        else:
            self._count, self._sum = self._count + 1, self._sum + row.payoff
        while self._last:
            _, label, payoff = self._last.pop()
            self._ordinary.add(label.lower())
            self._count, self._sum = self._count + 1, self._sum + payoff

    def settle(self, column: str) -> Iterator[ImportWarning]:
        """Refuse a last row that holds the sum or the mean of the others. `column` is the table's first."""
        labels = [label for _, label, _ in self._last]
        for number, label, payoff in self._last if self._count else ():
            if labels.count(label) > 1 or label.lower() in self._ordinary:
                continue
            if any(math.isclose(payoff, each, rel_tol=0.01) for each in (self._sum, self._sum / self._count)):
                raise InvalidInput(
                    f"row {number}, column {shown(column)}: this looks like a row of totals; remove it or, "
                    f"if {shown(label)} is an arm, add it to the experiment's arms"
                )
            yield ImportWarning(
                code="summary_row",
                message=f"Row {number} starts with {shown(label)}, and is read as a choice like the others. "
                "If it sums them up, it does not belong in the log.",
            )


class Spellings:
    """Watches for arms whose names differ only in case, in how a letter is composed, or as 7 and 7.0 do."""

    def __init__(self, arms: Collection[str]) -> None:
        self._seen = set(arms)
        self._first = {_folded(arm): (arm, "the experiment") for arm in arms}
        self._pairs: list[str] = []

    def see(self, number: int, arm: str) -> None:
        if arm in self._seen or len(self._seen) >= _MOST_ARMS:
            return
        self._seen.add(arm)
        other, place = self._first.setdefault(_folded(arm), (arm, f"row {number}"))
        if other != arm:
            # Two ways to compose an accent look the same on a screen.
            spelled = (
                ascii if unicodedata.normalize("NFC", arm) == unicodedata.normalize("NFC", other) else shown
            )
            self._pairs.append(f"{spelled(other)} ({place}) and {spelled(arm)} (row {number})")

    def warnings(self) -> Iterator[ImportWarning]:
        if self._pairs:
            yield ImportWarning(
                code="similar_arms",
                message=f"These are kept as separate arms, though they are spelled alike: "
                f"{listed(self._pairs, 5)}. If they are one arm, spell it one way.",
            )


def _folded(arm: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", arm).casefold().split()).removesuffix(".0")

"""Costs enter the book in the transaction that acknowledges them, however much later they are learned."""

import orjson

from hbalgo.rules import Rule
from hbandit.engine.experiments.experiment import Experiment
from hbandit.store import books, experiments
from hbandit.store.database import Transaction


class Charges:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._charges: list[tuple[Rule, float, float, float | None, bool]] = []

    def add(
        self,
        metrics: str | None,
        decided_at: float,
        delay: float | None = None,
        *,
        is_first: bool = False,
        sign: int = 1,
    ) -> None:
        """A report, or with no `delay` the voiding of a choice or its undoing."""
        if self._experiment.rules:
            amounts = orjson.loads(metrics or "{}")
            for rule in self._experiment.rules:
                amount, counts = sign * amounts.get(rule.metric, 0), is_first and rule.max_mean is not None
                if amount or counts:
                    self._charges.append((rule, amount, decided_at, delay, counts))

    async def store(self, transaction: Transaction) -> None:
        """Under the experiment's lock."""
        if self._charges:
            experiment = self._experiment
            book = await books.read(transaction, experiment.id, experiment.created_at)
            now = await experiments.now(transaction)
            for charge in self._charges:
                book.charge(*charge)
            # Each report may have begun a stretch, and no replica need be deciding.
            for rule in {rule for rule, *_ in self._charges}:
                book[rule].tidy(rule, now)
            await books.write(transaction, experiment.id, book)

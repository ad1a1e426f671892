"""Voids a stretch of time. Counting it takes long and no lock; storing it takes one row."""

import math
from dataclasses import dataclass

from hbandit.contract.corrections import Stretch
from hbandit.contract.fields import moment
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import PAGE_ROWS, Gone
from hbandit.engine.settling.accounts import Accounts
from hbandit.engine.settling.sizing import CORRECTION_SECONDS
from hbandit.refusals import Conflict
from hbandit.store import changes, corrections, decisions, experiments, observations
from hbandit.store.corrections import Void
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.observations import Source

# Times are shown to the microsecond, and one that is copied from an answer must mean that very decision.
_HALF_MICROSECOND = 5e-7


async def void_stretch(database: Database, experiment_id: int, stretch: Stretch) -> tuple[Head, int]:
    """The head that was committed, and how many choices changed."""
    while True:
        survey = await _Survey.begin(database, experiment_id, stretch)
        await survey.count_unobserved(database)
        await survey.count_observed(database)
        async with database.write(CORRECTION_SECONDS) as transaction:
            if (head := await experiments.lock(transaction, experiment_id)) is None:
                raise Gone
            # Another correction request, or retention, has made the counts wrong.
            if (head.changed, head.base) != (survey.head.changed, survey.head.base):
                continue
            while survey.position < head.position:
                await survey.count_page(transaction, head.position)
            if survey.choices or survey.observations:
                first = min(survey.first_position, head.position + 1)
                void = survey.void._replace(first_position=int(first), last_position=head.position)
                await corrections.add_void(transaction, experiment_id, head, void)
                head.voided += survey.observations
            detail = {
                "void": stretch.model_dump(mode="json", by_alias=True, exclude_none=True),
                "corrected": survey.choices,
            }
            await changes.add(transaction, experiment_id, head, "correction", detail)
            await experiments.move_head(transaction, experiment_id, head)
        return head, survey.choices


@dataclass
class _Survey:
    """What a void would change, as things stood at `head`, with the log read up to `position`."""

    experiment: Experiment
    head: Head
    void: Void
    position: int
    first_position: float = math.inf
    choices: int = 0
    observations: int = 0

    @classmethod
    async def begin(cls, database: Database, experiment_id: int, stretch: Stretch) -> "_Survey":
        async with database.read() as transaction:
            if (row := await experiments.by_id(transaction, experiment_id)) is None:
                raise Gone
            now = await experiments.now(transaction)
        start, end = (time.timestamp() - _HALF_MICROSECOND for time in (stretch.start, stretch.end))
        edge = row.head.base_decided_at or now
        if row.head.base and start <= edge:
            raise Conflict(
                "too_old",
                f"void.from: retention has pruned the log until {moment(edge).isoformat()}; start after that",
            )
        return cls(
            Experiment(row),
            row.head,
            Void(0, start, min(end, now + _HALF_MICROSECOND), stretch.arm, 0, 0),
            row.head.base,
        )

    async def count_unobserved(self, database: Database) -> None:
        """The choices that could still have become observations."""
        after: str | None = ""
        while after is not None:
            async with database.read() as transaction:
                ids, after = await decisions.made_between(
                    transaction,
                    self.experiment.id,
                    self.void.decided_from,
                    self.void.decided_to,
                    after,
                    PAGE_ROWS,
                )
                if not ids:
                    continue
                decided = await decisions.by_ids(transaction, self.experiment.id, ids, briefly=True)
                accounts = await Accounts.read(transaction, self.experiment, decided, self.head.corrected)
            for decision in decided.values():
                for slot, (arm, _) in enumerate(decision.chosen):
                    if (row := accounts.observed.get((decision.decision_id, slot))) is not None:
                        was_open = row.position > self.head.position
                    else:
                        was_open = (
                            not decision.closed or accounts.is_revisable(decision)
                        ) and not accounts.is_final(decision, slot)
                    self.choices += was_open and self.void.covers(decision.decided_at, arm)

    async def count_observed(self, database: Database) -> None:
        """Until less than a page is left."""
        while True:
            async with database.read() as transaction:
                if (progress := await experiments.progress(transaction, self.experiment.id)) is None:
                    raise Gone
                if progress[1].position - self.position < PAGE_ROWS:
                    return
                await self.count_page(transaction, progress[1].position)

    async def count_page(self, transaction: Transaction, until: int) -> None:
        page = await observations.briefly_between(
            transaction, self.experiment.id, self.position, until, PAGE_ROWS
        )
        covered = [row for row in page if self.void.covers(row.decided_at, row.arm)]
        for row in await corrections.applied(transaction, self.experiment.id, covered, self.head.corrected):
            if row.standing_payoff is not None:
                self.first_position = min(self.first_position, row.position)
                self.observations += 1
                # Any other was counted while it had no observation.
                self.choices += row.position <= self.head.position or row.source == Source.IMPORT
        self.position = page[-1].position if page else until

"""Voids a stretch of time. Counting it takes long and no lock; storing it takes one row."""

import math
from collections import Counter
from dataclasses import dataclass, field

from hbandit.contract.corrections import Stretch, VoidPreview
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
# Counting starts again this often because of other voids of the same stretch. Then it ends under the lock.
_RESTARTS = 2
# What is known of an observation: it lies in the stretch, it is not void, and it was counted while open.
_COVERED, _STANDS, _WAS_OPEN = 1, 2, 4
_PREVIEWED_ARMS = 20


async def preview_void(database: Database, experiment_id: int, stretch: Stretch) -> VoidPreview:
    """Counts as a void does, and takes no lock."""
    survey = await _Survey.begin(database, experiment_id, stretch)
    await survey.count_unobserved(database)
    while survey.position < survey.head.position:
        async with database.read() as transaction:
            await survey.count_page(transaction, survey.head.position)
    return VoidPreview(
        corrected=survey.choices,
        observations=survey.observations,
        mean=survey.payoffs / survey.observations if survey.observations else None,
        arms=dict(survey.arms.most_common(_PREVIEWED_ARMS)),
    )


async def void_stretch(database: Database, experiment_id: int, stretch: Stretch) -> tuple[Head, int]:
    """The head that was committed, and how many choices changed."""
    restarts = 0
    while True:
        survey = await _Survey.begin(database, experiment_id, stretch)
        await survey.count_unobserved(database)
        await survey.count_observed(database)
        async with database.write(CORRECTION_SECONDS) as transaction:
            if (head := await experiments.lock(transaction, experiment_id)) is None:
                raise Gone
            _check_reach(survey.void.decided_from, head)
            await survey.follow_corrections(transaction, head)
            if survey.voided_from < math.inf and restarts < _RESTARTS:
                restarts += 1
                continue
            survey.position = int(min(survey.position, survey.voided_from - 1))
            while survey.position < head.position:
                await survey.count_page(transaction, head.position)
            choices, standing = survey.choices, survey.observations
            if choices or standing or survey.covers_dormant:
                void = survey.void._replace(first_position=survey.first_position, last_position=head.position)
                await corrections.add_void(transaction, experiment_id, head, void)
                head.voided += standing
            detail = {
                "void": stretch.model_dump(mode="json", by_alias=True, exclude_none=True),
                "corrected": choices,
            }
            await changes.add(transaction, experiment_id, head, "correction", detail)
            await experiments.move_head(transaction, experiment_id, head)
        return head, choices


def _check_reach(start: float, head: Head, now: float = -math.inf) -> None:
    edge = head.base_decided_at or now
    if head.base and start <= edge:
        raise Conflict(
            "too_old",
            f"void.from: retention has pruned the log until {moment(edge).isoformat()}; start after that",
        )


@dataclass
class _Survey:
    """What a void would change. It began at `head`, and has read the log up to `position`.

    Attributes:
        corrected: the last correction that it has taken in.
        covers_dormant: it covers a choice that does not count now, but might under other rules.
        marks: a byte for each observation past the base, so that a later correction needs no second reading.
        voided_from: the first position that another void may have changed meanwhile.
        arms, payoffs: the counts and the sum of what it has read that stands. Only a preview uses them.
    """

    experiment: Experiment
    head: Head
    void: Void
    position: int
    corrected: int
    open_choices: int = 0
    covers_dormant: bool = False
    marks: bytearray = field(default_factory=bytearray)
    voided_from: float = math.inf
    arms: Counter[str] = field(default_factory=Counter)
    payoffs: float = 0.0

    @property
    def choices(self) -> int:
        return self.open_choices + self.marks.count(_COVERED | _STANDS)

    @property
    def observations(self) -> int:
        return self.marks.count(_COVERED | _STANDS) + self.marks.count(_COVERED | _STANDS | _WAS_OPEN)

    @property
    def first_position(self) -> int:
        """Of the first observation that changes, or past the last."""
        places = (self.marks.find(_COVERED | _STANDS | was_open) for was_open in (0, _WAS_OPEN))
        return self.head.base + 1 + min((at for at in places if at >= 0), default=len(self.marks))

    @classmethod
    async def begin(cls, database: Database, experiment_id: int, stretch: Stretch) -> "_Survey":
        async with database.read() as transaction:
            if (row := await experiments.by_id(transaction, experiment_id)) is None:
                raise Gone
            now = await experiments.now(transaction)
        start, end = (time.timestamp() - _HALF_MICROSECOND for time in (stretch.start, stretch.end))
        _check_reach(start, row.head, now)
        return cls(
            Experiment(row),
            row.head,
            Void(0, start, min(end, now + _HALF_MICROSECOND), stretch.arm, 0, 0),
            row.head.base,
            row.head.corrected,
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
                    if self.void.covers(decision.decided_at, arm):
                        self.open_choices += was_open
                        self.covers_dormant |= not accounts.is_final(decision, slot)

    async def count_observed(self, database: Database) -> None:
        """Until less than a page is left."""
        while True:
            async with database.read() as transaction:
                if (progress := await experiments.progress(transaction, self.experiment.id)) is None:
                    raise Gone
                await self.follow_corrections(transaction, progress[1])
                if progress[1].position - self.position < PAGE_ROWS:
                    return
                await self.count_page(transaction, progress[1].position)

    async def follow_corrections(self, transaction: Transaction, head: Head) -> None:
        if head.corrected == self.corrected:
            return
        changed = await corrections.standing_since(transaction, self.experiment.id, self.corrected)
        for position, stands in changed.items():
            if self.head.base < position <= self.position:
                at = position - self.head.base - 1
                self.marks[at] = self.marks[at] & ~_STANDS | _STANDS * stands
        for other in await corrections.voids_through(transaction, self.experiment.id, head.corrected):
            if other.number > self.corrected and other.overlaps(self.void):
                self.voided_from = min(self.voided_from, other.first_position)
        self.corrected = head.corrected

    async def count_page(self, transaction: Transaction, until: int) -> None:
        page = await observations.briefly_between(
            transaction, self.experiment.id, self.position, until, PAGE_ROWS
        )
        covered = [row for row in page if self.void.covers(row.decided_at, row.arm)]
        last = page[-1].position if page else until
        self.marks[self.position - self.head.base :] = bytes(last - self.position)
        for row in await corrections.applied(transaction, self.experiment.id, covered, self.corrected):
            was_open = row.position > self.head.position and row.source != Source.IMPORT
            self.marks[row.position - self.head.base - 1] = (
                _COVERED | _STANDS * (row.standing_payoff is not None) | _WAS_OPEN * was_open
            )
            if row.standing_payoff is not None:
                self.arms[row.arm] += 1
                self.payoffs += row.standing_payoff
        self.position = last

"""The engine that the edges call."""

from functools import partial
from types import TracebackType
from typing import Self

from hbandit.engine.deciding.catalogues import Catalogues
from hbandit.engine.deciding.decision_writer import DecisionWriter
from hbandit.engine.deciding.select import Selector
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.learning.follower import Surroundings
from hbandit.engine.learning.models import Models
from hbandit.engine.learning.overseer import Overseer
from hbandit.engine.local.intake import Intake
from hbandit.engine.local.publishing import Publisher
from hbandit.engine.offers.inheriting import Offers
from hbandit.engine.offers.keeping import Keeper
from hbandit.engine.reports.evaluation import Evaluations
from hbandit.engine.reports.guardrails import Guardrails
from hbandit.engine.reports.results import Results
from hbandit.engine.rules.stewards import Stewards
from hbandit.engine.runtime.pacer import Budget
from hbandit.engine.runtime.readiness import Readiness
from hbandit.engine.runtime.tasks import Tasks, repeat
from hbandit.engine.settling.correcting import Corrector
from hbandit.engine.settling.feedback import FeedbackDesk
from hbandit.engine.settling.windows import Timekeeper
from hbandit.engine.transfer.importer import Importer
from hbandit.engine.upkeep import Upkeep
from hbandit.settings import ServiceSettings
from hbandit.store import schema
from hbandit.store.database import Database


class Engine:
    """One replica. As a context manager it runs its upkeep; the schema must be up to date."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.database = database = Database(settings)
        self.tasks = Tasks()
        self.readiness = Readiness(database, self.tasks)
        offers, keeper = Offers(database, self.tasks), Keeper()
        surroundings = Surroundings(database, self.tasks, Budget(), keeper.find)
        self.models = Models(surroundings, settings.live_models)
        self.experiments = Experiments(database, Overseer(database, self.models), settings.retention_days)
        writer = DecisionWriter(database, keeper, self.tasks, settings.queue_depth)
        self.feedback = FeedbackDesk(database, self.models, self.tasks, settings.queue_depth)
        self.catalogues = Catalogues(database, self.models, offers.mirrors)
        stewards = Stewards(database, self.tasks)
        self.selector = Selector(database, self.models, offers, stewards, writer, self.feedback.report_many)
        self.models.watchers.append(Guardrails(self.experiments, self.models, self.tasks).watch)
        self.publisher = Publisher(database, self.models, stewards)
        self.intake = Intake(database, self.models, keeper, self.feedback, stewards, self.tasks, settings)
        self.corrector = Corrector(database, self.models)
        self.importer = Importer(database, self.models, offers, self.tasks)
        self.results = Results(database, self.experiments, self.models, stewards)
        self.evaluations = Evaluations(database, self.experiments)
        self.upkeep = Upkeep(surroundings, self.models)

    async def __aenter__(self) -> Self:
        self.tasks.start(
            repeat(0.25, Timekeeper(self.database, self.models, self.feedback, self.tasks).run_once)
        )
        self.tasks.start(repeat(0.25, self.readiness.notice_recovery))
        self.tasks.start(repeat(1, self.feedback.end_waiting))
        self.tasks.start(repeat(3600, self.upkeep.forget_erasures))
        self.tasks.start(repeat(3, self.importer.tidy))
        self.tasks.start(repeat(10, self.upkeep.purge_deleted))
        self.tasks.start(repeat(2, self.upkeep.finish_rebuilds))
        if (days := self.settings.retention_days) is not None:
            self.tasks.start(repeat(min(3600, max(1, days * 8640)), partial(self.upkeep.prune_old, days)))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.tasks.stop()
        await self.database.close()


async def migrate(settings: ServiceSettings, *, distribute: bool = False) -> str:
    """Bring the schema up to date, and return its revision."""
    database = Database(settings)
    try:
        return await schema.migrate(database, distribute=distribute)
    finally:
        await database.close()

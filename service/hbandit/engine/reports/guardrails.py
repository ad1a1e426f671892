"""Switches a policy off once its group is shown to be worse than the control's."""

import asyncio
from contextlib import suppress
from time import monotonic

from hbalgo.statistics import Guardrail, breached
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.learning.log import Gone
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.tasks import Tasks

# Between two looks at one experiment: at least this long, and this many times as long as a look takes.
_PAUSE_SECONDS = 0.05
_PAUSE_FACTOR = 4


class Guardrails:
    """A replica looks whenever it has added to the log, so an idle experiment costs nothing."""

    def __init__(self, experiments: Experiments, models: Models, tasks: Tasks) -> None:
        self._experiments = experiments
        self._models = models
        self._tasks = tasks
        # By the id of each experiment that is being looked at: whether its log has grown since.
        self._grown: dict[int, bool] = {}

    def watch(self, experiment: Experiment) -> None:
        if _guardrails_of(experiment):
            if experiment.id not in self._grown:
                self._tasks.start(self._keep_looking(experiment))
            self._grown[experiment.id] = True

    async def _keep_looking(self, experiment: Experiment) -> None:
        try:
            with suppress(Gone):
                while self._grown[experiment.id]:
                    self._grown[experiment.id] = False
                    await asyncio.sleep(max(_PAUSE_SECONDS, _PAUSE_FACTOR * await self._look(experiment)))
        finally:
            del self._grown[experiment.id]

    async def _look(self, experiment: Experiment) -> float:
        """Returns how long the judging took."""
        summary = self._models.summary(experiment)
        await summary.finish()
        # As the summary has just read it.
        experiment, started = summary.experiment, monotonic()
        breach = await summary.pacer.in_thread(
            lambda: breached(summary.learner, _guardrails_of(experiment), experiment.armed_at)
        )
        seconds = monotonic() - started
        if breach is not None:
            await self._experiments.switch_off(experiment, breach.message)
        return seconds


def _guardrails_of(experiment: Experiment) -> list[Guardrail]:
    if experiment.control is None or experiment.control.share == 1:
        return []
    return experiment.guardrails

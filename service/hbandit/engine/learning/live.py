"""What follows an experiment's log on a replica: its policy, and the summary behind its results."""

import math
from dataclasses import replace
from time import monotonic
from typing import Any

from hbalgo import Description, InvalidInput, Observation
from hbalgo.exploring import exploring_warnings
from hbalgo.policy import LearningWarning
from hbandit.engine.experiments.experiment import Experiment, policy_of
from hbandit.engine.learning.log import Gone, Page
from hbandit.engine.learning.rebuilding import Rebuilding
from hbandit.store import experiments
from hbandit.store.database import Transaction
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow
from hbandit.store.snapshots import ModelName

# Together these keep a replica within a second of the others, and a busy one from ever waiting for that.
_REFRESH_SECONDS = 0.4
_STALE_SECONDS = 0.8
_WARN_OF_CHOOSING_SECONDS = 600


class LiveModel(Rebuilding[Any]):
    """An experiment's policy on this replica: a `Policy`, or a `Portfolio` if the experiment allocates."""

    kind = "policy"
    snapshot_interval = 2000
    # The furthest position that this replica has acknowledged, and when it did.
    _acknowledged = (0, -math.inf)
    _expired_at = _failed_to_choose_at = -math.inf

    @classmethod
    def wanted(cls, experiment: Experiment, head: Head) -> ModelName:
        return ModelName(experiment.policy_key, experiment.revision, head.corrected)

    def _new_learner(self, name: ModelName) -> Any:
        return policy_of(self.experiment.policy_under(name.policy), self.experiment.problem)

    def _update(self, page: Page, row: ObservationRow) -> bool:
        taught = self.experiment.kind.lesson(row, page.observation)
        if taught is None or (isinstance(taught, Observation) and not self._can_learn(taught)):
            return False
        self.learner.update(taught)
        return True

    def _can_learn(self, observation: Observation) -> bool:
        """A change of policy checks neither void rows nor the selects that race it. They must not stop it."""
        try:
            if self.model.name.policy:
                self.learner.check_observation(observation)
        except InvalidInput:
            self.report_fault("check")
            return False
        return True

    def _next_is_slow(self) -> bool:
        return self.loaded and bool(self.learner.next_update_is_slow)

    def _target(self, head: Head) -> int:
        return head.learned_position

    async def lock(self, transaction: Transaction) -> tuple[Experiment, Head]:
        """Hold the experiment until the transaction ends, and return it as it now stands."""
        if (head := await experiments.lock(transaction, self.experiment.id)) is None:
            raise Gone
        if head.changed != self.experiment.last_change:
            row = await experiments.by_id(transaction, self.experiment.id)
            assert row is not None
            self.experiment = Experiment(row)
        return self.experiment, head

    def acknowledge(self, head: Head) -> None:
        """Make the next select see the log up to `head`."""
        position, when = self._acknowledged
        if head.learned_position >= position or self.checked_at >= when:
            self._acknowledged = head.learned_position, monotonic()

    def expire(self) -> None:
        """Make the next select read the experiment and its log again."""
        self._expired_at = monotonic()

    async def freshen(self) -> None:
        """Return once the policy has all that this replica acknowledged, and all that is a second old."""
        now = monotonic()
        position, when = self._acknowledged
        behind_since = when if self.position < position else -math.inf
        await self.catch_up(max(now - _STALE_SECONDS, behind_since, self._expired_at))
        if self.checked_at < now - _REFRESH_SECONDS:
            self.refresh()

    def failed_to_choose(self) -> None:
        """Call while handling what the policy raised."""
        self._failed_to_choose_at = monotonic()
        self.report_fault("select")

    def describe(self) -> Description:
        """The policy's own, with a warning for each way in which it has failed. Only through `pacer`."""
        faults = []
        if self.fault is not None:
            faults.append(
                f"The policy failed on observation {self.fault.position:,}. It serves what it had learned "
                "before, and learns no more until that observation is voided or the policy is changed."
            )
        if monotonic() < self._failed_to_choose_at + _WARN_OF_CHOOSING_SECONDS:
            faults.append("The policy failed on some offers lately, and treated all their arms alike.")
        try:
            described: Description = self.learner.describe()
            described.warnings.extend(exploring_warnings(self.learner, self.model.learned))
        except Exception:
            self.report_fault("describe")
            described = Description({})
            faults.append("The policy failed to describe its state.")
        warnings = [
            LearningWarning("policy_failed", f"{fault} The service's log has the cause.") for fault in faults
        ]
        return replace(described, warnings=[*warnings, *described.warnings])


class LiveSummary(Rebuilding[Any]):
    """What results are made from: a `Summary`, or an `AllocationSummary` if the experiment allocates.

    It follows the whole log, also while the experiment is frozen.
    """

    kind = "summary"
    snapshot_interval = 5000

    @classmethod
    def wanted(cls, experiment: Experiment, head: Head) -> ModelName:
        first_policy = experiment.changed.get("summary_policy", experiment.policy_key)
        return ModelName(*experiment.kind.summary_name(first_policy), head.corrected)

    def _new_learner(self, name: ModelName) -> Any:
        return self.experiment.kind.new_summary(
            self.experiment.problem, self.experiment.policy_under(name.policy)
        )

    def _update(self, page: Page, row: ObservationRow) -> bool:
        if row.standing_payoff is None:
            return False
        experiment = self.experiment
        experiment.kind.summarise(
            self.learner, row, page.observation, armed_at=experiment.armed_at, watched=experiment.goals
        )
        return True

    def _target(self, head: Head) -> int:
        return head.position


FOLLOWERS: tuple[type[Rebuilding[Any]], ...] = (LiveModel, LiveSummary)

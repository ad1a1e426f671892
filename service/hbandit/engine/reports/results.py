"""An experiment's results, from its summary, its policy and its newest decisions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import monotonic
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from hbalgo.allocation import AllocationSummary
from hbalgo.allocation.summary import Point
from hbalgo.policy import LearningWarning
from hbalgo.statistics import Findings, Summary
from hbandit.contract.results import (
    AllocationView,
    FeatureView,
    MetricView,
    ResultsView,
    SilenceView,
    SlotView,
    WarningView,
)
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.kinds import ALLOCATING, CHOOSING, Kind
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.learning.live import LiveModel, LiveSummary
from hbandit.engine.learning.log import Gone
from hbandit.engine.learning.models import Models
from hbandit.engine.reports.diagnosis import diagnose
from hbandit.engine.reports.rules import rule_results, rule_warnings
from hbandit.engine.reports.setup_warnings import setup_warnings
from hbandit.engine.rules.stewards import Stewards
from hbandit.refusals import Unavailable
from hbandit.store import corrections
from hbandit.store.database import Database
from hbandit.store.experiments import ExperimentRow
from hbandit.store.schedule import Schedule

_Holder = TypeVar("_Holder", ResultsView, MetricView)


class Reading(NamedTuple):
    """Results, with the findings that they were made from.

    For an allocation the findings are empty. It has `points`, as what 1 had grown to after some of the
    periods, and the last period's `weights`.
    """

    view: ResultsView
    findings: Findings
    points: Sequence[Point] = ()
    weights: Mapping[str, float] | None = None


class Results:
    def __init__(self, database: Database, registry: Experiments, models: Models, stewards: Stewards) -> None:
        self._stewards = stewards
        self._database = database
        self._experiments = registry
        self._models = models
        # Each summary's last reading, under the position and the experiment's stamp that it holds for.
        self._readings: WeakKeyDictionary[LiveSummary, tuple[object, Reading]] = WeakKeyDictionary()

    async def read(self, name: str) -> Reading:
        """Of all that was committed before the call, unless a warning says otherwise."""
        return await self._models.using(name, partial(self._read, name))

    async def _read(self, name: str, model: LiveModel) -> Reading:
        await model.catch_up(monotonic())
        row = await self._experiments.row(name)
        if row.id != model.experiment.id:
            raise Gone
        experiment = model.experiment
        summary = self._models.summary(experiment)
        await summary.reach(row.head.position)
        counted_through = summary.model.name.corrected
        reading = await summary.pacer.in_thread(partial(self._reading, summary, experiment))
        view = reading.view
        described = await model.pacer.in_thread(model.describe)
        diagnosis = await diagnose(self._database, experiment, row)
        warnings: list[object] = [*_stop_warnings(experiment), *filter(None, [diagnosis.warning])]
        is_void, is_corrected = await self._outdated(row, counted_through)
        warnings += _recounting_warnings(is_void, is_corrected)
        warnings += [*_progress_warnings(summary, row), *described.warnings, *view.warnings]
        rules = await rule_results(self._stewards.of(model, experiment), view) if experiment.rules else []
        warnings += rule_warnings(rules, view)
        changes = {"warnings": list(map(WarningView.model_validate, warnings)), "silence": diagnosis.silence}
        learned = {
            "features": [FeatureView(feature=key, importance=share) for key, share in described.features],
            "slots": [SlotView(slot=slot, effect=effect) for slot, effect in described.slots],
        }
        view = view.model_copy(update={**changes, **learned, "rules": rules})
        if is_void:
            view = view.model_copy(update={"leader": None})
        return reading._replace(view=_undecided(view) if diagnosis.misleads or is_void else view)

    async def _outdated(self, row: ExperimentRow, counted_through: int) -> tuple[bool, bool]:
        """Whether the results count what no longer counts, and whether they lack corrected payoffs."""
        voided = corrected = False
        if counted_through < row.head.corrected:
            async with self._database.read() as transaction:
                voided, corrected = await corrections.owners_since(transaction, row.id, counted_through)
        return voided or Schedule.load(row.head.schedule).redo is not None, corrected

    def _reading(self, summary: LiveSummary, experiment: Experiment) -> Reading:
        key = summary.learner, summary.position, experiment.stamp
        if summary not in self._readings or self._readings[summary][0] != key:
            try:
                reading = _READERS[experiment.kind](experiment, summary.learner)
            except Exception as error:
                summary.report_fault("results")
                raise Unavailable(
                    "results_failed", "the results could not be computed; the service's log has the cause"
                ) from error
            self._readings[summary] = key, reading
        return self._readings[summary][1]


def _undecided(view: ResultsView) -> ResultsView:
    def without_verdict(holder: _Holder) -> _Holder:
        versus = holder.versus_control and holder.versus_control.model_copy(update={"verdict": None})
        return holder.model_copy(update={"versus_control": versus})

    changes = {"winner": None, "metrics": list(map(without_verdict, view.metrics))}
    return without_verdict(view).model_copy(update=changes)


def _of_choices(experiment: Experiment, summary: Summary) -> Reading:
    policy = experiment.policy_type
    listed = (arm if isinstance(arm, str) else arm["id"] for arm in experiment.arms or ())
    # A metric is learned from contexts and features, and then steers any policy.
    is_priced = any(rule.metric is not None for rule in experiment.rules)
    findings = Findings(
        summary,
        uses_context=policy.uses_context or is_priced,
        uses_features=policy.uses_features or is_priced,
        listed=listed,
    )
    return Reading(
        _view(experiment, findings, [*findings.warnings(), *setup_warnings(experiment, findings)]), findings
    )


def _of_allocations(experiment: Experiment, summary: AllocationSummary) -> Reading:
    findings = Findings(Summary(experiment.problem), uses_context=False, uses_features=False, listed=())
    allocation = AllocationView.model_validate(summary.results())
    known = {"allocation": allocation, "observations": allocation.periods, "mean": allocation.mean}
    view = _view(experiment, findings, summary.warnings()).model_copy(update=known)
    return Reading(view, findings, summary.points(), dict(summary.latest_weights))


_READERS: Mapping[Kind, Callable[..., Reading]] = {CHOOSING: _of_choices, ALLOCATING: _of_allocations}


def _view(experiment: Experiment, findings: Findings, warnings: Sequence[object]) -> ResultsView:
    return ResultsView.model_validate(
        {
            "observations": findings.digest.size,
            "mean": findings.mean,
            "arms": findings.arms,
            "leader": findings.leader,
            "winner": findings.winner,
            "weighted": findings.weighted,
            "lift": findings.lift,
            "versus_control": findings.versus_control,
            "metrics": findings.metrics(experiment.goals),
            "tail_index": findings.tail.index,
            "suggested_parameters": findings.suggested_parameters(),
            "silence": SilenceView(share=None, counted_as=None, due_seconds=0),
            "warnings": warnings,
        }
    )


def _stop_warnings(experiment: Experiment) -> list[LearningWarning]:
    if experiment.stopped is None:
        return []
    message = (
        f"A guardrail has switched the policy off. {experiment.stopped} If you switch it on again by "
        "lowering `control.share`, the guardrails judge later decisions only."
    )
    return [LearningWarning("guardrail", message)]


def _recounting_warnings(is_void: bool, is_corrected: bool) -> list[LearningWarning]:
    if is_void:
        message = (
            "The results are being counted again, after a void or a change in how feedback counts. Until "
            "that ends, the figures are the earlier ones, and no leader, winner or verdict is given."
        )
    else:
        message = "The results are being counted again. Until that ends, they lack the latest corrections."
    return [LearningWarning("recounting", message)] if is_void or is_corrected else []


def _progress_warnings(summary: LiveSummary, row: ExperimentRow) -> list[LearningWarning]:
    if summary.fault is not None:
        message = (
            f"These results end before observation {summary.fault.position:,}, which could not be read into "
            "them. Void it to go on. The service's log has the cause."
        )
        return [LearningWarning("policy_failed", message)]
    if summary.position < row.head.position:
        message = f"These results cover {summary.position:,} of {row.head.position:,} observations so far."
        return [LearningWarning("catching_up", message)]
    return []

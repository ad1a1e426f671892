"""An experiment's results, from its summary, its policy and its counts."""

from functools import partial
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hbalgo import POLICIES
from hbalgo.policy import LearningWarning
from hbalgo.statistics import Findings
from hbandit.contract.results import ResultsView, WarningView
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.learning.live import LiveModel, LiveSummary, Models
from hbandit.engine.learning.log import Gone
from hbandit.store.experiments import ExperimentRow


class Reading(NamedTuple):
    """Results, with the findings that they were made from."""

    view: ResultsView
    findings: Findings


class Results:
    def __init__(self, experiments: Experiments, models: Models) -> None:
        self._experiments = experiments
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
        view, findings = await summary.pacer.in_thread(partial(self._reading, summary, experiment))
        described = await model.pacer.in_thread(lambda: model.learner.describe().warnings)
        warnings = [*_feedback_warnings(experiment, row), *_setup_warnings(experiment, row, view, findings)]
        shown = [*map(WarningView.model_validate, [*warnings, *described]), *view.warnings]
        return Reading(view.model_copy(update={"warnings": shown}), findings)

    def _reading(self, summary: LiveSummary, experiment: Experiment) -> Reading:
        key = summary.learner, summary.position, experiment.stamp
        if summary not in self._readings or self._readings[summary][0] != key:
            policy = POLICIES[experiment.definition["policy"]["name"]]
            listed = (arm if isinstance(arm, str) else arm["id"] for arm in experiment.arms or ())
            findings = Findings(
                summary.learner,
                uses_context=policy.uses_context,
                uses_features=policy.uses_features,
                listed=listed,
            )
            self._readings[summary] = key, Reading(_view(findings), findings)
        return self._readings[summary][1]


def _view(findings: Findings) -> ResultsView:
    return ResultsView.model_validate(
        {
            "observations": findings.digest.size,
            "mean": findings.mean,
            "arms": findings.arms,
            "winner": findings.winner,
            "weighted": findings.weighted,
            "lift": findings.lift,
            "tail_index": findings.tail.index,
            "suggested_parameters": findings.suggested_parameters(),
            "warnings": findings.warnings(),
        }
    )


def _feedback_warnings(experiment: Experiment, row: ExperimentRow) -> list[LearningWarning]:
    head, warnings = row.head, []
    if experiment.feedback.default_payoff is None:
        cause = None
        if head.closed_choices >= 5 and head.unanswered_choices > head.closed_choices / 2:
            cause = f"{head.unanswered_choices:,} of {head.closed_choices:,} closed choices got no feedback"
        # The first window may take a day to close.
        elif experiment.learns_at_once and row.decisions >= 50 and head.position < row.decisions / 2:
            cause = f"Only {head.position:,} of {row.decisions:,} decisions have had feedback so far"
        if cause:
            message = (
                f"{cause}, and there is no default payoff, so nothing is learned from silence. If silence "
                "means no purchase, create the experiment with `feedback.default_payoff` 0."
            )
            warnings.append(LearningWarning("missing_feedback", message))
    answered = head.closed_choices - head.unanswered_choices
    if head.late_feedback > answered / 100:
        message = (
            f"Feedback arrives late: {head.late_feedback:,} came after the window had closed, and "
            f"{'was' if head.late_feedback == 1 else 'were'} not learned. Raise `feedback.window_seconds`, "
            f"which is {experiment.feedback.window_seconds:,.10g}."
        )
        warnings.append(LearningWarning("late_feedback", message))
    return warnings


def _setup_warnings(
    experiment: Experiment, row: ExperimentRow, view: ResultsView, findings: Findings
) -> list[LearningWarning]:
    warnings = []
    policy = experiment.definition["policy"]
    sent = {"context": findings.with_context, "features": findings.digest.features.any()}
    used = {
        "context": POLICIES[policy["name"]].uses_context,
        "features": POLICIES[policy["name"]].uses_features,
    }
    for kind in sent:
        if sent[kind] and not used[kind]:
            message = (
                f"The policy {policy['name']} cannot use the {kind} that it is sent, and only logs what it "
                f"gets. The policy `auto` learns from {kind}."
            )
            warnings.append(LearningWarning(f"unused_{kind}", message))
    if policy.get("half_life") is not None and view.observations > 2 * policy["half_life"]:
        message = (
            "The policy forgets old observations, but results average all of them. If payoffs drift, the "
            "best arm here need not be the best now."
        )
        warnings.append(LearningWarning("averaged_over_time", message))
    if view.observations < row.head.position:
        message = (
            f"These results cover {view.observations:,} of {row.head.position:,} observations. "
            "Ask again soon."
        )
        warnings.append(LearningWarning("catching_up", message))
    return warnings

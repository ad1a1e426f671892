"""An experiment's results, from its summary, its policy and its counts."""

import asyncio
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from hbalgo import POLICIES
from hbalgo.policy import LearningWarning
from hbalgo.statistics import Findings
from hbandit.contract.results import ResultsView, WarningView
from hbandit.engine.core import Engine
from hbandit.engine.experiment import Experiment
from hbandit.engine.follower import Gone
from hbandit.engine.live import LiveModel, LiveSummary

_PATIENCE_SECONDS = 10


class Reading(NamedTuple):
    """Results, with the findings that they were made from."""

    view: ResultsView
    findings: Findings


# Each summary's last reading, under the position and the experiment's stamp that it holds for.
_readings: WeakKeyDictionary[LiveSummary, tuple[object, Reading]] = WeakKeyDictionary()


async def read_results(engine: Engine, name: str) -> Reading:
    """Of all that was committed before the call, unless a warning says otherwise."""

    async def read(model: LiveModel) -> Reading:
        await model.catch_up(monotonic())
        row = await engine.experiments.row(name)
        if row.id != model.experiment.id:
            raise Gone
        experiment = model.experiment
        view, findings = await _read_summary(engine.models.summary(experiment), experiment, row.position)
        described = await model.pacer.in_thread(lambda: model.learner.describe().warnings)
        warnings = [*_feedback_warnings(experiment, row), *_setup_warnings(experiment, row, view, findings)]
        shown = [*map(WarningView.model_validate, [*warnings, *described]), *view.warnings]
        return Reading(view.model_copy(update={"warnings": shown}), findings)

    return await engine.models.using(name, read)


async def _read_summary(summary: LiveSummary, experiment: Experiment, position: int) -> Reading:
    deadline = monotonic() + _PATIENCE_SECONDS
    await summary.catch_up(monotonic())
    # A follower goes on serving its old state through a long import, but here the import is what matters.
    while summary.position < position and not summary.gone and monotonic() < deadline:
        step = summary.refresh()
        if (await asyncio.wait([step], timeout=deadline - monotonic()))[0]:
            step.result()

    def read() -> Reading:
        key = summary.learner, summary.position, experiment.stamp
        if summary not in _readings or _readings[summary][0] != key:
            policy = POLICIES[experiment.definition["policy"]["name"]]
            listed = (arm if isinstance(arm, str) else arm["id"] for arm in experiment.arms or ())
            findings = Findings(
                summary.learner,
                uses_context=policy.uses_context,
                uses_features=policy.uses_features,
                listed=listed,
            )
            _readings[summary] = key, Reading(_view(findings), findings)
        return _readings[summary][1]

    return await summary.pacer.in_thread(read)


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


def _feedback_warnings(experiment: Experiment, row: Any) -> list[LearningWarning]:
    warnings = []
    if experiment.feedback.default_payoff is None:
        cause = None
        if row.closed_choices >= 5 and row.unanswered_choices > row.closed_choices / 2:
            cause = f"{row.unanswered_choices:,} of {row.closed_choices:,} closed choices got no feedback"
        # The first window may take a day to close.
        elif experiment.learns_at_once and row.decisions >= 50 and row.position < row.decisions / 2:
            cause = f"Only {row.position:,} of {row.decisions:,} decisions have had feedback so far"
        if cause:
            message = (
                f"{cause}, and there is no default payoff, so nothing is learned from silence. If silence "
                "means no purchase, create the experiment with `feedback.default_payoff` 0."
            )
            warnings.append(LearningWarning("missing_feedback", message))
    answered = row.closed_choices - row.unanswered_choices
    if row.late_feedback > answered / 100:
        message = (
            f"Feedback arrives late: {row.late_feedback:,} came after the window had closed, and "
            f"{'was' if row.late_feedback == 1 else 'were'} not learned. Raise `feedback.window_seconds`, "
            f"which is {experiment.feedback.window_seconds:,.10g}."
        )
        warnings.append(LearningWarning("late_feedback", message))
    return warnings


def _setup_warnings(
    experiment: Experiment, row: Any, view: ResultsView, findings: Findings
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
    if view.observations < row.position:
        message = (
            f"These results cover {view.observations:,} of {row.position:,} observations. Ask again soon."
        )
        warnings.append(LearningWarning("catching_up", message))
    return warnings

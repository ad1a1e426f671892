"""Every method of both clients, written once."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from io import TextIOBase
from time import monotonic
from types import EllipsisType
from typing import IO, Any, Literal, cast

from hbandit.client import answers
from hbandit.client.arguments import (
    arms_body,
    by_arm,
    chunks_of,
    fallback_choices,
    feedback_body,
    given,
    path_of,
    policy_body,
    select_body,
)
from hbandit.client.errors import HbanditError, InvalidRequest, Unavailable, from_problem
from hbandit.client.exchange import Request
from hbandit.client.shapes import (
    Arms,
    Choice,
    Decision,
    FeedbackRequest,
    FinalPayoff,
    Id,
    LogFormat,
    NamedFeatures,
    Outcome,
    PolicySpec,
    SelectRequest,
)
from hbandit.client.steps import R, Steps, method
from hbandit.contract import limits

_FALLBACK_SECONDS = 1.0
_LOG_SECONDS = 3600.0
# Unlike None, which is a fallback's decision id.
_LEFT_OUT: Any = ...
_MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Routes:
    _timeout: float

    @method
    def select(
        self,
        experiment: str,
        arms: "Arms | None" = None,
        context: NamedFeatures | None = None,
        *,
        scores: Mapping[Any, float] | None = None,
        decision_id: Id | None = None,
        count: int = 1,
        explain: bool = False,
        defer: bool = False,
        unit: Id | None = None,
        control_arm: Id | Sequence[Id] | None = None,
        pins: Mapping[Any, Id] | None = None,
        fallback: Id | Sequence[Id] | None = None,
        timeout: float | None = None,
    ) -> Steps[Decision]:
        """Choose `count` of the arms, by default of those that `scores` ranks or else the experiment's own.

        With `fallback` (an arm, or one for each slot), a service that is down or slow gives that instead of
        an error, and `timeout` defaults to one second at most.
        """
        body = select_body(
            {
                "experiment": experiment,
                "arms": arms,
                "context": context,
                "scores": scores,
                "decision_id": decision_id,
                "count": count,
                "explain": explain,
                "defer": defer,
                "unit": unit,
                "control_arm": control_arm,
                "pins": pins,
            }
        )
        if fallback is None:
            return _decision((yield Request("POST", "/select", body, timeout=timeout)))
        seconds = min(self._timeout, _FALLBACK_SECONDS) if timeout is None else timeout
        return (yield from _select_or_fall_back(body, fallback_choices(fallback), seconds))

    @method
    def allocate(
        self,
        experiment: str,
        arms: "Arms | None" = None,
        holdings: Mapping[str, float] | None = None,
        *,
        frozen: "Arms | None" = None,
        decision_id: Id | None = None,
    ) -> Steps[answers.Allocation]:
        """Choose weights over the arms, by default the experiment's own, given the weights held now.

        The holdings in the `frozen` arms cannot be traded.
        """
        fields = {
            "experiment": experiment,
            "arms": arms,
            "holdings": by_arm(holdings),
            "frozen": arms_body(frozen, "frozen"),
            "decision_id": decision_id,
        }
        return cast(answers.Allocation, (yield Request("POST", "/allocate", select_body(fields))))

    @method
    def feedback(
        self,
        experiment: str,
        decision_id: Id | None = _LEFT_OUT,
        payoff: float | None = None,
        *,
        arm: Id | None = None,
        feedback_id: Id | None = None,
        unit: Id | None = None,
        metrics: Mapping[str, float] | None = None,
        payoffs: Mapping[str, float] | None = None,
    ) -> Steps[Outcome]:
        """Report the payoff of a decision, or of a unit's latest one. `payoffs` are an allocation's returns.

        With a fallback's `decision_id`, None, nothing is sent: `skipped`.
        """
        if decision_id is None and unit is None:
            return "skipped"
        address = {
            "experiment": experiment,
            "decision_id": None if decision_id is _LEFT_OUT else decision_id,
            "unit": unit,
        }
        fields = {
            "payoff": payoff,
            "arm": arm,
            "feedback_id": feedback_id,
            "metrics": metrics,
            "payoffs": by_arm(payoffs),
        }
        return _outcome((yield Request("POST", "/feedback", feedback_body(address | fields))))

    @method
    def activate(self, experiment: str, decision_id: Id | None) -> Steps[Outcome]:
        """Say that a deferred decision was shown, so that it is learned."""
        if decision_id is None:
            return "skipped"
        body = {"experiment": experiment, "decision_id": decision_id}
        return _outcome((yield Request("POST", "/activate", body)))

    @method
    def select_batch(self, requests: Iterable[SelectRequest]) -> Steps[list[Decision | HbanditError]]:
        """Any number of selects. One that fails has its error in its place in the list."""
        return (yield from _in_batches("/select/batch", list(map(select_body, requests)), _decision))

    @method
    def feedback_batch(self, requests: Iterable[FeedbackRequest]) -> Steps[list[Outcome | HbanditError]]:
        """Any number of payoffs. One that fails has its error in its place in the list."""
        bodies = [
            None if each.get("decision_id", "") is None and each.get("unit") is None else feedback_body(each)
            for each in requests
        ]
        results = iter((yield from _in_batches("/feedback/batch", list(filter(None, bodies)), _outcome)))
        return [next(results) if body else "skipped" for body in bodies]

    @method
    def create_experiment(
        self,
        name: str,
        *,
        policy: PolicySpec = "auto",
        goal: Literal["maximize", "minimize"] = "maximize",
        arms: "Arms | None" = None,
        dimension: int | None = None,
        feedback: answers.FeedbackRules | None = None,
        seed: int | None = None,
        control: answers.Control | None = None,
        sticky_seconds: float | None = None,
        metric_goals: Mapping[str, Literal["maximize", "minimize"]] | None = None,
        local: bool | None = None,
        rules: Sequence[Mapping[str, Any]] | None = None,
    ) -> Steps[answers.ExperimentView]:
        """Create an experiment, or return it if it exists with the same settings.

        `policy` is a name, or a mapping of `name` and the parameters.
        """
        body = given(
            name=name,
            policy=policy_body(policy),
            goal=goal,
            arms=arms_body(arms),
            dimension=dimension,
            feedback=feedback,
            seed=seed,
            control=control,
            metric_goals=metric_goals,
            sticky_seconds=sticky_seconds,
            local=local,
            rules=rules,
        )
        return cast(answers.ExperimentView, (yield Request("POST", "/experiments", body)))

    @method
    def list_experiments(self) -> Steps[list[answers.ExperimentView]]:
        """All experiments, in order of name."""
        return (yield from _all_pages("/experiments", "experiments"))

    @method
    def get_experiment(self, name: str) -> Steps[answers.ExperimentView]:
        """An experiment with its counts."""
        return cast(answers.ExperimentView, (yield Request("GET", path_of(name))))

    @method
    def update_experiment(
        self,
        name: str,
        *,
        arms: "Arms | None" = None,
        window_seconds: float | None = None,
        status: Literal["running", "frozen"] | None = None,
        policy: PolicySpec | None = None,
        revise_seconds: float | None = None,
        default_payoff: float | Literal["auto"] | EllipsisType | None = ...,
        aggregate: Literal["auto", "first", "sum"] | None = None,
        control: answers.Control | Literal[False] | None = None,
        sticky_seconds: float | None = None,
        metric_goals: Mapping[str, Literal["maximize", "minimize"]] | None = None,
        local: bool | None = None,
        rules: Sequence[Mapping[str, Any]] | None = None,
    ) -> Steps[answers.ExperimentView]:
        """Change what is given, and leave the rest.

        `control=False` removes the control, and `default_payoff=None` says that silence means nothing.
        """
        feedback = given(window_seconds=window_seconds, revise_seconds=revise_seconds, aggregate=aggregate)
        if default_payoff is not ...:
            feedback["default_payoff"] = default_payoff
        body = given(
            arms=arms_body(arms),
            feedback=feedback or None,
            status=status,
            metric_goals=metric_goals,
            policy=policy_body(policy),
            sticky_seconds=sticky_seconds,
            local=local,
            rules=rules,
        )
        if control is not None:
            body["control"] = None if control is False else control
        # The service first checks the whole log against a new policy.
        request = Request("PATCH", path_of(name), body, timeout=None if policy is None else _LOG_SECONDS)
        return cast(answers.ExperimentView, (yield request))

    @method
    def correct(self, experiment: str, payoffs: Iterable[FinalPayoff]) -> Steps[answers.Corrected]:
        """Set up to 10,000 final payoffs, all or none. A payoff of None voids its choice."""
        return (yield from _correct(experiment, {"payoffs": list(payoffs)}))

    @method
    def void(
        self, experiment: str, start: datetime | str, end: datetime | str, *, arm: Id | None = None
    ) -> Steps[answers.Corrected]:
        """Void what was decided from `start` until just before `end`. A time with no zone is UTC."""
        return (yield from _correct(experiment, _void(start, end, arm)))

    @method
    def preview_void(
        self, experiment: str, start: datetime | str, end: datetime | str, *, arm: Id | None = None
    ) -> Steps[answers.VoidPreview]:
        """What `void` would remove. Nothing is changed."""
        path = path_of(experiment, "corrections", "preview")
        answer = yield Request("POST", path, _void(start, end, arm), timeout=_LOG_SECONDS)
        return cast(answers.VoidPreview, answer)

    @method
    def erase(self, experiment: str, unit: Id) -> Steps[answers.Corrected]:
        """Void a unit's observations, and remove its id, contexts and payoffs from the database."""
        return (yield from _correct(experiment, {"erase": {"unit": unit}}))

    @method
    def changes(self, experiment: str) -> Steps[list[answers.ChangeView]]:
        """Each change of settings, correction request, import and guardrail stop, newest first."""
        return (yield from _all_pages(path_of(experiment, "changes"), "changes"))

    @method
    def put_arms(self, experiment: str, arms: "Arms") -> Steps[None]:
        """Add any number of arms to the catalogue, or replace their features. They go in parts of 1,000."""
        objects = [arm if isinstance(arm, Mapping) else {"id": arm} for arm in arms_body(arms) or ()]
        yield from _change_catalogue(experiment, "put", objects)

    @method
    def delete_arms(self, experiment: str, ids: Collection[Id]) -> Steps[None]:
        """Remove any number of arms from the catalogue."""
        yield from _change_catalogue(experiment, "delete", arms_body(ids) or [])

    @method
    def list_arms(self, experiment: str) -> Steps[list[answers.ArmObject]]:
        """The whole catalogue, in order of id."""
        return (yield from _all_pages(path_of(experiment, "arms"), "arms"))

    @method
    def delete_experiment(self, name: str) -> Steps[None]:
        """Delete an experiment with all its data."""
        # A repeat could delete a successor of the same name.
        yield Request("DELETE", path_of(name), repeatable=False)

    @method
    def state(self, experiment: str) -> Steps[answers.StateView]:
        """What the policy has learned."""
        return cast(answers.StateView, (yield Request("GET", path_of(experiment, "state"))))

    @method
    def results(self, experiment: str) -> Steps[answers.ResultsView]:
        """Each arm's mean and interval, the winner if there is one, and warnings."""
        return cast(answers.ResultsView, (yield Request("GET", path_of(experiment, "results"))))

    @method
    def get_decision(self, experiment: str, decision_id: Id) -> Steps[answers.DecisionView]:
        """One stored decision, with its feedback."""
        return cast(
            answers.DecisionView, (yield Request("GET", path_of(experiment, "decisions", decision_id)))
        )

    @method
    def evaluate(
        self,
        experiment: str,
        *,
        arm: Id | None = None,
        policy: PolicySpec | None = None,
        without: Collection[str] | None = None,
        scores: bool = False,
        last: int | None = None,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[answers.EvaluationView]:
        """Estimate from the log what one arm, the selects' scores or another policy would have earned."""
        body = given(arm=arm, policy=policy_body(policy), without=without, scores=scores or None, last=last)
        return cast(
            answers.EvaluationView,
            (yield Request("POST", path_of(experiment, "evaluate"), body, timeout=timeout)),
        )

    @method
    def import_decisions(
        self,
        experiment: str,
        source: IO[bytes] | Iterable[bytes] | bytes,
        format: LogFormat = "jsonl",
        *,
        options: Mapping[str, str | Sequence[str]] | None = None,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[answers.ImportReport]:
        """Stream a past log from a binary file or from chunks. `options` is the route's query."""
        if format not in _MEDIA_TYPES:
            raise InvalidRequest(f"format: must be csv, jsonl, parquet or xlsx, not {format!r}")
        request = Request(
            "POST",
            path_of(experiment, "import"),
            query=options,
            upload=chunks_of(source),
            media_type=_MEDIA_TYPES[format],
            repeatable=False,
            timeout=timeout,
        )
        return cast(answers.ImportReport, (yield request))

    @method
    def export_decisions(
        self,
        experiment: str,
        target: IO[bytes],
        format: LogFormat = "jsonl",
        *,
        options: Mapping[str, str | int] | None = None,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[None]:
        """Stream the log into a binary file, one row for each choice. `options` is the route's query."""
        if not hasattr(target, "write") or isinstance(target, TextIOBase):
            raise InvalidRequest('target: must be a file opened with "wb"')
        path, query = path_of(experiment, "decisions"), {**(options or {}), "format": format}
        yield Request("GET", path, query=query, download=target, repeatable=False, timeout=timeout)

    @method
    def is_ready(self) -> Steps[bool]:
        """Whether the service can make decisions now. Asks once."""
        try:
            yield Request("GET", "/readyz", retries=0)
        except Unavailable:
            return False
        return True


def _select_or_fall_back(
    body: dict[str, Any], fallback: tuple[Choice, ...], seconds: float
) -> Steps[Decision]:
    """A slow service may commit a decision that nobody sees, and would learn its default payoff.

    So the decision is deferred, and activated only once it is in hand.
    """
    deadline = monotonic() + seconds
    try:
        answer = yield Request("POST", "/select", {**body, "defer": True}, timeout=seconds, retries=1)
    except Unavailable as error:
        return Decision(None, fallback, error=error)
    if not body["defer"]:
        activation = {"experiment": body["experiment"], "decision_id": answer["decision_id"]}
        # The decision is good either way. A lost activation costs one observation, whatever its payoff.
        with suppress(Unavailable):
            yield Request("POST", "/activate", activation, timeout=deadline - monotonic(), retries=1)
    return _decision(answer)


def _void(start: datetime | str, end: datetime | str, arm: Id | None) -> dict[str, Any]:
    times = {
        name: time.isoformat() if isinstance(time, datetime) else time
        for name, time in (("from", start), ("to", end))
    }
    return {"void": given(**times, arm=arm)}


def _correct(experiment: str, body: dict[str, Any]) -> Steps[answers.Corrected]:
    request = Request("POST", path_of(experiment, "corrections"), body, timeout=_LOG_SECONDS)
    return cast(answers.Corrected, (yield request))


def _change_catalogue(experiment: str, field: str, items: list[Any]) -> Steps[None]:
    for start in range(0, len(items), limits.BATCH):
        yield Request("POST", path_of(experiment, "arms"), {field: items[start : start + limits.BATCH]})


def _all_pages(path: str, field: str) -> Steps[list[Any]]:
    found: list[Any] = []
    after = ""
    while after is not None:
        page = yield Request("GET", path, query={"after": after})
        found += page[field]
        after = page["next"]
    return found


def _in_batches(
    path: str, bodies: list[dict[str, Any]], read: Callable[[Any], R]
) -> Steps[list[R | HbanditError]]:
    results: list[R | HbanditError] = []
    for start in range(0, len(bodies), limits.BATCH):
        try:
            answer = yield Request("POST", path, {"requests": bodies[start : start + limits.BATCH]})
        except HbanditError as error:
            if not results:
                raise
            # Earlier batches are committed, and the caller must not send them again under new ids.
            return results + [error] * (len(bodies) - start)
        results += [
            from_problem(each["error"]) if "error" in each else read(each) for each in answer["results"]
        ]
    return results


def _decision(answer: Any) -> Decision:
    choices = tuple(Choice(each["arm"], each["probability"]) for each in answer["choices"])
    return Decision(
        answer["decision_id"],
        choices,
        answer.get("probabilities"),
        group=answer.get("group"),
        reused=answer.get("reused", False),
        estimates=answer.get("estimates"),
        reasons=answer.get("reasons"),
        broke=tuple(answer.get("broke", ())),
    )


def _outcome(answer: Any) -> Outcome:
    return cast(Outcome, answer["status"])

"""Every method of both clients, written once.

A method is a generator that yields requests and is sent their answers. `Client` and `AsyncClient` differ
only in how they carry a request out.
"""

import inspect
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial, wraps
from io import TextIOBase
from time import monotonic
from typing import (
    IO,
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    get_args,
    overload,
)
from urllib.parse import quote

from hbandit.client.errors import HbanditError, InvalidRequest, Unavailable, from_problem
from hbandit.client.exchange import Request
from hbandit.client.shapes import (
    Arms,
    Choice,
    Decision,
    Evaluation,
    Experiment,
    FeedbackRequest,
    FeedbackRules,
    Id,
    Imported,
    LogFormat,
    NamedFeatures,
    Outcome,
    PolicySpec,
    Results,
    SelectRequest,
    State,
)
from hbandit.contract import limits
from hbandit.ids import new_id

if TYPE_CHECKING:
    from hbandit.client.clients import AsyncClient, Client

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Steps = Generator[Request, Any, R]

_FALLBACK_SECONDS = 1.0
_LOG_SECONDS = 3600.0
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_UPLOAD_BYTES = 2**16


class _Method(Protocol[P, R_co]):
    """Tells a type checker that a method blocks on one client and is awaited on the other."""

    @overload
    def __get__(self, client: "Client", owner: Any) -> Callable[P, R_co]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: Any) -> Callable[P, Coroutine[Any, Any, R_co]]: ...


def _method(steps: Callable[Concatenate[Any, P], Steps[R]]) -> _Method[P, R]:
    @wraps(steps)
    def run(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._run(steps(client, *args, **kwargs))

    # So that help() shows what the caller gets, not the generator.
    signature = inspect.signature(steps)
    returned = get_args(signature.return_annotation)[-1]
    run.__signature__ = signature.replace(return_annotation=returned)  # type: ignore[attr-defined]
    return cast(_Method[P, R], run)


class Routes:
    _timeout: float

    @_method
    def select(
        self,
        experiment: str,
        arms: "Arms | None" = None,
        context: NamedFeatures | None = None,
        *,
        decision_id: Id | None = None,
        count: int = 1,
        explain: bool = False,
        defer: bool = False,
        fallback: Id | Sequence[Id] | None = None,
        timeout: float | None = None,
    ) -> Steps[Decision]:
        """Choose `count` of the arms, by default of the experiment's own.

        With `fallback` (an arm, or one for each slot), a service that is down or slow gives that instead of
        an error, and `timeout` defaults to one second at most.
        """
        body = _select_body(
            {
                "experiment": experiment,
                "arms": arms,
                "context": context,
                "decision_id": decision_id,
                "count": count,
                "explain": explain,
                "defer": defer,
            }
        )
        if fallback is None:
            return _decision((yield Request("POST", "/select", body, timeout=timeout)))
        seconds = min(self._timeout, _FALLBACK_SECONDS) if timeout is None else timeout
        return (yield from _select_or_fall_back(body, _fallback_choices(fallback), seconds))

    @_method
    def feedback(
        self,
        experiment: str,
        decision_id: Id | None,
        payoff: float,
        *,
        arm: Id | None = None,
        feedback_id: Id | None = None,
    ) -> Steps[Outcome]:
        """Report a choice's payoff. With a fallback's `decision_id`, None, nothing is sent: `skipped`."""
        if decision_id is None:
            return "skipped"
        fields = {"decision_id": decision_id, "payoff": payoff, "arm": arm, "feedback_id": feedback_id}
        return _outcome(
            (yield Request("POST", "/feedback", _feedback_body({"experiment": experiment, **fields})))
        )

    @_method
    def activate(self, experiment: str, decision_id: Id | None) -> Steps[Outcome]:
        """Say that a deferred decision was shown, so that it is learned."""
        if decision_id is None:
            return "skipped"
        body = {"experiment": experiment, "decision_id": decision_id}
        return _outcome((yield Request("POST", "/activate", body)))

    @_method
    def select_batch(self, requests: Iterable[SelectRequest]) -> Steps[list[Decision | HbanditError]]:
        """Any number of selects. One that fails has its error in its place in the list."""
        return (yield from _in_batches("/select/batch", list(map(_select_body, requests)), _decision))

    @_method
    def feedback_batch(self, requests: Iterable[FeedbackRequest]) -> Steps[list[Outcome | HbanditError]]:
        """Any number of payoffs. One that fails has its error in its place in the list."""
        bodies = [None if each.get("decision_id", "") is None else _feedback_body(each) for each in requests]
        results = iter((yield from _in_batches("/feedback/batch", list(filter(None, bodies)), _outcome)))
        return [next(results) if body else "skipped" for body in bodies]

    @_method
    def create_experiment(
        self,
        name: str,
        *,
        policy: PolicySpec = "auto",
        goal: Literal["maximize", "minimize"] = "maximize",
        arms: "Arms | None" = None,
        dimension: int | None = None,
        feedback: FeedbackRules | None = None,
        seed: int | None = None,
    ) -> Steps[Experiment]:
        """Create an experiment, or return it if it exists with the same settings.

        `policy` is a name, or a mapping of `name` and the parameters.
        """
        body = _given(
            name=name,
            policy=_policy_body(policy),
            goal=goal,
            arms=_arms_body(arms),
            dimension=dimension,
            feedback=feedback,
            seed=seed,
        )
        return cast(Experiment, (yield Request("POST", "/experiments", body)))

    @_method
    def list_experiments(self) -> Steps[list[Experiment]]:
        """All experiments, in order of name."""
        found: list[Experiment] = []
        after = ""
        while after is not None:
            page = yield Request("GET", "/experiments", query={"after": after})
            found += page["experiments"]
            after = page["next"]
        return found

    @_method
    def get_experiment(self, name: str) -> Steps[Experiment]:
        """An experiment with its counts."""
        return cast(Experiment, (yield Request("GET", _path(name))))

    @_method
    def update_experiment(
        self,
        name: str,
        *,
        arms: "Arms | None" = None,
        window_seconds: float | None = None,
        status: Literal["running", "frozen"] | None = None,
    ) -> Steps[Experiment]:
        """Change what is given, and leave the rest."""
        feedback = _given(window_seconds=window_seconds) or None
        body = _given(arms=_arms_body(arms), feedback=feedback, status=status)
        return cast(Experiment, (yield Request("PATCH", _path(name), body)))

    @_method
    def delete_experiment(self, name: str) -> Steps[None]:
        """Delete an experiment with all its data."""
        # A repeat could delete a successor of the same name.
        yield Request("DELETE", _path(name), repeatable=False)

    @_method
    def state(self, experiment: str) -> Steps[State]:
        """What the policy has learned."""
        return cast(State, (yield Request("GET", _path(experiment, "state"))))

    @_method
    def results(self, experiment: str) -> Steps[Results]:
        """Each arm's mean and interval, the winner if there is one, and warnings."""
        return cast(Results, (yield Request("GET", _path(experiment, "results"))))

    @_method
    def get_decision(self, experiment: str, decision_id: Id) -> Steps[dict[str, Any]]:
        """One stored decision, with its feedback."""
        return cast(dict[str, Any], (yield Request("GET", _path(experiment, "decisions", decision_id))))

    @_method
    def evaluate(
        self,
        experiment: str,
        *,
        arm: Id | None = None,
        policy: PolicySpec | None = None,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[Evaluation]:
        """Estimate from the log what one arm, or another policy, would have earned."""
        body = _given(arm=arm, policy=_policy_body(policy))
        return cast(Evaluation, (yield Request("POST", _path(experiment, "evaluate"), body, timeout=timeout)))

    @_method
    def import_decisions(
        self,
        experiment: str,
        source: IO[bytes] | Iterable[bytes] | bytes,
        format: LogFormat = "jsonl",
        *,
        options: Mapping[str, str | Sequence[str]] | None = None,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[Imported]:
        """Stream a past log from a binary file or from chunks. `options` is the route's query."""
        if format not in _MEDIA_TYPES:
            raise InvalidRequest(f"format: must be csv or jsonl, not {format!r}")
        request = Request(
            "POST",
            _path(experiment, "import"),
            query=options,
            upload=_chunks(source),
            media_type=_MEDIA_TYPES[format],
            repeatable=False,
            timeout=timeout,
        )
        return cast(Imported, (yield request))

    @_method
    def export_decisions(
        self,
        experiment: str,
        target: IO[bytes],
        format: LogFormat = "jsonl",
        *,
        timeout: float = _LOG_SECONDS,
    ) -> Steps[None]:
        """Stream the log into a binary file, one row for each choice."""
        if not hasattr(target, "write") or isinstance(target, TextIOBase):
            raise InvalidRequest('target: must be a file opened with "wb"')
        path, query = _path(experiment, "decisions"), {"format": format}
        yield Request("GET", path, query=query, download=target, repeatable=False, timeout=timeout)

    @_method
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
        activation = {"experiment": body["experiment"], "decision_id": body["decision_id"]}
        # The decision is good either way. A lost activation costs one observation, whatever its payoff.
        with suppress(Unavailable):
            yield Request("POST", "/activate", activation, timeout=deadline - monotonic(), retries=1)
    return _decision(answer)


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


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _path(name: str, *parts: Id) -> str:
    # The service decodes a path before it routes it, so quoting cannot keep these apart from other routes.
    if not name or "/" in str(name):
        raise InvalidRequest(f"experiment: {name!r} is no name; use letters, digits, '.', '_' and '-'")
    # Dots too, or the id ".." would name the parent.
    return "/experiments/" + "/".join(
        quote(str(part), safe="").replace(".", "%2E") for part in (name, *parts)
    )


def _policy_body(policy: PolicySpec | None) -> Mapping[str, Any] | None:
    return {"name": policy} if isinstance(policy, str) else policy


def _arms_body(arms: Any) -> list[Any] | None:
    if arms is None:
        return None
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise InvalidRequest("arms: must be a list of arms, a mapping of ids to features, or a (K, d) array")
    if isinstance(arms, set | frozenset):
        # A retry from another process must send them in the same order.
        arms = sorted(arms, key=str)
    if getattr(arms, "ndim", 1) == 2:
        arms = dict(enumerate(arms.__array__()))
    if isinstance(arms, Mapping):
        return [_arm_body(arm, features) for arm, features in arms.items()]
    return [_arm_body(arm.id, arm.features) if hasattr(arm, "features") else arm for arm in arms]


def _arm_body(arm: Id, features: object) -> object:
    return arm if features is None else {"id": arm, "features": features}


def _select_body(request: Mapping[str, Any]) -> dict[str, Any]:
    return {"decision_id": new_id(), **_given(**{**request, "arms": _arms_body(request.get("arms"))})}


def _feedback_body(request: Mapping[str, Any]) -> dict[str, Any]:
    return {"feedback_id": new_id(), **_given(**request)}


def _fallback_choices(fallback: Id | Sequence[Id]) -> tuple[Choice, ...]:
    arms = fallback if isinstance(fallback, Iterable) and not isinstance(fallback, str) else [fallback]
    if not (choices := tuple(Choice(str(arm), 1.0) for arm in arms)):
        raise InvalidRequest("fallback: the list is empty; give at least one arm")
    return choices


def _chunks(source: IO[bytes] | Iterable[bytes] | bytes) -> Iterable[bytes]:
    if isinstance(source, bytes):
        return [source]
    if hasattr(source, "read") and isinstance(source.read(0), bytes):
        return iter(partial(source.read, _UPLOAD_BYTES), b"")
    if hasattr(source, "read") or isinstance(source, str) or not isinstance(source, Iterable):
        raise InvalidRequest('source: must be bytes, or a file opened with "rb"')
    return source


def _decision(answer: Any) -> Decision:
    choices = tuple(Choice(each["arm"], each["probability"]) for each in answer["choices"])
    return Decision(answer["decision_id"], choices, answer.get("probabilities"))


def _outcome(answer: Any) -> Outcome:
    return cast(Outcome, answer["status"])

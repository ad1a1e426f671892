"""Why a request is refused. The edges turn these into problem documents."""

from typing import ClassVar


class Refusal(Exception):
    """`code` is stable; `detail` names the field, the cause and the remedy."""

    status: ClassVar[int]

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422

    def __init__(self, detail: str, code: str = "invalid_input") -> None:
        super().__init__(code, detail)


class Unavailable(Refusal):
    """The same request may succeed later. It may also have been committed, which its ids make safe."""

    status = 503


class DatabaseUnavailable(Unavailable):
    """`reason` is for the operator: it may name hosts and users, so callers are not shown it."""

    def __init__(self, reason: str) -> None:
        super().__init__("database_unavailable", "the database did not answer; retry with the same ids")
        self.reason = reason


def unknown_experiment(name: str) -> NotFound:
    return NotFound(
        "unknown_experiment", f"experiment: {name!r} does not exist; create it with POST /experiments"
    )


def unknown_decision(decision_id: str) -> NotFound:
    return NotFound(
        "unknown_decision",
        f"decision_id: this experiment has no decision {decision_id!r}; use the id that /select returned",
    )

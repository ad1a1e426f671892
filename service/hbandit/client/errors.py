"""Everything that the client raises."""

from collections.abc import Mapping
from typing import Any


class HbanditError(Exception):
    """`detail` names the cause and the remedy, `code` is stable, and `status` is None without an answer."""

    def __init__(self, detail: str, code: str = "invalid_input", status: int | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status


class InvalidRequest(HbanditError):
    """Bad input. Nothing was changed."""


class Unauthorized(HbanditError):
    """The key is missing or unknown, or may not do this."""


class NotFound(HbanditError):
    """The experiment or decision does not exist."""


class Conflict(HbanditError):
    """The name or id was already used for something else."""


class Unavailable(HbanditError):
    """The service is down, slow or overloaded. The request may have been committed all the same."""

    retry_after: float = 0.0


_BY_STATUS = {
    401: Unauthorized,
    403: Unauthorized,
    404: NotFound,
    408: Unavailable,
    409: Conflict,
    429: Unavailable,
}


def from_problem(problem: Mapping[str, Any]) -> HbanditError:
    status = problem["status"]
    kind = _BY_STATUS.get(status, InvalidRequest if 300 <= status < 500 else Unavailable)
    return kind(problem["detail"], problem["code"], status)

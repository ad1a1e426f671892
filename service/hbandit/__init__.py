"""The client of an hbandit service.

The names below are the public interface, with `tabular.read_numbers`. Everything else may change between
releases.
"""

from hbandit.client.clients import AsyncClient, Client
from hbandit.client.errors import Conflict, HbanditError, InvalidRequest, NotFound, Unauthorized, Unavailable
from hbandit.client.shapes import Choice, Decision, FeedbackRequest, SelectRequest

__all__ = [
    "AsyncClient",
    "Choice",
    "Client",
    "Conflict",
    "Decision",
    "FeedbackRequest",
    "HbanditError",
    "InvalidRequest",
    "NotFound",
    "SelectRequest",
    "Unauthorized",
    "Unavailable",
]

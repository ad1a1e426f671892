"""Ids for decisions and feedback."""

import os
import time
from base64 import b64encode
from string import ascii_lowercase, ascii_uppercase, digits

# Base 64 whose characters are safe in a URL and sort as their values do.
_IN_ORDER = bytes.maketrans(
    f"{ascii_uppercase}{ascii_lowercase}{digits}+/".encode(),
    f"-{digits}{ascii_uppercase}_{ascii_lowercase}".encode(),
)

# Starts a `feedback_id` that a program made so that it can retry, and that names no part of a payoff.
RETRY_MARK = "retry:"


def new_id() -> str:
    """The millisecond in 7 characters, so that an index grows at its end, then 72 random bits in 12.

    One more character would add 8 bytes to each of Postgres's index entries.
    """
    millisecond = b64encode((time.time_ns() // 1_000_000).to_bytes(6))[1:]
    return (millisecond + b64encode(os.urandom(9))).translate(_IN_ORDER).decode()

"""Ids for decisions and feedback."""

import os
import time


def new_id() -> str:
    """28 hex digits: the millisecond, so that an index grows at its end, then 64 random bits."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(8).hex()}"

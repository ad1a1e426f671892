"""Prometheus metrics. No label holds users' text, so the number of series is fixed."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

REQUEST_SECONDS = Histogram(
    "hbandit_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
DECISIONS = Counter("hbandit_decisions", "Decisions committed")
FEEDBACK = Counter("hbandit_feedback", "Feedback acknowledged", ["status"])
OBSERVATIONS = Counter("hbandit_observations", "Observations appended to a log")
WINDOWS_CLOSED = Counter("hbandit_windows_closed", "Decisions whose window was closed")
GROUP_SIZE = Histogram(
    "hbandit_group_size", "Requests that shared a commit", ["kind"], buckets=(1, 4, 16, 64, 256, 1024)
)
DAMAGED_SNAPSHOTS = Counter("hbandit_damaged_snapshots", "Snapshots that failed their checksum")
POLICY_FAULTS = Counter("hbandit_policy_faults", "Exceptions that a policy or a summary raised", ["step"])
GUARDRAIL_STOPS = Counter("hbandit_guardrail_stops", "Policies that a guardrail has switched off")
REBUILD_SECONDS = Histogram(
    "hbandit_rebuild_seconds", "Time to rebuild a model", ["kind"], buckets=(0.1, 1, 10, 60, 600, 3600)
)


def exposition() -> bytes:
    """The metrics of this process or, under `--workers`, of all of them."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)

"""Bandit policies for heavy-tailed payoffs, in numpy alone: no I/O, no clock, no hidden random state.

The names below are the public interface, with those that `allocation`, `scenarios` and `settings` export.
Everything else may change between releases.
"""

from hbalgo.errors import InvalidInput, UnknownSnapshotFormat
from hbalgo.offer import Arm, Observation, Offer
from hbalgo.policy import Choice, Description, Explanation, Policy, Problem, Snapshot, choose, decision_rng
from hbalgo.registry import ALLOCATING_POLICIES, POLICIES, create_policy

__all__ = [
    "ALLOCATING_POLICIES",
    "POLICIES",
    "Arm",
    "Choice",
    "Description",
    "Explanation",
    "InvalidInput",
    "Observation",
    "Offer",
    "Policy",
    "Problem",
    "Snapshot",
    "UnknownSnapshotFormat",
    "choose",
    "create_policy",
    "decision_rng",
]

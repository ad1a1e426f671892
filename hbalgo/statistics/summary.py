"""A digest of an experiment's observations, of bounded size, from which results are made."""

import numpy as np

from hbalgo.offer import Observation
from hbalgo.policy import Problem, Snapshot


class Summary:
    """Follows the log like a policy."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.count = 0
        self.total = 0.0

    def update(self, observation: Observation, decided_at: float) -> None:
        self.count += 1
        self.total += observation.payoff

    def snapshot(self) -> Snapshot:
        return Snapshot(1, {"totals": np.array([self.count, self.total])})

    def restore(self, snapshot: Snapshot) -> None:
        count, self.total = snapshot.arrays_in_format(1)["totals"].tolist()
        self.count = int(count)

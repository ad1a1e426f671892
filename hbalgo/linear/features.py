"""From an offer's arms to the vectors that a linear policy regresses on."""

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.offer import ArmSet, Floats
from hbalgo.policy import MAX_DIMENSION, Problem


class Features:
    """An arm's own vector; for a bare id, that of the initial arm, which is one-hot if it had none."""

    def __init__(self, policy: str, problem: Problem) -> None:
        self._policy = policy
        initial = problem.arms
        self._initial: dict[str, Floats] = {}
        if initial is not None and initial.vectors is None and problem.dimension in (None, len(initial)):
            if len(initial) > MAX_DIMENSION:
                raise InvalidInput(
                    f"arms: {policy} takes at most {MAX_DIMENSION} arms without vectors, not {len(initial)}; "
                    "give them feature vectors, or use the `auto` policy"
                )
            self.dimension = len(initial)
            self._initial = dict(zip(initial.ids, np.eye(len(initial)), strict=True))
        elif problem.dimension is None:
            raise InvalidInput(
                f"dimension: {policy} needs the length of the feature vectors, or `arms` to treat as one-hot"
            )
        else:
            self.dimension = problem.dimension
            if initial is not None and initial.vectors is not None:
                rows = np.flatnonzero(initial.has_vector)
                self._initial = {initial.ids[row]: initial.vectors[row] for row in rows}

    def check(self, arms: ArmSet) -> None:
        if arms.named is not None:
            raise InvalidInput(
                f"arms: {self._policy} takes no named features; "
                f"send vectors of {self.dimension} numbers, or use the `auto` policy"
            )
        if arms.derived(_all_have_vectors):
            return
        for arm_id, has_vector in zip(arms.ids, arms.has_vector.tolist(), strict=True):
            if not has_vector and arm_id not in self._initial:
                raise InvalidInput(
                    f"arms: {arm_id!r} has no feature vector, and was given none at creation; {self._policy} "
                    "takes vectors of `dimension` numbers, or bare ids from the `arms` given at creation"
                )

    def of_arm(self, arms: ArmSet, index: int) -> Floats:
        """(d,) for one of the checked arms."""
        if arms.vectors is not None and arms.has_vector[index]:
            vector: Floats = arms.vectors[index]
            return vector
        return self._initial[arms.ids[index]]

    def of_arms(self, arms: ArmSet) -> Floats:
        """(K, d) for checked arms."""
        if arms.vectors is not None and arms.derived(_all_have_vectors):
            return arms.vectors
        return np.array([self.of_arm(arms, index) for index in range(len(arms))])


def _all_have_vectors(arms: ArmSet) -> bool:
    return bool(arms.has_vector.all())

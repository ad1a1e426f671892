"""Who makes the decisions: a policy in this process, or an experiment on a service.

Given the same seed, decision ids and order of feedback, both make the same choices.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from hbalgo import Choice, Observation, Offer, Problem, choose, create_policy, decision_rng
from hbandit import Client, FeedbackRequest, HbanditError, SelectRequest
from hbandit.client.answers import FeedbackRules

R = TypeVar("R")

# Each payoff is learned on arrival and silence means nothing, as in process, however late feedback is.
FEEDBACK_RULES: FeedbackRules = {"default_payoff": None, "aggregate": "first", "revise_seconds": 0}


class Player(Protocol):
    """Both methods take their items by decision id."""

    def select(self, offers: Mapping[str, Offer]) -> list[Choice]: ...

    def feedback(self, observations: Mapping[str, Observation]) -> None: ...


class InProcess:
    def __init__(self, policy: Mapping[str, Any], problem: Problem, seed: int) -> None:
        self._policy = create_policy(problem=problem, **policy)
        self._seed = seed

    def select(self, offers: Mapping[str, Offer]) -> list[Choice]:
        return [
            choose(self._policy, offer, 1, decision_rng(self._seed, decision_id))[0]
            for decision_id, offer in offers.items()
        ]

    def feedback(self, observations: Mapping[str, Observation]) -> None:
        for observation in observations.values():
            self._policy.check_observation(observation)
            self._policy.update(observation)


class OverHttp:
    """Creates the experiment `name`, and leaves it on the service to be looked at."""

    def __init__(
        self, client: Client, name: str, policy: Mapping[str, Any], problem: Problem, seed: int
    ) -> None:
        self._client = client
        self._name = name
        self._own_arms = problem.arms
        client.create_experiment(
            name,
            policy=policy,
            goal=problem.goal,
            arms=problem.arms,
            dimension=problem.dimension,
            feedback=FEEDBACK_RULES,
            seed=seed,
        )

    def select(self, offers: Mapping[str, Offer]) -> list[Choice]:
        requests = [
            SelectRequest(
                experiment=self._name,
                decision_id=decision_id,
                arms=None if offer.arms is self._own_arms else offer.arms,
                context=offer.context or None,
            )
            for decision_id, offer in offers.items()
        ]
        decisions = send(requests, self._client.select, self._client.select_batch)
        return [Choice(each.arm, each.probability) for each in decisions]

    def feedback(self, observations: Mapping[str, Observation]) -> None:
        requests = [
            FeedbackRequest(experiment=self._name, decision_id=decision_id, payoff=observation.payoff)
            for decision_id, observation in observations.items()
        ]
        send(requests, self._client.feedback, self._client.feedback_batch)


def send(
    requests: Sequence[Any], alone: Callable[..., R], in_batch: Callable[[Any], list[R | HbanditError]]
) -> list[R]:
    """A lone request takes the route that an application's would. Any error ends the run."""
    results = [alone(**requests[0])] if len(requests) == 1 else in_batch(requests)
    for result in results:
        if isinstance(result, HbanditError):
            raise result
    return [result for result in results if not isinstance(result, HbanditError)]

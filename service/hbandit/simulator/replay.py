"""One run: a scenario's rounds played in turn, with feedback that may come late."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from itertools import islice
from threading import Event, Lock

from hbalgo import Observation
from hbalgo.scenarios import Scenario, Score, noise_rng
from hbandit.simulator.players import Player


@dataclass(frozen=True)
class Pace:
    """How decisions and their feedback overlap.

    Attributes:
        delay: a payoff is reported once this many more decisions have been made.
        batch: decisions made together, before any of their feedback.
        concurrency: callers at once. Above 1 the order of feedback, and so the run, is not repeatable.
    """

    delay: int = 0
    batch: int = 1
    concurrency: int = 1


class Replay:
    """Decision ids are the rounds' numbers. Every policy meets the same payoffs under one seed."""

    def __init__(self, scenario: Scenario, player: Player, seed: int, pace: Pace) -> None:
        self.score = Score(scenario)
        self.arms: list[str] = []
        # Each round's mean over the arms: what random choice would earn there.
        self.random_payoffs: list[float] = []
        self._player = player
        self._pace = pace
        self._rounds = enumerate(scenario.rounds(noise_rng(seed)))
        self._waiting: deque[tuple[str, Observation]] = deque()
        self._lock = Lock()
        self._stopped = Event()

    def run(self, advance: Callable[[int], None] = lambda rounds: None) -> None:
        """Play to the end and report every payoff. `advance` is told of each batch of rounds."""
        if self._pace.concurrency == 1:
            self._play(advance)
        else:
            with ThreadPoolExecutor(self._pace.concurrency) as pool:
                try:
                    callers = [pool.submit(self._play, advance) for _ in range(self._pace.concurrency)]
                    for caller in as_completed(callers):
                        caller.result()
                finally:
                    self._stopped.set()
        self._player.feedback(dict(self._waiting))

    def _play(self, advance: Callable[[int], None]) -> None:
        while not self._stopped.is_set():
            with self._lock:
                rounds = {str(number): each for number, each in islice(self._rounds, self._pace.batch)}
            if not rounds:
                return
            choices = self._player.select({decision_id: each.offer for decision_id, each in rounds.items()})
            with self._lock:
                # As in the service, the decisions of a batch share their time.
                time = len(self.arms)
                for (decision_id, played), choice in zip(rounds.items(), choices, strict=True):
                    self.score.add(played, played.offer.arms.index[choice.arm])
                    self.arms.append(choice.arm)
                    self.random_payoffs.append(float(played.payoffs.mean()))
                    payoff = self.score.payoffs[-1]
                    observation = Observation(played.offer, choice.arm, payoff, choice.probability, 0, time)
                    self._waiting.append((decision_id, observation))
                due = dict(self._waiting.popleft() for _ in range(len(self._waiting) - self._pace.delay))
                advance(len(rounds))
            self._player.feedback(due)

"""The time of one select and one update in process, with each library called as its manual shows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from bayesianbandits import NormalInverseGammaRegressor
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

from benchmarks.pages import machine, table
from benchmarks.regret import worlds
from benchmarks.regret.context_peers import CROSSED, crossed_lines
from benchmarks.regret.peers import vw_lines
from hbalgo import Arm, Observation, Offer, Problem, choose, create_policy
from hbalgo.offer import ArmSet
from hbalgo.scenarios import noise_rng
from hbalgo.scenarios.scenario import Round

ROUNDS = 5000
REPETITIONS = 2
DIMENSION = 10
OFFERED, ITEMS, REQUESTS = 20, 5000, 2000

Library = Callable[[list[Round], np.random.Generator], None]


def auto(rounds: list[Round], rng: np.random.Generator) -> None:
    """It pays for checking each offer, as VW does for parsing it."""
    first = rounds[0].offer.arms
    policy, given = (
        create_policy("auto", Problem(dimension=None if first.vectors is None else DIMENSION)),
        None,
    )
    for played in rounds:
        if played.offer.arms is not given:
            given = played.offer.arms
            arms = ArmSet(given if given.vectors is None else given.vectors)
        offer = Offer(arms, played.offer.context)
        (choice,) = choose(policy, offer, 1, rng)
        policy.update(
            Observation(offer, choice.arm, played.payoffs[arms.index[choice.arm]], choice.probability)
        )


def vowpal_wabbit(rounds: list[Round], rng: np.random.Generator) -> None:
    shared = bool(rounds[0].offer.context)
    workspace = Workspace(CROSSED if shared else "--cb_explore_adf --quiet")
    offer: Offer | None = None
    for played in rounds:
        if played.offer is not offer:
            offer = played.offer
            lines = crossed_lines(offer) if shared else vw_lines(offer.arms)
        probabilities = workspace.predict(lines)
        cumulative = np.cumsum(probabilities)
        index = cumulative.searchsorted(rng.random() * cumulative[-1])
        label = f"0:{-played.payoffs[index]}:{probabilities[index]} {lines[shared + index]}"
        workspace.learn([*lines[: shared + index], label, *lines[shared + index + 1 :]])


def mabwiser(rounds: list[Round], rng: np.random.Generator) -> None:
    bandit = MAB([0], LearningPolicy.LinUCB())
    bandit.fit([0], [0.0], np.zeros((1, DIMENSION)))
    for played in rounds:
        vectors = played.offer.arms.vectors
        index = np.argmax([scores[0] for scores in bandit.predict_expectations(vectors)])
        bandit.partial_fit([0], [played.payoffs[index]], vectors[index : index + 1])


def bayesianbandits(rounds: list[Round], rng: np.random.Generator) -> None:
    model = NormalInverseGammaRegressor(random_state=rng)
    for played in rounds:
        vectors = played.offer.arms.vectors
        index = model.sample(vectors)[0].argmax()
        model.partial_fit(vectors[index : index + 1], played.payoffs[index : index + 1])


def _shelves() -> list[Round]:
    rng, rounds = np.random.default_rng(0), []
    numbers, kinds = (
        rng.random((ITEMS, 7)),
        np.char.add("kind-", rng.integers(12, size=(ITEMS, 3)).astype(str)),
    )
    items = [
        Arm(f"item-{index}", dict(zip("abcdefghij", [*numbers[index], *kinds[index]], strict=True)))
        for index in range(ITEMS)
    ]
    for _ in range(REQUESTS):
        offered = rng.choice(ITEMS, OFFERED, replace=False)
        context = {"country": str(rng.integers(5)), "device": str(rng.integers(3)), "basket": rng.random()}
        means = numbers[offered, 0]
        rounds.append(Round(Offer([items[index] for index in offered], context), means, rng.normal(means)))
    return rounds


def _cases(data: Path | None) -> Iterator[tuple[str, list[Round], list[Library]]]:
    def rounds(name: str) -> list[Round]:
        return list(replace(worlds.create(name, 0, data), horizon=ROUNDS).rounds(noise_rng(0)))

    for label, name in (("the same", "S1"), ("new each round", "wild")):
        yield (
            f"20 × 10 vectors, {label} (`{name}`)",
            rounds(name),
            [auto, vowpal_wabbit, mabwiser, bayesianbandits],
        )
    for name in worlds.TABLES if data else ():
        yield f"`{name}`", rounds(name), [auto, vowpal_wabbit]
    yield (
        f"{OFFERED} of {ITEMS:,} items with 10 named features, and a context",
        _shelves(),
        [auto, vowpal_wabbit],
    )


def _microseconds(run: Library, rounds: list[Round]) -> float:
    started = process_time()
    run(rounds, np.random.default_rng(0))
    return (process_time() - started) / len(rounds) * 1e6


def measure(data: Path | None) -> str:
    rows = []
    for label, rounds, libraries in _cases(data):
        times = np.min(
            [[_microseconds(run, rounds) for run in libraries] for _ in range(REPETITIONS)], axis=0
        )
        cells = [f"{each:,.0f}" for each in times]
        rows.append([label, *cells, *[""] * (4 - len(cells)), f"{times[0] / times[1]:.2f}"])
    header = ["CPU µs a round", "`auto`", "VW", "MABWiser", "bayesianbandits", "`auto` ÷ VW"]
    missing = "" if data else " The real tables were not run: they need `--data`."
    return f"{table(header, rows)}\n\nMeasured on {machine()}.{missing}"

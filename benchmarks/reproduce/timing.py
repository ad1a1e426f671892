"""The time of Table 3.2, and TOFU's update late against early. Needs a quiet machine for under a minute."""

from itertools import islice
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.pages import machine, rewrite, table
from benchmarks.reproduce import PAGE
from benchmarks.reproduce.growth import fitted_exponent
from benchmarks.reproduce.runs import LABELS, Run
from hbalgo import Observation
from hbalgo.scenarios import noise_rng, play

HORIZONS = (1000, 4000, 16_000)
CLAIMED_TIME = {"mom": "T", "menu": "T ln T", "crt": "T", "tofu": "T²"}
EARLY, LATE, WINDOW, REPETITIONS = 1000, 100_000, 500, 9


def run_seconds(policy_name: str, horizon: int) -> float:
    run = Run("S3", policy_name, horizon=horizon)
    scenario = run.scenario()
    policy, started = run.new_policy(), process_time()
    play(policy, scenario, 0)
    return process_time() - started


def update_seconds(starts: tuple[int, ...]) -> list[float]:
    """TOFU's mean update in the window after each start: the best of interleaved repetitions."""
    run, rng = Run("S3", "tofu", horizon=max(starts) + WINDOW), np.random.default_rng(0)
    scenario = run.scenario()
    observations = [
        Observation(played.offer, str(arm), played.payoffs[arm])
        for played, arm in zip(
            scenario.rounds(noise_rng(0)), rng.integers(20, size=scenario.horizon), strict=True
        )
    ]
    policy, snapshots = run.new_policy(), {}
    for learned, observation in enumerate(islice(observations, max(starts)), start=1):
        policy.update(observation)
        if learned in starts:
            snapshots[learned] = policy.snapshot()

    def window(start: int) -> float:
        policy.restore(snapshots[start])
        started = process_time()
        for observation in observations[start : start + WINDOW]:
            policy.update(observation)
        return (process_time() - started) / WINDOW

    best: list[float] = np.min([[window(start) for start in starts] for _ in range(REPETITIONS)], 0).tolist()
    return best


def main() -> None:
    rows = []
    for policy, claimed in CLAIMED_TIME.items():
        seconds = [run_seconds(policy, horizon) for horizon in HORIZONS]
        exponent = fitted_exponent(HORIZONS, seconds)
        rows.append([LABELS[policy], claimed, *(f"{each:.2f}" for each in seconds), f"{exponent:.2f}"])
    header = ["CPU seconds on S3", "Claimed", *(f"T = {each:,}" for each in HORIZONS), "Fitted exponent"]
    early, late = update_seconds((EARLY, LATE))
    text = (
        f"{table(header, rows)}\n\n"
        f"A TOFU update takes {early * 1e6:.0f} µs at t = {EARLY:,} and {late * 1e6:.0f} µs at t = {LATE:,}: "
        f"a ratio of {late / early:.2f}. Measured on {machine()}."
    )
    print(text)
    rewrite(PAGE, "timing", text)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

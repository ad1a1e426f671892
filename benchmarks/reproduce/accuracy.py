"""Long runs against independent arithmetic: TOFU's folding, and a million nearly collinear updates."""

import numpy as np

from benchmarks.pages import rewrite, table
from benchmarks.reproduce import PAGE
from benchmarks.reproduce.runs import LABELS, Run, Runner
from hbalgo import Observation, Offer, Problem, choose, create_policy
from hbalgo.scenarios import noise_rng
from tests.hbalgo.linear import transcriptions

UPDATES = 1_000_000
_MOMENTS = {"moment_order": 2, "moment_bound": 1e4, "horizon": UPDATES, "theta_bound": 1}
_PARAMETERS = {"oful": {"noise_scale": 1, "arm_bound": 400, "theta_bound": 1}}


def folding_error(world: str) -> tuple[float, int]:
    """The largest difference from the literal θ̂, looking every 50 rounds, and the most rows kept."""
    run, rng = Run(world, "tofu"), np.random.default_rng(0)
    scenario = run.scenario()
    policy = run.new_policy()
    parameters = {name: value for name, value in vars(policy.settings).items() if name != "exploration"}
    vectors, payoffs = (
        np.zeros((scenario.horizon, scenario.problem.dimension or 0)),
        np.zeros(scenario.horizon),
    )
    error, most_kept = 0.0, 0
    for t, played in enumerate(scenario.rounds(noise_rng(0)), start=1):
        arm = choose(policy, played.offer, 1, rng)[0].arm
        assert played.offer.arms.vectors is not None
        vectors[t - 1], payoffs[t - 1] = played.offer.arms.vectors[int(arm)], played.payoffs[int(arm)]
        policy.update(Observation(played.offer, arm, payoffs[t - 1]))
        state = policy.describe().state
        most_kept = max(most_kept, state["kept_observations"])
        if t % 50 == 0:
            literal = transcriptions.tofu(vectors[:t], payoffs[:t], **parameters)[0]
            error = max(error, float(np.abs(state["theta"] - literal).max()))
    return error, most_kept


def collinear_error(name: str, updates: int) -> tuple[float, float]:
    """Relative errors of θ̂ and of the arms' fitted means, against least squares by SVD.

    Payoffs are under every threshold and equal within an epoch, so each policy is plain ridge regression.
    """
    rng, dimension = np.random.default_rng(0), 10
    vectors = 100 * rng.uniform(0.5, 1, dimension) * (1 + 1e-6 * rng.normal(size=(50, dimension)))
    policy = create_policy(name, Problem(dimension=dimension), **_PARAMETERS.get(name, _MOMENTS))
    offer, length = Offer(vectors), policy.describe().state.get("epoch_length", 1)
    arms, payoffs = rng.integers(50, size=updates // length), rng.random(updates // length)
    for arm, payoff in zip(arms.tolist(), payoffs.tolist(), strict=True):
        observation = Observation(offer, str(arm), payoff)
        for _ in range(length):
            policy.update(observation)
    stacked = np.vstack([vectors[arms], np.eye(dimension)]), np.append(payoffs, np.zeros(dimension))
    expected = np.linalg.lstsq(*stacked)[0]
    error = policy.describe().state["theta"] - expected
    fitted_error = np.abs(vectors @ error / (vectors @ expected)).max()
    return float(np.linalg.norm(error) / np.linalg.norm(expected)), float(fitted_error)


def report(runner: Runner) -> None:
    folded = {world: runner.once(folding_error, world) for world in ("S3", "S4")}
    rows = [[world, f"{error:.0e}", kept] for world, (error, kept) in folded.items()]
    rewrite(PAGE, "folding", table(["World", "Largest difference in θ̂", "Most rows kept"], rows))
    rows = [
        [LABELS[name], *(f"{error:.0e}" for error in runner.once(collinear_error, name, UPDATES))]
        for name in ("menu", "tofu", "oful", "mom", "crt")
    ]
    rewrite(PAGE, "stability", table(["Policy", "Relative error of θ̂", "Of the fitted means"], rows))

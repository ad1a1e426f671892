"""The best peer for one scenario, chosen on seeds that are never reported."""

from collections.abc import Iterable
from statistics import fmean

from benchmarks.regret.peers import Peer
from benchmarks.regret.runs import Results, Run

# UCB's α and the payoff scale act as one setting. bayesianbandits has no setting but its prior, which the
# scale moves.
GRID = (
    *(Peer("mabwiser", alpha) for alpha in (0.1, 0.3, None, 3, 10, 30)),
    *(Peer("bayesianbandits", scale=scale) for scale in (0.02, 0.15)),
    Peer("vw-squarecb", 100),
    Peer("vw-squarecb", 10, 0.1),
    Peer("vw-squarecb", 300, 0.1),
)
# Successive halving: on how many seeds the remaining peers play, and how many of them are kept.
STAGES = ((2, 4), (5, 2))
FINAL_SEEDS = 8
# What `tuned_peer` finds, which takes long. `python -m benchmarks.regret tune` prints it again.
TUNED = {
    **dict.fromkeys(("S1", "S2", "S3", "gauss"), Peer("mabwiser", 3)),
    **dict.fromkeys(("S4", "wild", "glitch", "catalogue"), Peer("vw-squarecb", 100)),
    **dict.fromkeys(("revenue", "retail"), Peer("mabwiser", 10)),
    "refund": Peer("mabwiser", 0.3),
    "latency": Peer("mabwiser", 0.1),
}


def tuned_peer(results: Results, scenario: str) -> Peer:
    def ranked(peers: Iterable[Peer], seeds: int) -> list[Peer]:
        return sorted(
            peers, key=lambda peer: fmean(results.regret(Run(peer, scenario, seed)) for seed in range(seeds))
        )

    peers = list(GRID)
    for seeds, kept in STAGES:
        peers = ranked(peers, seeds)[:kept]
    # UCB is cheap, and one unlucky seed can sink its best setting, so all of its settings reach the final.
    return ranked([*peers, *(peer for peer in GRID if peer.library == "mabwiser")], FINAL_SEEDS)[0]

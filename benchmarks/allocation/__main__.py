"""Measures the `portfolio` policy and writes the tables of docs/benchmarks/allocation.md.

python -m benchmarks.allocation [risk] [real] [gain] [misprint] [timing]
"""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks.allocation import generated, timing
from benchmarks.pages import rewrite

PARTS = ("risk", "real", "gain", "misprint", "timing")


def publish(marker: str, text: str) -> None:
    print(f"{text}\n", flush=True)
    rewrite("benchmarks/allocation.md", marker, text)


def main(parts: list[str]) -> None:
    # Only the first two parts need the peers.
    if "risk" in parts:
        from benchmarks.allocation import risk

        publish("risk", risk.report())
    if "real" in parts:
        from benchmarks.allocation import real

        publish("held-out", real.report(real.HELD_OUT))
    if "gain" in parts:
        publish("gain", generated.gain_report(range(generated.FIRST_SEED, generated.FIRST_SEED + 10)))
    if "misprint" in parts:
        publish("misprint", generated.misprint_report(range(generated.FIRST_SEED, generated.FIRST_SEED + 3)))
    if "timing" in parts:
        publish("timing", timing.report())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := sorted(set(chosen) - set(PARTS)):
        parser.error(f"{unknown[0]} is not one of {', '.join(PARTS)}")
    with threadpool_limits(1):
        main(chosen)

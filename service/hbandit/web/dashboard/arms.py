"""The table of an experiment's arms: found, sorted and paged."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hbandit.contract.results import ArmResult, ResultsView
from hbandit.web.dashboard.numbers import digits_apart
from hbandit.web.dashboard.paging import Address, Page
from hbandit.web.dashboard.scales import Scale

_ROWS = 12
ORDERS = {"gap": "Leader first", "mean": "Best mean", "observations": "Most observations", "name": "By name"}
WEIGHT_ORDERS = {"weight": "Largest weight", "name": "By name"}


class ArmTable(NamedTuple):
    """`gaps` is the scale that the gaps' intervals share, and `digits` tell the means apart."""

    page: Page[ArmResult]
    gaps: Scale
    digits: int


def arm_table(results: ResultsView, address: Address) -> ArmTable:
    # The arms come with the best mean first.
    keys: dict[str, Callable[[ArmResult], Any]] = {
        "gap": lambda arm: (arm.arm != results.leader, _measured_gap(arm), -arm.observations),
        "mean": lambda arm: 0,
        "observations": lambda arm: -arm.observations,
        "name": lambda arm: arm.arm.casefold(),
    }
    found = [arm for arm in results.arms if _matches(arm.arm, address)]
    page = Page.of(sorted(found, key=keys.get(address.sort, keys["gap"])), address.page, _ROWS)
    return ArmTable(page, _gap_scale(page), digits_apart(arm.mean for arm in page.items))


def weight_table(weights: Mapping[str, float], address: Address) -> Page[tuple[str, float]]:
    found = [(arm, weight) for arm, weight in weights.items() if _matches(arm, address)]
    found.sort(key=lambda each: (0 if address.sort == "name" else -each[1], each[0].casefold()))
    return Page.of(found, address.page, _ROWS)


def _measured_gap(arm: ArmResult) -> float:
    """One lucky payoff, at a time when the leader did not run, must not put an arm second."""
    return arm.gap.value if arm.gap and arm.gap.withheld != "never_compared" else math.inf


def _matches(arm: str, address: Address) -> bool:
    return address.search.strip().casefold() in arm.casefold()


def _gap_scale(page: Page[ArmResult]) -> Scale:
    """Holds 0, the gaps that have intervals, and all but the far wider of those."""
    judged = [(arm.gap.value, *arm.gap.interval) for arm in page.items if arm.gap and arm.gap.interval]
    values, lows, highs = zip((0, 0, 0), *judged, strict=True)
    widths = sorted(high - low for _, low, high in judged) or [0]
    reach = 3 * widths[(len(widths) - 1) // 2]
    return Scale.around([max(min(lows), min(values) - reach), min(max(highs), max(values) + reach)], 0.03)

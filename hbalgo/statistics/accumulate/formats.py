"""Reads the summaries that earlier releases stored. Where the log is pruned, they are all that is left."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.policy import Arrays, Snapshot
from hbalgo.statistics.accumulate.digest import Digest
from hbalgo.statistics.accumulate.exposure import ALL_PRESENT, Exposure
from hbalgo.statistics.accumulate.groups import FIRST_METRIC, GroupTotals

FORMAT = 3


def pack_json(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(packed: NDArray[np.uint8]) -> Any:
    return json.loads(packed.tobytes())


def in_current_format(snapshot: Snapshot) -> Arrays:
    """What an earlier format did not hold starts empty, and its offers count as having had every arm."""
    if snapshot.format not in (1, 2):
        return snapshot.arrays_in_format(FORMAT)
    old = dict(snapshot.arrays)
    if snapshot.format == 1:
        old |= _rows_of_format_1(old)
    else:
        old |= {**_groups_of_format_2(old), "metrics": _metrics_of_format_2(old)}
    old |= {name: _with_column(cells, 0) for name, cells in old.items() if name.endswith("_cells")}
    tally = dict(
        zip(["with_context", "imported", "later_slots", "first_slots"], old["counts"].tolist(), strict=True)
    )
    for name in old.keys() & {"first_slot_total", "unknown_offers", "untimed", "untimed_at", "all_uniform"}:
        tally[name] = old[name].item()
    tally["total"] = float(old["periods"][0].sum() + old["waiting_rows"][:, 0].sum())
    empty = {"metrics": pack_json({}), "new_categories": pack_ids([])}
    empty |= {**Digest().arrays(), **Exposure().arrays(), **GroupTotals().arrays()}
    return {
        **empty,
        **old,
        "tally": pack_json(tally),
        "offered": _with_column(old["offered"].reshape(-1, 3), 0),
        "waiting_rows": _with_column(old["waiting_rows"], ALL_PRESENT),
    }


def _with_column(table: NDArray[Any], value: int) -> NDArray[Any]:
    return np.pad(table, ((0, 0), (0, 1)), constant_values=value)


def _rows_of_format_1(old: Arrays) -> Arrays:
    """Its waiting rows named their arms."""
    known, waiting = unpack_ids(old["arms"]), unpack_ids(old["waiting_arms"])
    groups = {arm: group for group, arm in enumerate(dict.fromkeys(known + waiting), 1)}
    added = np.array([(0, -1, 0, groups[arm]) for arm in waiting], np.float64).reshape(-1, 4)
    return {
        "new_arms": pack_ids(list(groups)[len(known) :]),
        "waiting_rows": np.hstack([old["waiting_rows"], added]),
    }


def _groups_of_format_2(old: Arrays) -> Arrays:
    """It had sums over the whole log and, once guardrails had been armed, since then."""
    armed = "guarded" if "guarded_sums" in old else "groups"
    arrays = {}
    for column, whole in enumerate(old["groups_sums"].swapaxes(0, 1)):
        since = old[f"{armed}_sums"][:, column] if column < old[f"{armed}_sums"].shape[1] else 0 * whole
        arrays[f"groups_column_{column}"] = np.ascontiguousarray([whole - since, since])
    units, imbalance, chance = old["groups_balance"]
    return arrays | {
        "groups_visits": np.isin(old["groups_census"][1:], old[f"{armed}_census"]).astype(np.uint8),
        "groups_state": np.array([old["armed_at"], units, 0, imbalance, chance]),
    }


def _metrics_of_format_2(old: Arrays) -> NDArray[np.uint8]:
    names = unpack_ids(old["metric_names"])
    totals = zip(unpack_ids(old["metric_arms"]), old["metric_totals"].tolist(), strict=True)
    return pack_json(
        {
            "columns": {name: column for column, name in enumerate(names, FIRST_METRIC)},
            "listed": names,
            "totals": {arm: dict(zip(names, row, strict=True)) for arm, row in totals},
            "overflowed": bool(old["metrics_overflowed"]),
        }
    )

"""The service's limits, applied at once: what it refused later would have been shown, and never logged."""

from collections.abc import Collection, Mapping, Set
from numbers import Integral, Real
from typing import Any

from hbalgo.offer import MAX_PAYOFF, checked_features
from hbandit.client.errors import InvalidRequest
from hbandit.contract import limits


def checked_ids(values: Collection[Any], field: str, most: int) -> tuple[str, ...]:
    if len(values) > most:
        raise InvalidRequest(f"{field}: must have at most {most} items")
    ids, kinds = tuple(values), set(map(type, values))
    if kinds != {str}:
        if bool in kinds or not all(issubclass(kind, str | Integral) for kind in kinds):
            raise InvalidRequest(f"{field}: an id must be a string or an integer")
        ids = tuple(map(str, ids))
    if not all(ids):
        raise InvalidRequest(f"{field}: an id must not be empty")
    _check_texts(ids, field, limits.ID_LENGTH)
    return ids


def checked_id(value: Any, field: str) -> str | None:
    return None if value is None else checked_ids([value], field, 1)[0]


def _check_texts(texts: Collection[str], field: str, most: int) -> None:
    joined = "".join(texts)
    if len(joined) > most and max(map(len, texts)) > most:
        raise InvalidRequest(f"{field}: must have at most {most} characters")
    if "\0" in joined:
        raise InvalidRequest(f"{field}: must not contain the NUL character")


def checked_named(features: Any, field: str) -> Mapping[str, Any]:
    """Raises `InvalidInput` too."""
    if not isinstance(features, Mapping):
        raise InvalidRequest(f"{field}: must map names to values")
    values = [sorted(each, key=str) if isinstance(each, Set) else each for each in features.values()]
    names = checked_ids(features, field, limits.NAMED_FEATURES)
    checked = checked_features(dict(zip(names, values, strict=True)), field)
    texts = [each for each in checked.values() if isinstance(each, str)]
    for each in checked.values():
        if isinstance(each, tuple) and each and isinstance(each[0], str):
            texts += each
    _check_texts(texts, field, limits.TEXT_LENGTH)
    return checked


def checked_payoff(value: Any, field: str) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and abs(float(value)) <= MAX_PAYOFF):
        raise InvalidRequest(f"{field}: must be a finite number at most {MAX_PAYOFF:g} in size")
    return float(value)


def checked_metrics(metrics: Mapping[str, float] | None) -> dict[str, float] | None:
    if not metrics:
        return None
    if not isinstance(metrics, Mapping) or "payoff" in metrics:
        raise InvalidRequest("metrics: must map names other than `payoff` to numbers")
    named = zip(checked_ids(metrics, "metrics", limits.METRICS), metrics.values(), strict=True)
    return {name: checked_payoff(value, f"metrics.{name}") for name, value in named}


def checked_count(count: Any) -> int:
    if isinstance(count, bool) or not (isinstance(count, Integral) and 1 <= int(count) <= limits.COUNT):
        raise InvalidRequest(f"count: must be an integer from 1 to {limits.COUNT}")
    return int(count)

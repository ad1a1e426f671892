"""The objects of a JSON Lines file, or of one JSON array."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

from pydantic_core import from_json

from hbalgo import InvalidInput
from hbandit.contract import limits
from hbandit.files.formats import lines_of

_REMEDY = "write one JSON object on each line"


def json_objects(
    stream: IO[bytes], is_event: Callable[[dict[str, Any]], bool]
) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each with the number of its line, or its place in the array.

    As in Vowpal Wabbit, a line among DSJSON events that starts no object is passed over: it is None here.
    """
    lines = ((number, line) for number, line in enumerate(lines_of(stream, "\n"), 1) if not line.isspace())
    head = _head(lines)
    if (array := _array(head)) is not None:
        for number, item in enumerate(array, 1):
            if not isinstance(item, dict):
                raise InvalidInput(
                    f"row {number}: is not a JSON object; the array must hold one for each row"
                )
            yield number, item
        return
    # The latest object or, before any, the first.
    nearest = _first_object(head)
    for number, line in chain(head, lines):
        if line.lstrip().startswith("{") or nearest is None or not is_event(nearest):
            nearest = _object(number, line)
            yield number, nearest
        else:
            yield number, None


def _head(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    """The lines up to the first that is a whole object by itself, or as many as an array may take."""
    head, size = [], 0
    for number, line in lines:
        head.append((number, line))
        size += len(line)
        # An array's last object is also whole, but the one before it ends in a comma.
        in_array = len(head) > 1 and head[-2][1].rstrip().endswith((",", "["))
        if size > limits.BODY_BYTES or (not in_array and _first_object(head[-1:]) is not None):
            break
    return head


def _first_object(lines: list[tuple[int, str]]) -> dict[str, Any] | None:
    for number, line in lines:
        if line.lstrip().startswith("{") and line.rstrip().endswith("}"):
            with suppress(InvalidInput):
                return _object(number, line)
    return None


def _array(head: list[tuple[int, str]]) -> list[Any] | None:
    if not head or not head[0][1].lstrip().startswith("["):
        return None
    if _first_object(head[-1:]) is not None:
        return None
    text = "".join(line for _, line in head)
    if len(text) > limits.BODY_BYTES:
        raise InvalidInput(
            f"the file is one JSON array of over {limits.BODY_BYTES // 2**20} MiB; {_REMEDY}, "
            "as `jq -c '.[]'` does"
        )
    try:
        array: list[Any] = from_json(text, allow_inf_nan=True)
    except ValueError as error:
        raise InvalidInput(
            f"row {head[0][0]}: is not valid JSON ({error}); mend the array, or {_REMEDY}"
        ) from None
    return array


def _object(number: int, line: str) -> dict[str, Any]:
    try:
        # NaN passes here, so that validation can name its field.
        record = from_json(line.rstrip(), allow_inf_nan=True)
    except ValueError as error:
        cause = str(error).replace("line 1 column", "character")
        raise InvalidInput(f"row {number}: is not valid JSON ({cause}); {_REMEDY}") from None
    if not isinstance(record, dict):
        raise InvalidInput(f"row {number}: is not a JSON object; {_REMEDY}, with no list around them")
    return record

"""The objects of a JSON Lines file, or of one JSON array."""

import io
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.contract.limits import BODY_BYTES
from hbandit.files.read import limits
from hbandit.files.read.formats import lines_of

_REMEDY = "write one JSON object on each line"


def json_objects(
    stream: IO[bytes], is_event: Callable[[dict[str, Any]], bool]
) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each with the number of its line, or its place in the array.

    As in Vowpal Wabbit, a line among DSJSON events that starts no object is passed over: it is None here.
    """
    lines = _filled(lines_of(stream, "\n"))
    if not (head := list(islice(lines, 2))):
        raise InvalidInput(f"the file is empty; {_REMEDY}")
    first = head[0][1]
    # A whole list with more below it is a checkpoint of DSJSON.
    if first.startswith("[") and (len(head) == 1 or not first.endswith("]")):
        yield from _array(chain(head, lines))
        return
    among_events, objects = False, 0
    # The first line that is no object, until the next object shows whether it may be passed over.
    stray = None
    for number, line in chain(head, lines):
        if not line.startswith("{"):
            limits.check_blanks(number, objects, limits.STRAY_LINES)
            stray = stray or (None if among_events else number)
            yield number, None
            continue
        record = _parsed(number, line)
        among_events, objects = is_event(record), objects + 1
        if stray and not among_events:
            break
        stray = None
        yield number, record
    if stray:
        raise InvalidInput(f"row {stray}: is not a JSON object; {_REMEDY}")


def _filled(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    filled = 0
    for number, line in enumerate(lines, 1):
        if line := line.strip():
            filled += 1
            yield number, line
        else:
            limits.check_blanks(number, filled)


def _array(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
    text = io.StringIO()
    for number, line in lines:
        if text.tell() + len(line) > BODY_BYTES or number > limits.SHEET_ROWS:
            raise InvalidInput(
                f"the file is one JSON array of over {BODY_BYTES // 2**20} MiB or {limits.SHEET_ROWS:,} "
                f"lines; {_REMEDY}, as `jq -c '.[]'` does"
            )
        text.write(line + "\n")
    if not (array := _parsed(1, text.getvalue())):
        raise InvalidInput(f"the array is empty; {_REMEDY}")
    for number, item in enumerate(array, 1):
        if not isinstance(item, dict):
            raise InvalidInput(f"row {number}: is not a JSON object; the array must hold one for each row")
        yield number, item


def _parsed(number: int, text: str) -> Any:
    try:
        return limits.parsed_json(text)
    except InvalidInput as error:
        raise InvalidInput(f"row {number}: {error}") from None
    except ValueError as error:
        cause = str(error).replace("line 1 column", "character")
        raise InvalidInput(f"row {number}: is not valid JSON ({cause}); {_REMEDY}") from None

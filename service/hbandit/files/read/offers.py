"""Arm sets in a log's rows: each written out or, after its first time, named by its `offered_id`."""

from typing import Any

from cachetools import LRUCache
from pydantic_core import to_json

from hbalgo import InvalidInput
from hbandit.contract.fields import Arms, Body, WireArm
from hbandit.files.read.cells import text_of
from hbandit.files.read.limits import parsed_json

# An export writes a set again once this much JSON of others has passed, so that no reader has to keep all.
_RECALLED_CHARACTERS = 32 * 2**20
_CHECKED_CHARACTERS = 2**20


class _Offer(Body):
    offered: Arms


def _weight(json: str) -> int:
    return len(json) + 200


class OfferWriter:
    """Knows which sets an export has written lately."""

    def __init__(self) -> None:
        self._written: LRUCache[str, int] = LRUCache(_RECALLED_CHARACTERS, int)

    def recalls(self, offered_id: str) -> bool:
        return self._written.get(offered_id) is not None

    def add(self, offered_id: str, json: str) -> str:
        self._written[offered_id] = min(_weight(json), _RECALLED_CHARACTERS)
        return json


class OfferReader:
    """Checks each set once, and gives the same list to the rows that share it."""

    def __init__(self) -> None:
        # With room for what a CSV file escapes.
        self._recalled: LRUCache[str, str] = LRUCache(4 * _RECALLED_CHARACTERS, _weight)
        self._checked: LRUCache[str, tuple[int, list[WireArm]]] = LRUCache(
            _CHECKED_CHARACTERS, lambda each: each[0]
        )

    def note(self, offered: Any, offered_id: Any) -> str:
        """A row's set as JSON; empty if its id is unknown. Call for every row that has either, in order."""
        if not (offered is None or isinstance(offered, str)):
            offered = to_json(offered, bytes_mode="hex", fallback=str).decode()
        if offered_id is None:
            return str(offered)
        name = text_of(offered_id)[:100]
        if offered is not None:
            self._recalled[name] = offered
        return self._recalled.get(name, "")

    def arms(self, json: str) -> list[WireArm]:
        """Raises `InvalidInput` or `ValidationError`."""
        if not json:
            raise InvalidInput(
                "offered_id: no earlier row has this set in `offered`; import the whole export in its own "
                "order, or export it without `offered=once`"
            )
        if (checked := self._checked.get(json)) is None:
            try:
                arms = parsed_json(json)
            except ValueError as error:
                raise InvalidInput(f'offered: must be JSON such as ["a", "b"]: {error}') from None
            checked = min(_weight(json), _CHECKED_CHARACTERS), _Offer(offered=arms).offered
            self._checked[json] = checked
        return checked[1]

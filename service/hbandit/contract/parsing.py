"""From a body's bytes to its request, at a cost that no body can inflate.

msgspec cuts a body into its fields, and a list of arms or a batch into its items, without building any value.
pydantic then checks each part, whose size is limited. A select's arms are left as text for the engine, which
has met most of them before. A validator of a whole model sees only the first arm of a large body.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec import DecodeError, Raw, ValidationError, defstruct
from msgspec.json import Decoder, encode
from msgspec.structs import asdict, astuple
from pydantic import BaseModel, TypeAdapter
from pydantic import ValidationError as Faults

from hbalgo import InvalidInput
from hbalgo.offer import ArmSet
from hbandit.contract import limits
from hbandit.contract.decisions import Select
from hbandit.contract.faults import invalid
from hbandit.contract.fields import STRICT, Batch, WireArm
from hbandit.contract.sieve import fault_of, sieve_of
from hbandit.refusals import Invalid

M = TypeVar("M", bound=BaseModel)
# Raises `InvalidInput` for arms of which only the ids and the length of the vectors are right.
Check = Callable[[ArmSet], None]

# No text of this length takes more than some tens of milliseconds to refuse, whatever it holds.
_SMALL_BYTES = 2**16
# pydantic copies the input into each of its errors. Past any of these, a sieve finds and names the fault.
_COSTLY_BYTES, _COSTLY_CONTAINERS, _EXPLAINED_BYTES = 2**20, 25_000, 2**17
_MOST_FAULTS = 10_000
_LISTS_OF_ARMS = ("arms", "put")
# Python writes these for numbers that JSON lacks, and the refusal should name their field.
_UP_TO_NOT_FINITE = re.compile(rb'((?:"(?:[^"\\]++|\\.)*+"|[^"NI]++)*+)(?:NaN|Infinity)', re.DOTALL)
_MOST_NOT_FINITE = 100_000
_UNREADABLE = (DecodeError, UnicodeError, RecursionError)


async def parse(model: type[M], text: bytes) -> M:
    """Raises `Invalid`. A batch has an `Invalid` in place of each item that is no valid request."""
    if len(text) <= _SMALL_BYTES:
        return _Body().request(model, text)
    return await asyncio.to_thread(_Body().request, model, text)


class _Shape:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter
        self.validate = adapter.validator.validate_json

    @cached_property
    def sieve(self) -> Decoder[Any]:
        return sieve_of(self._adapter.json_schema())


@cache
def _shape(model: type[BaseModel], field: str | None = None) -> _Shape:
    if field is None:
        return _Shape(TypeAdapter(model))
    return _Shape(TypeAdapter(model.model_fields[field].rebuild_annotation(), config=STRICT))


@cache
def _fields(model: type[BaseModel]) -> Decoder[Any]:
    fields = [(field.alias or name, Raw, None) for name, field in model.model_fields.items()]
    is_closed = model.model_config.get("extra") == "forbid"
    return Decoder(defstruct("Fields", fields, forbid_unknown_fields=is_closed))


@cache
def _first_items(most: int) -> Decoder[Any]:
    """Unlike a list of limited length, a struct is given up as soon as it has too many items."""
    fields = [(f"item_{place}", Raw, None) for place in range(most)]
    return Decoder(defstruct("Items", fields, array_like=True, forbid_unknown_fields=True))


_all_items = Decoder(list[Raw]).decode


def cut(text: bytes | Raw) -> list[bytes]:
    """The text of each item of a JSON list."""
    return list(map(bytes, _all_items(text)))


def _items(name: str, text: Raw, most: int) -> list[bytes]:
    items = None
    with suppress(ValidationError):
        if len(text) <= _SMALL_BYTES:
            items = cut(text)
        else:
            items = [bytes(each) for each in astuple(_first_items(most).decode(text)) if each is not None]
    if items is None or len(items) > most:
        raise Invalid(f"{name}: must have at most {most} items")
    return items


class UnreadArms:
    """A list of arms as it was sent: valid JSON, of which nothing else is known. Methods raise `Invalid`."""

    def __init__(self, body: "_Body", model: type[BaseModel], field: str, text: Raw) -> None:
        self._body, self._shape, self._field, self._text = body, _shape(model, field), field, text
        self._most = limits.ARMS if field == "arms" else limits.CATALOGUE_CHANGES

    @property
    def size(self) -> int:
        return len(self._text)

    def texts(self) -> list[bytes]:
        """One for each arm."""
        texts = _items(self._field, self._text, self._most)
        if not texts and self._field == "arms":
            raise Invalid("arms: must not be empty")
        return texts

    def arm(self, place: int, text: bytes) -> WireArm:
        arm: WireArm = self._body.checked(self._shape, b"[%b]" % text, self._field, place)[0]
        return arm

    def rehearse(self, texts: Sequence[bytes], check: Check | None = None) -> None:
        """Look for a fault in a long list quickly and keeping nothing, before its arms are read and kept."""
        if self.size <= _COSTLY_BYTES or not texts:
            return
        ids, vectors = [], {}
        for place, text in enumerate(texts):
            try:
                # A sieve does not look for NUL.
                if len(text) > limits.PART_VALUES or rb"\u0000" in text:
                    self.arm(place, text)
                (found,) = self._shape.sieve.decode(b"[%b]" % text)
            except _UNREADABLE:
                arm = self.arm(place, text)
                ids.append(arm if isinstance(arm, str) else arm["id"])
                continue
            arm_id, features = (found, None) if isinstance(found, str | int) else astuple(found)
            ids.append(str(arm_id))
            if isinstance(features, list):
                vectors[len(features)] = features
        try:
            outline = ArmSet.from_columns(ids, [*vectors.values(), *[None] * (len(ids) - len(vectors))])
            if check is not None:
                check(outline)
        except InvalidInput as error:
            raise Invalid(str(error)) from None


class _Body:
    """Saying what is wrong can cost far more than finding that something is, so a body has a ration."""

    def __init__(self) -> None:
        self._explained_bytes = 0

    def request(self, model: type[M], text: bytes) -> M:
        request: M
        is_batch, is_select = issubclass(model, Batch), issubclass(model, Select)
        if len(text) <= _SMALL_BYTES and not (is_batch or is_select):
            request = self.checked(_shape(model), text)
            return request
        fields = self._cut(model, text)
        name = "requests" if is_batch else next(filter(fields.__contains__, _LISTS_OF_ARMS), "")
        if not _is_list(fields, name):
            return self._whole(model, fields)
        listed = fields.pop(name)
        if is_batch:
            shared = fields.pop("arms") if _is_list(fields, "arms") else None
            request = self._whole(model, fields | {name: Raw(b"[]")})
            assert isinstance(request, Batch)
            if shared is not None:
                vars(request)["arms"] = UnreadArms(self, model, "arms", shared)
            request.requests = [self._item(request.item, each) for each in _items(name, listed, limits.BATCH)]
            return request
        arms = UnreadArms(self, model, name, listed)
        if is_select:
            request = self._whole(model, fields)
            vars(request)[name] = arms
            return request
        texts = arms.texts()
        request = self._whole(model, fields | {name: Raw(b"[%b]" % b"".join(texts[:1]))})
        arms.rehearse(texts)
        setattr(request, name, [arms.arm(*each) for each in enumerate(texts)])
        return request

    def _cut(self, model: type[BaseModel], text: bytes, *, is_finite: bool = False) -> dict[str, Any]:
        """The text of each field."""
        try:
            return {name: each for name, each in asdict(_fields(model).decode(text)).items() if each}
        except _UNREADABLE as error:
            refusal = _refusal(error, "")
        if refusal.code == "malformed_json" and not is_finite:
            return self._cut(model, _finite(text), is_finite=True)
        if len(text) <= _SMALL_BYTES:
            self.checked(_shape(model), text)
        raise refusal

    def _whole(self, model: type[M], fields: dict[str, Any]) -> M:
        text = encode(fields)
        if len(text) > _SMALL_BYTES:
            _check_size(text, max(fields, key=lambda name: len(fields[name]), default="body"))
        request: M = self.checked(_shape(model), text)
        return request

    def _item(self, model: type[M], text: bytes) -> M | Invalid:
        try:
            return self.request(model, text)
        except Invalid as refusal:
            if refusal.code == "malformed_json":
                raise
            # A new one, without the traceback and all that its frames hold.
            return Invalid(refusal.detail)

    def checked(self, shape: _Shape, text: bytes, field: str = "", place: int = 0) -> Any:
        """If `text` is a list with one item of `field`, `place` is that item's."""
        if len(text) > _SMALL_BYTES or self._explained_bytes > _EXPLAINED_BYTES:
            self._sift(shape, text, field, place)
        try:
            return shape.validate(text)
        except Faults as error:
            if error.error_count() > _MOST_FAULTS:
                raise Invalid(f"{field or 'body'}: has {error.error_count():,} faults; try a part") from None
            faults = error.errors(include_url=False, include_input=False)
        for fault in faults if field else ():
            fault["loc"] = (field, place, *fault["loc"][1:])
        self._explained_bytes += len(text)
        raise invalid(faults)

    def _sift(self, shape: _Shape, text: bytes, field: str, place: int) -> None:
        if field:
            _check_size(text, f"{field}[{place}]")
        is_costly = len(text) > _COSTLY_BYTES or sum(map(text.count, b"[{:")) > _COSTLY_CONTAINERS
        if is_costly or self._explained_bytes > _EXPLAINED_BYTES:
            try:
                shape.sieve.decode(text)
            except _UNREADABLE as error:
                refusal = _refusal(error, field)
                refusal.detail = refusal.detail.replace(f"{field}[0]", f"{field}[{place}]", bool(field))
                raise refusal from None


def _is_list(fields: dict[str, Any], name: str) -> bool:
    return name in fields and memoryview(fields[name])[0] == ord("[")


def _refusal(error: Exception, path: str) -> Invalid:
    if isinstance(error, ValidationError):
        return Invalid(fault_of(error, path))
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    cause = cause.removeprefix("JSON is malformed: ").replace("Input data was truncated", "it was cut short")
    return invalid([{"type": "json_invalid", "ctx": {"error": cause}}])


def _finite(text: bytes) -> bytes:
    """With a number that is JSON, and as little finite, for each that is not."""
    parts: list[bytes] = []
    end = 0
    if b"NaN" in text or b"Infinity" in text:
        while len(parts) < _MOST_NOT_FINITE and (found := _UP_TO_NOT_FINITE.match(text, end)):
            parts.append(found[1])
            end = found.end()
    return b"1e999".join([*parts, text[end:]])


def _check_size(text: bytes, name: str) -> None:
    """Each value takes some tens of bytes once it is built, however short its text."""
    most = limits.PART_VALUES
    if len(text) <= most or sum(map(text.count, b",[{")) <= most:
        return
    characters = np.frombuffer(text.replace(rb"\\", b"").replace(rb"\"", b""), np.uint8)
    values, in_string = 0, False
    for chunk in np.array_split(characters, 1 + len(characters) // most):
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        values += sum(map(chunk[~quoted].tobytes().count, b",[{"))
        in_string = quoted[-1]
        if values > most:
            raise Invalid(f"{name}: holds too much; the limit is {most:,} values")

"""From a body's bytes to its request, at a cost that no body can inflate.

pydantic builds a tree of the whole text, copies the input into each error, and holds the interpreter all the
while. So a large body's lists are given to it in pieces, and the first piece with a fault ends the work.
A validator of a whole model sees only the first piece of each list.
"""

import asyncio
import re
from functools import cache
from itertools import islice
from time import thread_time
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema, from_json

from hbandit.contract import limits
from hbandit.contract.faults import invalid
from hbandit.contract.fields import STRICT, Batch
from hbandit.contract.outline import Outline, Span
from hbandit.refusals import Invalid

M = TypeVar("M", bound=BaseModel)

# No text of this length takes more than some tens of milliseconds to refuse, whatever it holds.
_PIECE_BYTES = 2**16
# Nor one of this length, if nobody asks what is wrong with it.
_QUIET_BYTES = 2**20
# Further values are kept only once all are known to be valid, since each takes about 40 bytes.
_KEPT_UNCHECKED = 4_000_000
_FIELDS = 100
# Saying what is wrong with a batch's item can cost far more than finding that something is.
_EXPLAINING_SECONDS = 0.1
_NAME = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]|\\.){0,1000}+")[ \t\r\n]*+:')
_SPACE = b" \t\r\n"
_VALUE = re.compile(rb"[^ \t\r\n]")


async def parse(model: type[M], text: bytes) -> M:
    """Raises `Invalid`. A batch has an `Invalid` in place of each item that is no valid request."""
    request: M | None = None
    if len(text) <= _PIECE_BYTES:
        request = _whole(_shape(model).explaining, text)
        if isinstance(request, Batch):
            request.requests = [_checked(request.item, each) for each in request.requests]
    elif len(text) <= _QUIET_BYTES:
        request = _whole(_shape(model).quiet, text)
        if isinstance(request, Batch) and not all(type(each) is request.item for each in request.requests):
            request = None
    return request or await asyncio.to_thread(lambda: _LargeBody(text).request(model, Span(0, len(text), 0)))


def _whole(validator: SchemaValidator, text: bytes) -> Any:
    try:
        return validator.validate_json(text)
    except ValidationError as error:
        raise invalid(error.errors(include_url=False, include_input=False)) from None


def _checked(model: type[M], item: Any) -> M | Invalid:
    """A batch lets a bad item through as it came. Validating it alone says what is wrong."""
    try:
        return item if isinstance(item, model) else model.model_validate(item)
    except ValidationError as error:
        return invalid(error.errors(include_url=False, include_input=False))


class _Shape:
    """`explaining` raises the faults that it finds. `quiet` gives None, unless the text is no JSON."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        config = core_schema.CoreConfig(strict=True, allow_inf_nan=False)
        self.explaining = SchemaValidator(adapter.core_schema, config)
        self.quiet = SchemaValidator(
            core_schema.with_default_schema(adapter.core_schema, default=None, on_error="default"), config
        )


class _List(NamedTuple):
    attribute: str
    max_length: int
    shape: _Shape


@cache
def _shape(model: type[BaseModel]) -> _Shape:
    return _Shape(TypeAdapter(model))


@cache
def _lists(model: type[BaseModel]) -> dict[str, _List]:
    """The fields that hold a list of limited length, by their names in JSON."""
    found, schemas = {}, model.model_json_schema()["properties"]
    for attribute, field in model.model_fields.items():
        name = field.alias or attribute
        if max_length := schemas[name].get("anyOf", [schemas[name]])[0].get("maxItems"):
            annotation = field.rebuild_annotation()
            found[name] = _List(attribute, max_length, _Shape(TypeAdapter(annotation, config=STRICT)))
    return found


def _malformed(cause: str) -> Invalid:
    return invalid([{"type": "json_invalid", "ctx": {"error": cause}}])


class _LargeBody:
    def __init__(self, text: bytes) -> None:
        self._text = text
        self._outline = Outline(text)
        self._explaining_seconds = 0.0
        if not self._outline.is_closed:
            raise _malformed("a bracket or a quotation mark has no partner; was the body cut short?")

    def request(self, model: type[M], span: Span) -> M:
        if span.size <= _PIECE_BYTES:
            small: M = self._validate(_shape(model), self._text[span.start : span.end])
            return small
        fields = self._fields(model, span)
        lists = {
            name: items
            for name in _lists(model)
            if name in fields and (items := self._inside(fields[name], b"[]")) and self._has_value(items)
        }
        for name, items in lists.items():
            if self._outline.items(items) > (most := _lists(model)[name].max_length):
                raise Invalid(f"{name}: must have at most {most} items")
        request: M = self._validate(_shape(model), self._abridged(model, fields, lists))
        for name, items in lists.items():
            attribute, _, shape = _lists(model)[name]
            if isinstance(request, Batch):
                if self._outline.values(items) > _KEPT_UNCHECKED:
                    self._check_syntax(name, items)
                request.requests = [self._item(request.item, each) for each in self._outline.split(items)]
            else:
                setattr(request, attribute, self._list(name, shape, items))
        return request

    def _fields(self, model: type[BaseModel], span: Span) -> dict[str, Span]:
        """The value of each field. As in pydantic, the last of one name counts."""
        if (inside := self._inside(span, b"{}")) is None:
            raise Invalid("body: must be an object")
        known = {field.alias or name for name, field in model.model_fields.items()}
        fields: dict[str, Span] = {}
        for field in islice(self._outline.split(inside), _FIELDS if self._has_value(inside) else 0):
            if (named := _NAME.match(self._text, field.start, field.end)) is None:
                raise _malformed(f"expected a field's name after byte {field.start:,}")
            try:
                name = from_json(named[1])
            except ValueError:
                raise _malformed(f"a field's name after byte {field.start:,} is no valid string") from None
            if name not in known:
                raise invalid([{"type": "extra_forbidden", "loc": (name,), "msg": ""}])
            fields[name] = field._replace(start=named.end())
        if self._outline.items(inside) > _FIELDS:
            raise Invalid("body: repeats its fields; send each once")
        return fields

    def _abridged(self, model: type[BaseModel], fields: dict[str, Span], lists: dict[str, Span]) -> bytes:
        """The object, with only the first item of each list."""
        self._check_size({name: value for name, value in fields.items() if name not in lists})
        texts = {name: self._text[start:end] for name, (start, end, _) in fields.items() if name not in lists}
        for name, items in lists.items():
            first = next(self._outline.split(items))
            texts[name] = b"[]" if issubclass(model, Batch) else self._piece(f"{name}[0]", first)
        return b"{%b}" % b",".join(b'"%b":%b' % (name.encode(), text) for name, text in texts.items())

    def _list(self, name: str, shape: _Shape, items: Span) -> list[Any]:
        kept: list[Any] = []
        checked = []
        place = values = 0
        for piece in self._outline.split(items, _PIECE_BYTES):
            valid = self._validate(shape, self._piece(f"{name}[{place}]", piece), name, place)
            place, values = place + len(valid), values + self._outline.values(piece)
            if values <= _KEPT_UNCHECKED:
                kept += valid
            else:
                checked.append(piece)
        for piece in checked:
            kept += shape.quiet.validate_json(self._piece(name, piece))
        return kept

    def _check_syntax(self, name: str, items: Span) -> None:
        """Broken JSON refuses a whole batch, so look for it before the items are built and kept."""
        for place, item in enumerate(self._outline.split(items)):
            try:
                if item.size <= _QUIET_BYTES:
                    from_json(self._text[item.start : item.end])
            except ValueError as error:
                raise _malformed(f"{str(error).partition(' at line ')[0]}, in {name}[{place}]") from None

    def _piece(self, name: str, items: Span) -> bytes:
        if items.size > _PIECE_BYTES:
            self._check_size({name: items})
        if not self._has_value(items):
            raise _malformed(f"expected a value after byte {items.start:,}")
        return b"[%b]" % self._text[items.start : items.end]

    def _item(self, model: type[M], span: Span) -> M | Invalid:
        try:
            return self.request(model, span)
        except Invalid as refusal:
            if refusal.code == "malformed_json":
                raise
            # A new one, without the traceback and all that its frames hold.
            return Invalid(refusal.detail)

    def _validate(self, shape: _Shape, text: bytes, name: str | None = None, place: int = 0) -> Any:
        """If `text` is a piece of the list `name`, `place` is that of its first item."""
        began = thread_time()
        # Each fault copies its input, and one wide character makes a string take four times its bytes.
        is_wide = len(text) > _QUIET_BYTES and (not text.isascii() or rb"\u" in text)
        is_quiet = is_wide or self._explaining_seconds > _EXPLAINING_SECONDS
        try:
            value = (shape.quiet if is_quiet else shape.explaining).validate_json(text)
        except ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)
        else:
            if value is not None:
                return value
            remedy = "check that no string is too long" if is_wide else "send it alone to learn why"
            raise Invalid(f"{name or 'body'}: is not valid, and costly to examine; {remedy}")
        if faults[0]["type"] == "json_invalid":
            # Its line and column would be those of the piece.
            cause = faults[0]["ctx"]["error"].partition(" at line ")[0]
            raise _malformed(f"{cause}, in {name}[{place}] or soon after" if name else cause)
        for fault in faults if name else ():
            fault["loc"] = (
                name or "",
                *(place + int(index) for index in fault["loc"][:1]),
                *fault["loc"][1:],
            )
        self._explaining_seconds += thread_time() - began
        raise invalid(faults)

    def _check_size(self, parts: dict[str, Span]) -> None:
        for count, most, things in (
            (self._outline.values, limits.PART_VALUES, "values"),
            (self._outline.containers, limits.PART_CONTAINERS, "lists, objects and fields"),
        ):
            counts = {name: count(span) for name, span in parts.items()}
            if sum(counts.values()) > most:
                largest = max(counts, key=counts.__getitem__)
                raise Invalid(f"{largest}: holds too much; the limit is {most:,} {things}")

    def _inside(self, span: Span, brackets: bytes) -> Span | None:
        """What stands between the brackets, if the span's value has these."""
        start = self._text.find(brackets[0], span.start, span.end)
        end = self._text.rfind(brackets[1], span.start, span.end)
        if not 0 <= start < end or (self._text[span.start : start] + self._text[end + 1 : span.end]).strip(
            _SPACE
        ):
            return None
        return Span(start + 1, end, span.depth + 1)

    def _has_value(self, span: Span) -> bool:
        return _VALUE.search(self._text, span.start, span.end) is not None

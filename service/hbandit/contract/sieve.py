"""A quick test of JSON against a schema, for text that would cost pydantic too much to find fault with.

msgspec stops at the first fault and copies nothing into its error. A sieve is made from the contract's own
JSON schema, refuses only what that refuses, and lets through what msgspec cannot express.
"""

import re
from functools import reduce
from operator import or_
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, defstruct
from msgspec.json import Decoder

Schema = dict[str, Any]

_PLAIN = {"string": str, "number": float, "integer": int, "boolean": bool, "null": None}
_BOUNDS = {"minimum": "ge", "maximum": "le"} | {
    f"{end}{of}": f"{end}_length" for end in ("min", "max") for of in ("Length", "Items", "Properties")
}
_FAULT = re.compile(r"(.*?)(?: - at (`key` in )?`\$(.*)`)?", re.DOTALL)
_WORDS = {
    r"(?s).* unknown field `(.{0,64}).*`": r".\1: is not a known field; remove it or check its spelling",
    r"Object missing required field `(.*)`": r".\1: is required",
    r"Expected `str` of length <= (\d+)": r": must have at most \1 characters",
    r"Expected `\w+` of length <= (\d+)": r": must have at most \1 items",
    r"Expected `\w+` of length >= 1": ": must not be empty",
    r"Expected `float` <= (.*?)(?:\.0)?": r": must be at most \1",
    r"Expected `float` >= (.*?)(?:\.0)?": r": must be at least \1",
    r"Number out of range": ": must be a finite number, not NaN or infinite",
}
_KINDS = {"str": "a string", "float": "a number", "int": "an integer", "bool": "a boolean"}
_KINDS |= {"array": "a list", "object": "an object"}


def sieve_of(schema: Schema) -> Decoder[Any]:
    return Decoder(_type_of([schema], schema.get("$defs", {})))


def fault_of(error: Exception, path: str) -> str:
    """msgspec's error in the words of our others. `path` names the value that was decoded."""
    found = _FAULT.fullmatch(str(error))
    assert found is not None
    cause, in_name, place = found.groups("")
    if kinds := re.fullmatch(r"Expected `(.*)`, got `\w+`", cause):
        cause = f": must be {' or '.join(_KINDS.get(kind, kind) for kind in kinds[1].split(' | '))}"
    else:
        known = (
            said.expand(ours) for theirs, ours in _WORDS.items() if (said := re.fullmatch(theirs, cause))
        )
        cause = next(known, f": {cause}")
    sentence = f"{path}{place}{cause.replace(': ', ': a name ', 1) if in_name else cause}".removeprefix(".")
    return f"body{sentence}" if sentence.startswith(":") else sentence


def _type_of(schemas: list[Schema], known: dict[str, Schema]) -> Any:
    """Takes what any of the schemas takes."""
    by_kind: dict[Any, list[Schema]] = {}
    while schemas:
        schema, *schemas = schemas
        if "$ref" in schema:
            schemas.append(known[schema["$ref"].rpartition("/")[2]])
        elif "anyOf" in schema:
            schemas += schema["anyOf"]
        else:
            by_kind.setdefault(schema.get("type"), []).append(schema)
    if None in by_kind or len(by_kind.get("object", ())) > 1:
        return Raw
    return reduce(or_, (_of_kind(kind, alike, known) for kind, alike in by_kind.items()))


def _of_kind(kind: str, alike: list[Schema], known: dict[str, Schema]) -> Any:
    schema = alike[0]
    if "properties" in schema:
        names = {f"field_{place}": name for place, name in enumerate(schema["properties"])}
        fields: list[Any] = [
            (field, _type_of([schema["properties"][name]], known))
            + (() if name in schema.get("required", ()) else (UNSET,))
            for field, name in names.items()
        ]
        is_closed = schema.get("additionalProperties") is False
        return defstruct("Sieved", fields, rename=names, kw_only=True, forbid_unknown_fields=is_closed)
    plain: Any = _PLAIN.get(kind)
    if kind == "array":
        plain = list[_type_of([each.get("items", {}) for each in alike], known)]  # type: ignore[misc]
    elif kind == "object":
        (values,) = schema.get("patternProperties", {"": schema.get("additionalProperties")}).values()
        name = _of_kind("string", [schema.get("propertyNames", {})], known)
        plain = dict[name, _type_of([values if isinstance(values, dict) else {}], known)]  # type: ignore[misc,valid-type]
    bounds = {
        ours: (min if theirs.startswith("min") else max)(each[theirs] for each in alike)
        for theirs, ours in _BOUNDS.items()
        if kind != "integer" and all(theirs in each for each in alike)
    }
    return Annotated[plain, Meta(**bounds)] if bounds else plain or type(None)

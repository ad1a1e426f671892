"""Turns pydantic's errors into one sentence that names the field, the cause and the remedy."""

from collections.abc import Mapping, Sequence
from typing import Any

from hbandit.contract.fields import FIELD_FAULT, NAME_PATTERN, NO_NUL_PATTERN, NUMBERS, STRINGS
from hbandit.refusals import Invalid

Fault = Mapping[str, Any]

_PATTERNS = {
    NAME_PATTERN: "must be 1 to 64 letters, digits, '.', '_' or '-', starting with a letter or digit",
    NO_NUL_PATTERN: "must not contain the NUL character",
}
_CAUSES = {
    "missing": "is required",
    "extra_forbidden": "is not a known field; remove it or check its spelling",
    "finite_number": "must be a finite number, not NaN or infinite",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "union_tag_not_found": 'needs a name, as in {"name": "auto"}',
    "string_type": "must be a string",
    "int_type": "must be an integer",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    **dict.fromkeys(["dict_type", "model_type", "model_attributes_type"], "must be an object"),
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_OTHER_LIST = {(NUMBERS, 0): STRINGS, (STRINGS, 0): NUMBERS}
_SHOWN = 3


def invalid(faults: Sequence[Fault]) -> Invalid:
    """The refusal for a failed validation. It never echoes the input, which may be huge or NaN."""
    if faults[0]["type"] == "json_invalid":
        return Invalid(f"body: is not valid JSON: {faults[0]['ctx']['error']}", "malformed_json")
    by_field: dict[str, list[Fault]] = {}
    for fault in faults[:100]:
        if not _is_other_list(fault, faults[:100]):
            by_field.setdefault(_field(fault), []).append(fault)
    sentences = []
    for field, found in by_field.items():
        # A union reports every branch. The one that matched the value's type has the real cause.
        if causes := [fault for fault in found if not _is_other_branch(fault)]:
            sentences.append(f"{field}: {_cause(causes[0])}")
        elif not any(other.startswith((f"{field}.", f"{field}[")) for other in by_field):
            sentences.append(f"{field}: must be {_either([fault['loc'][-1] for fault in found])}")
    return Invalid("; ".join(sentences[:_SHOWN]))


def _either(tags: list[str]) -> str:
    if STRINGS in tags:
        return f"{_either(tags[: tags.index(NUMBERS)])}, or a list of numbers or of strings"
    *others, last = dict.fromkeys(tag.strip("<>") for tag in tags)
    return f"{', '.join(others)} or {last}"


def _is_other_list(fault: Fault, faults: Sequence[Fault]) -> bool:
    """A feature's list holds numbers or strings, and its first item shows which were meant."""
    if not (fault["type"].endswith("_type") and fault["loc"][-2:] in _OTHER_LIST):
        return False
    other = (*fault["loc"][:-2], _OTHER_LIST[fault["loc"][-2:]])
    return any(
        each["loc"][: len(other)] == other
        and not (each["type"].endswith("_type") and each["loc"][len(other) :] == (0,))
        for each in faults
    )


def _is_tag(part: str | int) -> bool:
    return isinstance(part, str) and part.startswith("<a") and part.endswith(">")


def _is_other_branch(fault: Fault) -> bool:
    return bool(fault["loc"]) and _is_tag(fault["loc"][-1]) and fault["type"].endswith("_type")


def _field(fault: Fault) -> str:
    named = [fault["ctx"]["field"]] if fault["type"] == FIELD_FAULT else []
    parts = [part for part in (*fault["loc"], *named) if not _is_tag(part) and part != "[key]"]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:64]}" for part in parts)
    return path.removeprefix(".").replace("\0", "\\0") or "body"


def _cause(fault: Fault) -> str:
    context = fault.get("ctx", {})
    if context.get("pattern") in _PATTERNS:
        return _PATTERNS[context["pattern"]]
    for key, words in _BOUNDS.items():
        if key in context:
            return f"must be {words} {float(context[key]):.10g}"
    if fault["type"] == "union_tag_invalid":
        return f"its name must be one of {context['expected_tags']}"
    if "max_length" in context:
        unit = "characters" if fault["type"] == "string_too_long" else "items"
        return f"must have at most {context['max_length']} {unit}"
    message: str = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _CAUSES.get(fault["type"], message)

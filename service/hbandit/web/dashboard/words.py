"""The service's messages, which are written for programmers, in an owner's words."""

import re

from markupsafe import Markup

from hbandit.contract.results import SilenceView
from hbandit.web.dashboard.numbers import duration, number, percent

# Messages quote users' text, which must stay as it is.
_QUOTED_OR_CODE = re.compile(r"""((?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|`([^`]+)`""")
# A last sentence may name the setting to change. The page has a button for that.
_NAMED_SETTING = re.compile(r"(?<=\.) [^.]*`(?:feedback|control)\.\w+`[^.']*\.$")
_SECONDS = re.compile(r"(\d[\d,.]*) seconds")
_EXPONENT = re.compile(r"\b\d[\d.]*e[+-]\d+")
_FIELDS = {
    "mean": "mean",
    "raw_mean": "raw mean",
    "interval": "interval",
    "lift": "gain over uniform choice",
    "versus_control": "the comparison with the control",
}


def prose(message: str) -> Markup:
    """What it has in backticks is set as code, unless the page has a word for it."""
    parts = enumerate(_QUOTED_OR_CODE.split(message))
    return Markup().join((_plain, str, _code)[place % 3](part) for place, part in parts if part)


def advice(message: str) -> Markup:
    return prose(_NAMED_SETTING.sub("", message))


def _plain(text: str) -> str:
    text = _SECONDS.sub(lambda found: duration(float(found[1].replace(",", ""))), text)
    return _EXPONENT.sub(lambda found: number(float(found[0])), text)


def _code(name: str) -> str:
    return _FIELDS.get(name) or Markup("<code>{}</code>").format(name)


def silence(view: SilenceView) -> str:
    """How many choices get no feedback, and what becomes of them."""
    if view.share == 0:
        return "Lately every choice has had feedback."
    counts = f"counts as {number(view.counted_as)} after {duration(view.due_seconds)}"
    if view.share is None:
        return "" if view.counted_as is None else f"A choice with no feedback {counts}."
    fate = "They are left out" if view.counted_as is None else f"Each {counts}"
    return f"Lately {percent(view.share)} of the choices had no feedback. {fate}."

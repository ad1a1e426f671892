"""The options that say what a file's columns hold."""

from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from hbandit.cli.failure import fail

Column = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELD=NAME", help="The file's name for a column, as in arm=item_id. Repeat it."),
]
ArmColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column that names each row's arm, if it is not recognised."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read a date such as 01/02/2026.")
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A cell that stands for no value, such as -99.99. Repeat it."),
]
AsIs = Annotated[bool, typer.Option("--as-is", help="Take numbers and dates that are refused as unlikely.")]


def column_names(assignments: Sequence[str] | None, fields: Sequence[str]) -> dict[str, str]:
    """The file's own name for each field that was given one."""
    names = {}
    for text in assignments or ():
        field, equals, name = text.partition("=")
        if not equals or field not in fields:
            fail(f"--column {text}: write FIELD=NAME, where FIELD is one of {', '.join(fields)}")
        names[field] = name
    return names

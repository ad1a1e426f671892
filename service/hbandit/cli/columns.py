"""`--column FIELD=NAME`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from hbandit.cli.failure import fail

Column = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELD=NAME", help="The file's name for a column, as in arm=item_id. Repeat it."),
]


def column_names(assignments: Sequence[str] | None, fields: Sequence[str]) -> dict[str, str]:
    """The file's own name for each field that was given one."""
    names = {}
    for text in assignments or ():
        field, equals, name = text.partition("=")
        if not equals or field not in fields:
            fail(f"--column {text}: write FIELD=NAME, where FIELD is one of {', '.join(fields)}")
        names[field] = name
    return names

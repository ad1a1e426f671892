"""Options that several commands share."""

from typing import Annotated, Literal

import typer

Columns = Annotated[
    str | None,
    typer.Option(metavar="NAME[,NAME]", help="The file's columns to use. Default: all that hold numbers."),
]
DateColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's column of dates, if it is not recognised.")
]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if a file leaves it in doubt.")
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet to read, of a workbook that has several.")
]
Published = Annotated[
    bool,
    typer.Option(
        "--published", help="Give menu, tofu, htinf and opttinf the true bounds, with the papers' constants."
    ),
]


def split_names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]

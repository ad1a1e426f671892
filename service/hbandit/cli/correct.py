"""`hbandit correct`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.console import Console

from hbandit import Client, HbanditError, Unavailable
from hbandit.cli.columns import Column, column_names
from hbandit.cli.connection import DEFAULT_URL, Experiment, Key, Url, connected
from hbandit.cli.failure import fail
from hbandit.cli.options import Decimal, Sheet

_FIELDS = ("decision_id", "payoff", "arm")
_UNCHANGED = "Nothing was changed."
_ITEM = re.compile(r"^payoffs\[(\d+)\]\.")


def correct(
    experiment: Experiment,
    file: Annotated[
        Path, typer.Argument(help="Has decision_id, payoff and perhaps arm; as for import. - reads a pipe.")
    ],
    column: Column = None,
    void_blanks: Annotated[
        bool, typer.Option("--void-blanks", help="Void each choice whose payoff is blank.")
    ] = False,
    decimal: Decimal = None,
    sheet: Sheet = None,
    format: Annotated[
        Literal["csv", "jsonl", "parquet", "xlsx"] | None,
        typer.Option(help="Default: by the file's extension, or else csv."),
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Replace past payoffs with those of a file. The experiment then learns its corrected log."""
    from hbalgo import InvalidInput
    from hbandit.files.read.corrections import checked_requests, read_payoffs

    names = column_names(column, _FIELDS)
    rows = read_payoffs(file, names=names, decimal=decimal, format=format, sheet=sheet)
    sent = corrected = 0
    with connected(url, key) as client, Console(stderr=True).status("Checking") as status:
        # A wrong name or key should not wait for a long file.
        client.get_experiment(experiment)
        try:
            with checked_requests(rows, void_blanks=void_blanks) as requests:
                for request in requests:
                    status.update(f"Sending: {sent:,} rows are in force")
                    corrected += _send(client, experiment, *zip(*request, strict=True), is_first=not sent)
                    sent += len(request)
        except InvalidInput as error:
            fail(f"{error}. {_UNCHANGED}")
    typer.echo(f"{experiment}: sent {sent:,}, corrected {corrected:,}")


def _send(
    client: Client, experiment: str, numbers: Sequence[int], items: Iterable[Any], *, is_first: bool
) -> int:
    try:
        return client.correct(experiment, items)["corrected"]
    except HbanditError as error:
        cause = _ITEM.sub(lambda item: f"row {numbers[int(item[1])]}, ", error.detail)
        outcome = "" if is_first else f"The rows before row {numbers[0]} are in force. "
        if isinstance(error, Unavailable):
            outcome += f"Rows {numbers[0]} to {numbers[-1]} may be in force. "
        fail(f"{cause}. {outcome + 'It is safe to send the whole file again.' if outcome else _UNCHANGED}")

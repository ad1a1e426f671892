"""`hbandit import` and `hbandit export`."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO, Annotated, Any, Literal, cast

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from hbandit import Client, HbanditError
from hbandit.cli.columns import ArmColumn, AsIs, Column, DateOrder, Missing, column_names
from hbandit.cli.connection import DEFAULT_URL, Experiment, Key, Url, connected
from hbandit.cli.failure import fail
from hbandit.cli.history import history_lines
from hbandit.cli.options import Columns, DateColumn, Decimal, Sheet, split_names

_STANDARD_STREAM = Path("-")
_TRANSFER_SECONDS = 7 * 86_400
_CHUNK_BYTES = 2**16


def import_log(
    experiment: Experiment,
    file: Annotated[
        Path,
        typer.Argument(help="CSV, JSON Lines, DSJSON, Parquet or .xlsx; may end in .gz. - reads a pipe."),
    ],
    column: Column = None,
    context_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column that is a context feature. Repeat it.")
    ] = None,
    context_type: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:TYPE", help="A context column's type: text, number or boolean. Repeat it."
        ),
    ] = None,
    first_slot: Annotated[
        int | None, typer.Option(min=0, max=1, help="What slots count from. Default: 1 if no row has 0.")
    ] = None,
    duplicates: Annotated[
        Literal["first", "sum"] | None,
        typer.Option(help="What stands if rows share an id and a slot. Default: they must agree."),
    ] = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    format: Annotated[
        Literal["csv", "jsonl", "dsjson", "parquet", "xlsx"] | None,
        typer.Option(help="Default: by the file's extension."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Check the file and show how each column is read; import nothing."),
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Teach a portfolio past returns, in a column for each arm.")
    ] = False,
    prices: Annotated[bool, typer.Option("--prices", help="The history holds prices, not returns.")] = False,
    percent: Annotated[bool, typer.Option("--percent", help="The history's returns write 1% as 1.")] = False,
    columns: Columns = None,
    date_column: DateColumn = None,
    arm_column: ArmColumn = None,
    missing: Missing = None,
    as_is: AsIs = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Teach an experiment a past log: all of its rows, or none if one has a fault."""
    from hbandit.contract.transfer import FIELDS, LATER_FIELDS
    from hbandit.files.read.formats import format_of

    of_log = _given(
        **column_names(column, (*FIELDS, *LATER_FIELDS)),
        format=format,
        context_column=context_column,
        context_type=context_type,
        first_slot=first_slot,
        duplicates=duplicates,
    )
    of_history = _given(
        prices=prices or None,
        percent=percent or None,
        columns=split_names(columns) or None,
        date_column=date_column,
        arm_column=arm_column,
        missing=missing,
        as_is=as_is or None,
    )
    for name in of_log if history else of_history:
        flag = "column" if name in (*FIELDS, *LATER_FIELDS) else name.replace("_", "-")
        fail(f"--{flag} {'is for a log; leave it out with' if history else 'needs'} --history")
    of_cells = _given(date_order=date_order, decimal=decimal, sheet=sheet)
    options = _given(dry_run="true" if dry_run else None)
    if not history and (format := format or format_of(file)) is None:
        fail(f"the name {file} does not show its format; add --format csv, jsonl, dsjson, parquet or xlsx")
    with connected(url, key) as client:
        if history:
            report = _send_history(client, experiment, file, of_history | of_cells, options)
        else:
            report = _send(client, experiment, file, of_log | of_cells | options | {"format": format})
    for warning in report.get("warnings", ()):
        typer.echo(f"Warning: {warning['message']}", err=True)
    counts = f"duplicates {report['duplicates']:,}"
    if "skipped" in report:
        counts += f", skipped {report['skipped']:,} with no payoff"
    if dry_run:
        if not history:
            _print_columns(report["columns"])
        typer.echo(f"{experiment}: checked {report['checked']:,}, {counts}; nothing was imported")
    else:
        typer.echo(f"{experiment}: imported {report['imported']:,}, {counts}")


def _send_history(
    client: Client, experiment: str, file: Path, reading: dict[str, Any], options: dict[str, Any]
) -> Mapping[str, Any]:
    from hbalgo import InvalidInput
    from hbandit.files.series import read_returns

    view = client.get_experiment(experiment)
    if view["policy"]["name"] != "portfolio":
        fail(f"--history is for a portfolio, and {experiment} chooses arms")
    try:
        returns = read_returns(file, **reading)
    except InvalidInput as error:
        fail(str(error))
    typer.echo("\n".join(returns.notes), err=True)
    arms = [str(arm["id"] if isinstance(arm, dict) else arm) for arm in view["arms"] or ()]
    if untaught := [arm for arm in arms if arm not in returns.names]:
        if len(untaught) == len(arms):
            fail(f"no column of {file} is named after an arm of {experiment}, such as {arms[0]!r}")
        typer.echo(f"Warning: the file has no column for {', '.join(map(repr, untaught[:10]))}.", err=True)
    options = options | {"format": "jsonl"}
    return client.import_decisions(
        experiment, history_lines(returns), options=options, timeout=_TRANSFER_SECONDS
    )


def _send(client: Client, experiment: str, file: Path, options: dict[str, Any]) -> Mapping[str, Any]:
    with ExitStack() as stack:
        source = sys.stdin.buffer if file == _STANDARD_STREAM else stack.enter_context(file.open("rb"))
        before = client.get_experiment(experiment)["counts"]["observations"]
        progress = stack.enter_context(_progress())
        task = progress.add_task("Checking", total=file.stat().st_size if file.is_file() else None)
        answered = Event()
        stack.callback(answered.set)

        def show_learning() -> None:
            with suppress(HbanditError):
                while not answered.wait(0.5):
                    if learned := client.get_experiment(experiment)["counts"]["observations"] - before:
                        progress.update(task, description=f"Learning: {learned:,} rows")

        def chunks() -> Iterator[bytes]:
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk
                progress.advance(task, len(chunk))
            if not progress.disable:
                Thread(target=show_learning, daemon=True).start()

        # The format is among the options.
        return client.import_decisions(experiment, chunks(), options=options, timeout=_TRANSFER_SECONDS)


def _print_columns(columns: Iterable[Mapping[str, str | None]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("Column", "Read as", "Type", "Example"):
        table.add_column(heading, overflow="fold")
    for column in columns:
        cells = column["name"], column["read_as"] or "(not read)", column["type"], column["example"]
        table.add_row(*(Text(repr(cell or "")[1:-1]) for cell in cells))
    console = Console(highlight=False)
    with console.capture() as shown:
        console.print(table)
    # Unlike the console, this writes any name under an ASCII locale.
    typer.echo(shown.get(), nl=False)


def export_log(
    experiment: Experiment,
    file: Annotated[
        Path, typer.Argument(help="Where to write; may end in .gz. - is standard output.")
    ] = _STANDARD_STREAM,
    format: Annotated[
        Literal["csv", "jsonl", "parquet"] | None,
        typer.Option(help="Default: by the file's extension, or else jsonl."),
    ] = None,
    after: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Write only the observations numbered above N.")
    ] = None,
    corrected_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Write those corrected after this time, too or alone.")
    ] = None,
    offered: Annotated[
        Literal["always", "once"] | None, typer.Option(help="With once, each arm set is written only once.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Write an experiment's log, one row for each choice."""
    from hbandit.files.read.formats import format_of

    if (chosen := format or format_of(file) or "jsonl") not in ("csv", "jsonl", "parquet"):
        fail(
            f"an export cannot be {chosen}; name the file .csv, which a spreadsheet opens, .jsonl or .parquet"
        )
    options = _given(after=after, corrected_after=corrected_after, offered=offered)
    shares_terminal = file == _STANDARD_STREAM and sys.stdout.isatty()
    with (
        connected(url, key) as client,
        _written_whole(file) as target,
        _progress(shares_terminal) as progress,
    ):
        counted = cast(IO[bytes], _Counted(target, progress))
        client.export_decisions(experiment, counted, chosen, options=options, timeout=_TRANSFER_SECONDS)


class _Counted(io.RawIOBase):
    """A file that shows how much was written to it."""

    def __init__(self, target: IO[bytes], progress: Progress) -> None:
        self._target = target
        self._progress = progress
        self._task = progress.add_task("Exporting", total=None)

    def write(self, data: Any) -> int:
        self._progress.advance(self._task, len(data))
        return self._target.write(data)


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _progress(hidden: bool = False) -> Progress:
    console = Console(stderr=True)
    return Progress(
        "{task.description}",
        BarColumn(),
        DownloadColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not console.is_terminal,
    )


@contextmanager
def _written_whole(file: Path) -> Iterator[IO[bytes]]:
    """An export that fails leaves no short file, and spares the one that was there."""
    if file == _STANDARD_STREAM:
        yield sys.stdout.buffer
    elif file.exists() and not file.is_file():
        with file.open("wb") as device:
            yield device
    else:
        file = file.resolve()
        partial = file.with_name(f"{file.name}.partial")
        try:
            with partial.open("wb") as raw:
                if file.suffix.lower() == ".gz":
                    with gzip.GzipFile(file.stem, "wb", 6, raw) as zipped:
                        yield cast(IO[bytes], zipped)
                else:
                    yield raw
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

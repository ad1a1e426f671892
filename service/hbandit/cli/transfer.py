"""`hbandit import` and `hbandit export`."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO, Annotated, Any, Literal, cast

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn

from hbandit import Client, HbanditError
from hbandit.cli.failure import fail

_STANDARD_STREAM = Path("-")
_FORMATS: dict[str, Literal["csv", "jsonl"]] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".dsjson": "jsonl",
}
_IMPORT_SECONDS = 7 * 86_400
_CHUNK_BYTES = 2**16

_Experiment = Annotated[str, typer.Argument(help="The experiment's name.")]
_Url = Annotated[str, typer.Option(envvar="HBANDIT_URL", help="The service.")]
_Key = Annotated[str | None, typer.Option(envvar="HBANDIT_KEY", help="The service's admin key.")]
_DEFAULT_URL = "http://127.0.0.1:8000"


def import_log(
    experiment: _Experiment,
    file: Annotated[Path, typer.Argument(help="CSV, JSON Lines or DSJSON; may end in .gz. - reads a pipe.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME", help="The file's name for a column, as in arm=item_id. Repeat it."
        ),
    ] = None,
    context_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column that is a context feature. Repeat it.")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if a CSV file leaves it in doubt.")
    ] = None,
    format: Annotated[
        Literal["csv", "jsonl", "dsjson"] | None, typer.Option(help="Default: by the file's extension.")
    ] = None,
    url: _Url = _DEFAULT_URL,
    key: _Key = None,
) -> None:
    """Teach an experiment a past log: all of its rows, or none if one has a fault."""
    if (format := format or _format_of(file)) is None:
        fail(f"the name {file} does not show its format; add --format csv, jsonl or dsjson")
    options: dict[str, Any] = dict(map(_assignment, column or ()))
    options |= {"format": format, "context_column": context_column or []}
    if decimal:
        options["decimal"] = decimal
    with _connected(url, key) as client, ExitStack() as stack:
        source = sys.stdin.buffer if file == _STANDARD_STREAM else stack.enter_context(file.open("rb"))
        before = client.get_experiment(experiment)["counts"]["observations"]
        progress = stack.enter_context(_progress())
        task = progress.add_task("Checking", total=file.stat().st_size if file.is_file() else None)
        answered = Event()
        stack.callback(answered.set)

        def show_learning() -> None:
            with suppress(HbanditError):
                while not answered.wait(0.5):
                    learned = client.get_experiment(experiment)["counts"]["observations"] - before
                    progress.update(task, description=f"Learning: {learned:,} rows")

        def chunks() -> Iterator[bytes]:
            stream = gzip.GzipFile(fileobj=source) if _is_zipped(file) else source
            sent = 0
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
                sent += len(chunk)
                progress.update(task, completed=source.tell() if source.seekable() else sent)
            if not progress.disable:
                Thread(target=show_learning, daemon=True).start()

        report = client.import_decisions(
            experiment,
            chunks(),
            "csv" if format == "csv" else "jsonl",
            options=options,
            timeout=_IMPORT_SECONDS,
        )
    skipped = f", skipped {report['skipped']:,} with no payoff" if "skipped" in report else ""
    typer.echo(f"{experiment}: imported {report['imported']:,}, duplicates {report['duplicates']:,}{skipped}")


def export_log(
    experiment: _Experiment,
    file: Annotated[
        Path, typer.Argument(help="Where to write; may end in .gz. - is standard output.")
    ] = _STANDARD_STREAM,
    format: Annotated[
        Literal["csv", "jsonl"] | None, typer.Option(help="Default: by the file's extension, or else jsonl.")
    ] = None,
    url: _Url = _DEFAULT_URL,
    key: _Key = None,
) -> None:
    """Write an experiment's log, one row for each choice."""
    shares_terminal = file == _STANDARD_STREAM and sys.stdout.isatty()
    with (
        _connected(url, key) as client,
        _written_whole(file) as target,
        _progress(shares_terminal) as progress,
    ):
        counted = cast(IO[bytes], _Counted(target, progress))
        client.export_decisions(experiment, counted, format or _format_of(file) or "jsonl")


class _Counted(io.RawIOBase):
    """A file that shows how much was written to it."""

    def __init__(self, target: IO[bytes], progress: Progress) -> None:
        self._target = target
        self._progress = progress
        self._task = progress.add_task("Exporting", total=None)

    def write(self, data: Any) -> int:
        self._progress.advance(self._task, len(data))
        return self._target.write(data)


def _is_zipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def _format_of(file: Path) -> Literal["csv", "jsonl"] | None:
    return _FORMATS.get((Path(file.stem) if _is_zipped(file) else file).suffix.lower())


def _assignment(text: str) -> tuple[str, str]:
    from hbandit.contract.transfer import FIELDS

    field, equals, name = text.partition("=")
    if not equals or field not in FIELDS:
        fail(f"--column {text}: write FIELD=NAME, where FIELD is one of {', '.join(FIELDS)}")
    return field, name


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
def _connected(url: str, key: str | None) -> Iterator[Client]:
    """A client, in a block where any failure ends the command with its cause."""
    try:
        with Client(url, key, retries=4) as client:
            yield client
    except HbanditError as error:
        needs_key = error.status in (401, 403) and error.code != "foreign_host"
        fail("the service needs an admin key; give it with --key or HBANDIT_KEY" if needs_key else str(error))
    except BrokenPipeError:
        # As in `hbandit export NAME | head`, which Typer ends quietly.
        raise
    except (OSError, EOFError, zlib.error) as error:
        fail(str(error))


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
                if _is_zipped(file):
                    with gzip.GzipFile(file.stem, "wb", 6, raw) as zipped:
                        yield cast(IO[bytes], zipped)
                else:
                    yield raw
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

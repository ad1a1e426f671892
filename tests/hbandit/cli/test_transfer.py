import gzip
import json

import pytest
from typer.testing import CliRunner

from hbandit.cli import main

UNIFORM = {"name": "uniform"}


@pytest.fixture
def run(sqlite_server):
    def run(*arguments, **options):
        command = [*map(str, arguments), "--url", sqlite_server.url]
        return CliRunner().invoke(main, command, catch_exceptions=False, **options)

    return run


@pytest.mark.parametrize("file_name", ["log.csv", "log.jsonl", "log.CSV.gz", "log.parquet"])
def test_a_log_goes_in_by_pipe_out_to_a_file_and_in_again(sqlite_server, run, tmp_path, file_name):
    first, second = sqlite_server.create(policy=UNIFORM), sqlite_server.create(policy=UNIFORM)
    options = ["--format=csv", "--column=arm=item", "--context-column=land", "--context-column=age"]
    done = run("import", first, "-", *options, "--decimal=,", input="item;payoff;land;age\na;1.250;DE;31\n")
    assert done.stdout == f"{first}: imported 1, duplicates 0\n"
    assert run("export", first, tmp_path / file_name).exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == [file_name]
    assert run("import", second, tmp_path / file_name).exit_code == 0
    row = json.loads(run("export", second).stdout)
    assert (row["arm"], row["payoff"], row["context"]) == ("a", 1250, {"land": "DE", "age": 31})


def test_a_dry_run_shows_each_column_and_imports_nothing(sqlite_server, run):
    name, file = sqlite_server.create(policy=UNIFORM), "Arm,cash,zip,[b]\nCup,1.5,01234,x\ncup,2,1234,y\n"
    options = ["--format=csv", "--column=payoff=cash", "--context-column=zip", "--dry-run"]
    done = run("import", name, "-", *options, input=file)
    assert [line.split() for line in done.stdout.splitlines()[1:5]] == [
        ["Arm", "arm", "text", "Cup"],
        ["cash", "payoff", "number", "1.5"],
        ["zip", "context.zip", "text", "01234"],
        ["[b]", "(not", "read)"],
    ]
    assert "checked 2" in done.stdout and "spelled alike" in done.stderr
    assert sqlite_server.get(f"/experiments/{name}")["counts"]["observations"] == 0


def test_an_export_can_start_after_an_observation(sqlite_server, run):
    name = sqlite_server.create(policy=UNIFORM)
    run("import", name, "-", "--format=csv", input="arm,payoff\na,1\nb,2\n")
    assert json.loads(run("export", name, "--after", 1).stdout)["arm"] == "b"


def test_progress_shows_on_a_terminal_and_stays_out_of_the_output(sqlite_server, run):
    name, terminal = sqlite_server.create(policy=UNIFORM), {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    assert (
        "Checking" in run("import", name, "-", "--format=csv", input="arm,payoff\na,1\n", env=terminal).stderr
    )
    exported = run("export", name, env=terminal)
    assert "Exporting" in exported.stderr
    assert json.loads(exported.stdout)["arm"] == "a"


@pytest.mark.parametrize(
    ("file_name", "content", "options", "message"),
    [
        ("log.csv", b"arm,payoff\na,x\n" + b"a,1\n" * 3_000_000, [], "row 2, column 'payoff'"),
        ("log.csv.gz", gzip.compress(b"arm,payoff\n" + b"a,1\n" * 40_000)[:-20], [], "ended before"),
        ("log.ods", b"", [], "add --format"),
        ("log.csv", b"", ["--column=reward=x"], "FIELD is one of"),
        ("log.csv", None, [], "No such file"),
    ],
    ids=["early fault", "cut short", "format", "column", "no file"],
)
def test_a_failed_import_says_why(sqlite_server, run, tmp_path, file_name, content, options, message):
    name = sqlite_server.create(policy=UNIFORM)
    if content is not None:
        (tmp_path / file_name).write_bytes(content)
    done = run("import", name, tmp_path / file_name, *options)
    assert done.exit_code == 1
    assert message in done.stderr
    assert sqlite_server.get(f"/experiments/{name}")["counts"]["observations"] == 0


def test_a_failed_export_spares_the_old_file(run, tmp_path):
    (old := tmp_path / "log.csv").write_text("old")
    assert "does not exist" in run("export", "absent", old).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

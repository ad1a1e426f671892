import numpy as np
import pytest
from typer.testing import CliRunner

from hbandit.cli import main
from tests.hbandit.web.api.test_allocations import Book

PRICES = 100 * np.cumprod(1 + np.random.default_rng(0).normal(size=(81, 3)) * [0.002, 0.02, 0.02], axis=0)


@pytest.fixture
def teach(sqlite_server, tmp_path):
    def teach(name, rows, *options, header="Date,A,B,C"):
        days = np.datetime64("2025-01-01") + np.arange(len(rows))
        lines = [",".join(map(str, [day, *row])) for day, row in zip(days, rows.tolist(), strict=True)]
        (file := tmp_path / "history.csv").write_text("\n".join([header, *lines]))
        arguments = ["import", name, str(file), "--url", sqlite_server.url, *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output

    return teach


def test_history_teaches_once_and_is_no_period_of_the_results(teach, sqlite_server):
    book = Book(sqlite_server, risk_aversion=300)
    assert "imported 60, duplicates 0" in teach(book.name, PRICES[:61], "--history", "--prices")
    percentages = 100 * (PRICES[1:] / PRICES[:-1] - 1)
    assert "checked 80" in teach(book.name, percentages, "--history", "--percent", "--dry-run")
    assert "imported 20, duplicates 60" in teach(book.name, PRICES, "--history", "--prices")
    assert book.results()["periods"] == 0
    assert book.allocate("d")["A"] > 0.7
    book.report("d", payoff=-0.01)
    assert (book.results()["periods"], book.results()["max_drawdown"]) == (1, pytest.approx(0.01))
    book.check()


def test_what_is_no_history_of_these_arms_is_refused(teach, sqlite_server):
    name = Book(sqlite_server).name
    assert "--prices needs --history" in teach(name, PRICES, "--prices")
    assert "add --prices" in teach(name, PRICES, "--history")
    assert "no column" in teach(name, PRICES, "--history", "--prices", header="Date,a,b,c")
    assert "chooses arms" in teach(sqlite_server.create(), PRICES, "--history", "--prices")
    assert sqlite_server.get(f"/experiments/{name}")["counts"]["observations"] == 0

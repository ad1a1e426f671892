import io
import json
from datetime import date, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from hbandit.cli import main
from hbandit.files import series

RETURNS = np.array([-0.004, 0, 0.006]) + 0.005 * np.random.default_rng(0).standard_t(3, (60, 3))


def table(values):
    return "X,Y,[b]\n" + "".join(",".join(map(repr, row)) + "\n" for row in values.tolist())


@pytest.fixture
def backtest(tmp_path):
    def backtest(text, *options):
        (file := tmp_path / "$book$.csv").write_text(text)
        return CliRunner().invoke(main, ["backtest", str(file), *map(str, options)], catch_exceptions=False)

    return backtest


@pytest.fixture
def outcome(backtest):
    def outcome(text, *options):
        done = backtest(text, *options, "--json")
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    return outcome


def test_a_blank_return_is_not_offered_and_a_row_of_averages_is_not_played(outcome):
    found = outcome("Month,X,Y\n2026-01,2%,4%\n2026-02,-10%,\n2026-03,0%,2%\nAverage,-2.67%,3%\n")
    assert (found["periods"], found["periods_per_year"], found["arms"]) == (3, 12, ["X", "Y"])
    assert found["equal_weights"]["wealth"] == pytest.approx(1.03 * 0.9 * 1.01)
    assert found["equal_weights"]["growth"] == pytest.approx((1.03 * 0.9 * 1.01) ** 4 - 1)


def test_prices_are_held_through_a_gap_whatever_the_order_of_the_rows(outcome):
    rows = ["2026-03-02,100,50,7", "2026-03-03,110,,7", "2026-03-04,120,40,7"]
    for ordered in (rows, rows[::-1]):
        found = outcome(
            "\n".join(["When,X,Y,Z", *ordered]), "--prices", "--columns=X,Y", "--date-column=When"
        )
        assert (found["periods"], found["periods_per_year"]) == (2, 252)
        assert found["buy_and_hold"]["wealth"] == pytest.approx((120 / 100 + 40 / 50) / 2)


def test_an_arm_is_offered_from_its_first_price_to_its_last(outcome):
    found = outcome("Date,X,Y\n2026-03-02,8,\n2026-03-03,8,10\n2026-03-04,8,12\n2026-03-05,4,\n", "--prices")
    assert found["equal_weights"]["wealth"] == pytest.approx(1 * 1.1 * 0.5)


def test_the_service_chooses_as_the_library_does(outcome, sqlite_server):
    options = ["--cost", 0.001, "--max-weight", 0.6, "--risk-aversion", 5]
    alone, served = (outcome(table(RETURNS), *options, *more) for more in ([], ["--url", sqlite_server.url]))
    assert served | {"experiment": None} == alone
    assert 1 / 3 < alone["latest_weights"]["[b]"] <= 0.6
    results = sqlite_server.get(f"/experiments/{served['experiment']}/results")["allocation"]
    assert results["max_drawdown"] == pytest.approx(alone["policy"]["max_drawdown"])


def test_percentages_and_prices_give_the_same_as_returns(outcome):
    prices = np.vstack([np.ones(3), np.cumprod(1 + RETURNS, axis=0)])
    expected = pytest.approx(outcome(table(RETURNS))["policy"], rel=1e-5)
    assert outcome(table(100 * RETURNS), "--percent")["policy"] == expected
    assert outcome(table(prices), "--prices")["policy"] == expected


@pytest.mark.parametrize(
    ("values", "code", "option"),
    [
        (100 * np.cumprod(1 + RETURNS, axis=0), "returns_look_like_prices", "--prices"),
        (np.clip(100 * RETURNS, -1, 5), "returns_look_like_percentages", "--percent"),
    ],
)
def test_what_is_no_return_is_refused_or_else_warned_of(backtest, sqlite_server, values, code, option):
    done = backtest(table(values))
    assert (done.exit_code, done.stdout) == (1, "") and f"add {option}" in done.stderr
    done = backtest(table(values), "--as-is", "--json", "--url", sqlite_server.url)
    assert list(json.loads(done.stdout)["warnings"]) == [code]


def test_the_table_and_the_figure_show_all_three_books(backtest, tmp_path):
    done = backtest(table(RETURNS), "--plot", tmp_path / "growth.svg")
    figure = (tmp_path / "growth.svg").read_text()
    assert all(
        book in done.stdout and book in figure for book in ("portfolio", "equal weights", "buy-and-hold")
    )
    assert "Last weights: [b] " in done.stdout
    assert "a year is taken as 252" in done.stderr


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("X,Y\n0.5,-2.5\n", [], "row 2, column 'Y': a return of -2.5 loses more than everything"),
        ("X,Y\n1,2\n", ["--prices"], "one row of prices"),
        ("X,Y\n0.1,0.2\n", ["--max-weight", 0.4], "2 arms at 0.4"),
        ("X,Y\n0.1,0.2\n0.1,\n", ["--max-weight", 0.5], "row 3, max_weight"),
        ("X,Y\n0.1,0.2\n", ["--cost", "nan"], "cost"),
        ("X,Y\n0.1,0.2\n", ["--periods-per-year", 0], "periods_per_year"),
        ("X,Y\n0.1,0.2\n", ["--plot", "growth"], "--plot"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_cause(backtest, text, options, cause):
    done = backtest(text, *options)
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in done.stderr


def periods_per_year(dates):
    file = io.BytesIO(("Date;X\n" + "".join(f"{date};0.01\n" for date in dates)).encode())
    return series.periods_per_year(series.read_returns(file, date_column="Date"))


DAYS = [date(2024, 1, 1) + timedelta(days) for days in range(1100)]
SERIES = {
    365: DAYS,
    252: [day for day in DAYS if day.weekday() < 5],
    52: DAYS[4::7],
    12: [day for day in DAYS if day.day == 1],
    4: [day for day in DAYS if day.day == 28 and day.month % 3 == 0],
}


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y"])
def test_the_dates_show_the_periods_in_a_year(style):
    assert [periods_per_year([f"{day:{style}}" for day in days]) for days in SERIES.values()] == list(SERIES)


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["192607", "192608", "192609"], 12),
        (["46052", "46080", "46112"], 12),
        (["2020", "2021", "2022"], 1),
        (["Jan 2020", "Feb 2020", "Mar 2020"], 12),
        (["Jan-20", "Feb-20", "Mar-20"], 12),
        (["2020Q1", "2020Q2", "2020Q3"], 4),
        (["2026-01-03T23:00Z", "2026-01-04T00:00Z"], 8770),
        (["2026-01-05"], None),
        (["spring", "summer"], None),
    ],
)
def test_other_dates_show_it_or_are_not_guessed_at(dates, expected):
    assert periods_per_year(dates) == expected


def test_a_mandate_is_read_from_a_file_and_flags_count_over_it(outcome, backtest, tmp_path, sqlite_server):
    mandate = {"name": "portfolio", "max_weight": 0.9, "bounds": {"X": [0.4, 1]}, "costs": {"X": 0.3}}
    (file := tmp_path / "mandate.json").write_text(json.dumps(mandate), encoding="utf-8-sig")
    options = "--mandate", file, "--max-weight", 0.35
    found = outcome(table(RETURNS), *options)
    assert (found["latest_weights"]["X"], found["parameters"]["max_weight"]) == (0.4, 0.35)
    assert outcome(table(RETURNS), *options, "--url", sqlite_server.url)["policy"] == found["policy"]
    assert outcome("X,Y\n0,0\n", "--mandate", file)["equal_weights"]["wealth"] == pytest.approx(0.85)
    for text, cause in [("{", "not JSON"), ("[]", "must hold"), ('{"bound": {}}', "json: bound")]:
        file.write_text(text)
        assert cause in backtest(table(RETURNS), "--mandate", file).stderr

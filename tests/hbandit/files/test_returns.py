import io
import re
from math import nan

import numpy as np
import pytest

from hbalgo import InvalidInput
from hbandit.files.series import periods_per_year, read_returns

DAYS = [f"2026-01-{day:02}" for day in (5, 6, 7, 8, 9, 12)]


def read(text, **options):
    return read_returns(io.BytesIO(text.encode()), **options)


def dated(header, *rows):
    return f"Date,{header}\n" + "".join(f"{day},{row}\n" for day, row in zip(DAYS, rows, strict=False))


def assert_reads(series, names, values):
    assert series.names == names
    np.testing.assert_allclose(series.values, values)


@pytest.mark.parametrize("marker", ["-99.99", "-999", "-99", "99.99", "9999", "#N/A"])
def test_a_marker_is_refused_by_its_value_until_it_is_named(marker):
    file = dated("X,Y", f"2,{marker}", f"-4,{marker}", "1,3")
    with pytest.raises(InvalidInput, match=f"row 2, column 'Y': .*{marker}.*--missing"):
        read(file, percent=True)
    assert_reads(
        read(file, percent=True, missing=[marker]), ["X", "Y"], [[0.02, nan], [-0.04, nan], [0.01, 0.03]]
    )


@pytest.mark.parametrize(
    ("cells", "prices"),
    [
        ([0.1, -0.9999, 0.1], False),
        ([0.1, -1, 0.1], False),
        ([-0.1, 25, 0.1], False),
        ([50, 5010, 5020], True),
        ([50, 0.51, 0.52], True),
        ([50, 5.1, 52], True),
    ],
)
def test_what_can_hardly_be_real_is_refused_by_row_and_column(cells, prices):
    with pytest.raises(InvalidInput, match=r"row 3, column 'X': .* can hardly be real"):
        read(dated("X", *cells), prices=prices)
    assert len(read(dated("X", *cells), prices=prices, as_is=True).values) == 3 - prices


def test_a_crash_a_boom_and_a_last_price_of_0_are_real():
    assert_reads(read(dated("X", 10, 40, 38, 3.8), prices=True), ["X"], [[3], [-0.05], [-0.9]])
    ruined = read(dated("X,Y", "10,8", "10,4", "10,0", "10,0"), prices=True)
    assert_reads(ruined, ["X", "Y"], [[0, -0.5], [0, -1], [0, nan]])
    assert_reads(read(dated("X", 0.1, -1)), ["X"], [[0.1], [-1]])
    with pytest.raises(InvalidInput, match="row 3, column 'X': a price must be above 0"):
        read(dated("X", 10, 0, 10), prices=True)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("date,symbol,return", "{day},{arm},{value}", {}),
        ("fund,on,gain", "{arm},{day},{value}", {}),
        ("date,ticker,volume,ret", "{day},{arm},900,{value}", {}),
        ("date,ticker,beta,gain", "{day},{arm},1.5,{value}", {"columns": ["gain"]}),
        ("date,PERMNO,RET", "{day},{arm},{value}", {}),
        ("date,n,gain", "{day},{arm},{value}", {"arm_column": "n"}),
    ],
)
def test_a_row_for_each_date_and_arm(header, row, options):
    arms = ["10001", "10002"] if re.search("PERMNO|,n,", header) else ["X", "Y"]
    cells = [(1, 0, 0.02), (0, 0, 0.01), (0, 1, 0.03), (2, 1, 0.04)]
    rows = [row.format(day=DAYS[day], arm=arms[arm], value=value) for day, arm, value in cells]
    series = read("\n".join([header, *rows]), **options)
    assert_reads(series, arms, [[0.01, 0.03], [0.02, nan], [nan, 0.04]])
    assert periods_per_year(series) == 252
    with pytest.raises(InvalidInput, match="rows 2 and 6 both give"):
        read("\n".join([header, *rows, rows[0]]), **options)


def test_markets_that_close_at_different_hours_share_a_day():
    rows = "".join(f"{day} 00:00,{10 + at},\n{day} 05:00,,{20 - at}\n" for at, day in enumerate(DAYS[:3]))
    series = read("Date,X,Y\n" + rows, prices=True)
    assert_reads(series, ["X", "Y"], [[1 / 10, -1 / 20], [1 / 11, -1 / 19]])
    assert periods_per_year(series) == 252


def test_hours_of_trading_count_as_parts_of_a_trading_day():
    rows = "".join(f"{day},{hour}:00,0.01\n" for day in DAYS for hour in (9, 12, 15))
    assert periods_per_year(read("Date,Time,X\n" + rows)) == 3 * 252


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Price,Open,High,Low,Vol.", "Price"),
        ("Close/Last,Volume,Open,High,Low", "Close/Last"),
        ("X.Adjusted,X.Close,X.Open,X.High,X.Volume", "X.Adjusted"),
        ("Settle,Change,Open,High,Low", "Settle"),
    ],
)
def test_of_one_assets_quotes_only_the_close_is_read(header, name):
    assert_reads(read(dated(header, "10,9,11,8,900", "11,10,12,9,700"), prices=True), [name], [[0.1]])


def test_quotes_are_found_wherever_the_dates_stand():
    assert read("Close,Volume,On\n10,500,2026-01-05\n11,700,2026-01-06\n", prices=True).names == ["Close"]
    rows = "X,20260105,1,10\nX,20260106,1,11\nY,20260105,2,20\nY,20260106,2,19\n"
    assert_reads(read("symbol,date,open,close\n" + rows, prices=True), ["X", "Y"], [[0.1, -0.05]])


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (dated("NAV,Shares Outstanding", "10,900", "11,700", "22,800"), "NAV"),
        (dated("price,market_cap,total_volume", "10,100,7", "11,110,9", "22,220,8"), "price"),
        (dated("Close/Last,Volume", "$10.00,7", "$11.00,9", "$22.00,8"), "Close/Last"),
    ],
)
def test_a_price_may_have_its_currency_and_a_volume_is_no_price(file, name):
    assert_reads(read(file, prices=True), [name], [[0.1], [1]])


def test_prices_that_are_in_doubt_are_refused():
    with pytest.raises(InvalidInput, match="row 3, column 'X': '€11' is not a number"):
        read(dated("X", "$10", "€11", "$12"), prices=True)
    with pytest.raises(InvalidInput, match="one asset's quotes"):
        read(dated("Bid,Ask", "10,10.1", "11,11.1"), prices=True)


def test_a_month_that_starts_again_is_no_price():
    rows = "".join(f"{2025 + at // 12},{at % 12 + 1},{10 + at % 3}\n" for at in range(6, 18))
    assert read(f"Year,Month,X\n{rows}", prices=True).names == ["X"]


def test_tickers_may_be_called_as_quotes_are():
    assert read(dated("LOW,OPEN,X", "10,9,11", "11,10,12"), prices=True).names == ["LOW", "OPEN", "X"]


def test_quotes_under_other_names_are_asked_about():
    file = dated("Erster,Hoch,Tief,Schluss", "10,12,9,11", "11,12,9,10", "10,13,10,12", "12,12,10,11")
    with pytest.raises(InvalidInput, match="name those to read with --columns"):
        read(file, prices=True)
    assert read(file, prices=True, columns=["Schluss"]).names == ["Schluss"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,X\n2026-01-05,0.1\n2026-01-05,0.2\n", "--periods-per-year"),
        ("Date,X\n2026-01-05T10:00,0.1\n2026-01-05T11:00,0.2\n", "--periods-per-year"),
        ("Date,X\n01/02/2024,0.1\n01/03/2024,0.2\n01/04/2024,0\n", "--date-order"),
        ("Date,X\n2026-01-05,0.1\n2026-13-06,0.2\n2026-01-07,0\n", "row 3: '2026-13-06' is no date"),
        (",X\n202601,0.1\n202602,0.2\n\nAverage annual returns\n,X\n2026,0.3\n", "row 5: 'Average annual"),
        (dated("symbol,return", "X,0.1", "x,0.3"), "'X' and 'x' look like one arm"),
        (",X\n202601,0.1\n202602,0.2\n\n,X\n2026,0.3\n", "any other table below it"),
        (dated("X,Y", "0.1,$4", "0.2,$5"), "row 2, column 'Y'"),
        (dated("X", 1.01, 1.02, 1.03), "add --prices"),
        (dated("X,Y", *["0.01,-0.66"] * 3, "0.02,0.01"), "row 2, column 'Y': a return of -0.66 .*--missing"),
        (dated("fund,return", "X,0.1", "Y,0.2", "X,0", "Y,0"), "'fund' may name each row's arm"),
        ("Fund,2026-01-05,2026-01-06\nX,0.1,0.2\nY,0,0.1\n", "the columns are named as dates"),
    ],
)
def test_what_is_in_doubt_names_the_option_that_settles_it(text, message):
    with pytest.raises(InvalidInput, match=message):
        periods_per_year(read(text))


@pytest.mark.parametrize("ratio", [1.5, 2, 3, 4, 10, 1 / 5])
def test_a_split_that_was_not_adjusted_is_refused(ratio):
    file = dated("X", 100, 101, 100.5, *(price / ratio for price in (101, 100, 102)))
    with pytest.raises(InvalidInput, match=r"row 5, column 'X': .* looks like a split"):
        read(file, prices=True)
    assert len(read(file, prices=True, as_is=True).values) == 5


def test_a_misprint_is_refused_and_a_crash_is_not():
    with pytest.raises(InvalidInput, match=r"row 4, column 'X': .* a misprint"):
        read(dated("X", 100, 101, 41, 100, 102), prices=True)
    for prices in ([100, 101, 100, 40, 40.5, 41], [100, 101, 100, 50, 42, 47]):
        assert len(read(dated("X", *prices), prices=True).values) == 5


def test_mild_percentages_and_fractions_are_not_taken_for_each_other():
    percents = [0.12, -0.2, 0.15, -0.1, 0.3, -0.11]
    fractions = [each / 100 for each in percents]
    with pytest.raises(InvalidInput, match=r"column 'X': .*add --percent"):
        read(dated("X", *percents))
    with pytest.raises(InvalidInput, match="leave out --percent"):
        read(dated("X", *fractions), percent=True)
    for cells in (percents, [f"{each}%" for each in percents]):
        assert_reads(read(dated("X", *cells), percent=True), ["X"], np.array(fractions)[:, None])


def test_a_date_may_stand_in_a_column_for_each_part():
    series = read("Day,Month,Year,X,Dividends\n3,2,2026,22,0\n2,2,2026,11,0\n30,1,2026,10,0\n", prices=True)
    assert_reads(series, ["X"], [[0.1], [1]])


def test_assets_that_overtake_each_other_between_two_others_are_no_quotes():
    rows = "".join(
        f"{100.5 + at + at % 3 / 4},{120 - at + at % 2 / 2},{95 + at % 3},{125 + at % 2}\n"
        for at in range(21)
    )
    assert read(f"Z,Y,X,W\n{rows}", prices=True).names == ["Z", "Y", "X", "W"]

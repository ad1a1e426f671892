import gzip
import re
from datetime import date
from math import nan

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from hbalgo import InvalidInput
from hbandit.files.series import read_series

ARMS = ["0.5,1", "0.25,0", "2,7", "0,3"]
VALUES = [[0.5, 1], [0.25, 0], [2, 7], [0, 3]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_text(text)
        return read_series(path, **options)

    return read


def beside(name, cells):
    return f"{name},a,b\n" + "".join(f"{cell},{ARMS[at % 4]}\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Runde", [1, 2, 3, 4]),
        ("Unnamed: 0", [0, 1, 2, 3]),
        ("left", [9, 8, 7, 6]),
        ("id", [3, 17, 20, 41]),
        ("elapsed", [0, 0.5, 1, 1.5]),
        ("kept", [1, 2, 5, 7, 8, 13, 20, 21, 30, 44, 45]),
        ("of month", [*range(22, 32), 1, 2, 3]),
        ("Stichtag", [20260130, 20260202, 20260203, 20260209]),
        ("seen", [1767364200, 1767364207, 1767364300, 1767364301]),
        ("seen", [1767364200000, 1767364207500, 1767364300000, 1767364301000]),
        ("serial", [46027, 46028, 46031, 46032]),
        ("year", [1990, 1995, 2005, 2020]),
        ("Time", [0.2, 0.9, 4.5, 4.6]),
        ("region", ["north", "south", "7", "east"]),
    ],
)
def test_a_time_an_index_or_text_is_left_out_by_name(read, name, cells):
    series = read(beside(name, cells))
    assert (series.names, series.values[:4].tolist()) == (["a", "b"], VALUES)
    told = " ".join(series.notes)
    assert (f"Columns left out: {name!r}" in told) != (f"the dates are in {name!r}" in told)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("DAY", [0.001, 0.004, 0.006, 0.009]),
        ("week", [0, 9.99, 0, 0]),
        ("month", [0, 1, 0, 0, 1, 1, 0, 1, 0]),
        ("T", [0.01, 0.02, 0.025, 0.04]),
        ("slow", [31, 95, 160, 2900]),
        ("flat", [5, 5, 5, 5]),
    ],
)
def test_payoffs_stay_whatever_their_name(read, name, cells):
    assert read(beside(name, cells)).names == [name, "a", "b"]


def test_a_column_of_totals_is_no_arm(read):
    assert read("a,b,Total,MAX\n1,2,3,9\n7,1,8,2\n").names == ["a", "b", "MAX"]


def test_columns_can_be_named(read):
    series = read(beside("n", [1, 2, 3, 4]), columns=["B", "n"])
    assert (series.names, series.values[2].tolist(), series.dates) == (["b", "n"], [7, 3], None)
    series = read(beside("when", [7, 3, 9, 4]), date_column="when")
    assert (series.names, series.dates, series.rows) == (["a", "b"], ["3", "4", "7", "9"], [3, 5, 2, 4])


@pytest.mark.parametrize("label", ["Average", "Total:", "Mittelwert", ""])
def test_percents_blanks_and_a_summary_row(read, label):
    series = read(f"Day,X,Y\n2026-01-05,0.07%,-0.40 %\n2026-01-06,-2%,\n2026-01-07,NA,1%\n{label},-1%,0.3%\n")
    np.testing.assert_array_equal(series.values, [[0.0007, -0.004], [-0.02, nan], [nan, 0.01]])
    assert "row 5" in series.notes[1]


@pytest.mark.parametrize(
    "header",
    [
        "Price,Close,Close,Volume,Volume\nTicker,X,DAY,X,DAY\nDate,,,,\n",
        ",Adj Close,Adj Close,Close,Close\n,X,DAY,X,DAY\nDate,,,,\n",
        "Ticker,X,DAY,X,DAY\nPrice,Close,Close,Open,Open\n",
        "Date,X,DAY,,\n",
    ],
)
def test_closing_prices_under_several_header_rows(read, header):
    rows = "2026-01-05,10,5,900,40\n2026-01-06,11,6,800,30\n2026-01-07,12,7,700,50\n"
    series = read(header + rows, prices=True)
    assert (series.names, series.values.tolist()) == (["X", "DAY"], [[10, 5], [11, 6], [12, 7]])
    assert series.dates == ["2026-01-05", "2026-01-06", "2026-01-07"]


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-02-02", "2026-01-30", "2026-01-13", "2026-01-12"],
        ["02/02/2026", "01/30/2026", "01/13/2026", "01/12/2026"],
        ["02.02.2026", "30.01.2026", "13.01.2026", "12.01.2026"],
        ["2 Feb 2026", "30 Jan 2026", "13 Jan 2026", "12 Jan 2026"],
        [20260202, 20260130, 20260113, 20260112],
    ],
)
def test_the_newest_row_may_come_first(read, dates):
    assert read(beside("On", dates)).values.tolist() == VALUES[::-1]
    assert read(beside("On", dates), by_date=False).values.tolist() == VALUES


def test_prices_are_told_from_payoffs(read):
    draws = np.random.default_rng(0).normal(0, 0.01, (200, 2))
    for values, expected in (
        (100 * np.exp(draws.cumsum(axis=0)), True),
        (100 + draws, False),
        (draws, False),
    ):
        notes = read("a,b\n" + "".join(f"{a},{b}\n" for a, b in values)).notes
        assert any("look like prices" in note for note in notes) == expected


def test_each_format_reads_the_same(tmp_path):
    days = [date(2026, 1, 5), date(2026, 1, 6)]
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"On,7,b\n2026-01-05,1.234,2\n2026-01-06,,0.1\n"))
    columns = {"On": days, "7": [1.234, None], "b": pyarrow.array([2, 0.1], "float32")}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    for row in (["Returns"], [], ["On", 7, "b"], [days[0], 1.234, 2], [days[1], None, "0.1"]):
        book.active.append(row)
    book.save(tmp_path / "t.XLSX")
    for path in tmp_path.iterdir():
        series = read_series(path)
        assert (series.names, series.dates) == (["7", "b"], ["2026-01-05", "2026-01-06"])
        np.testing.assert_array_equal(series.values, [[1.234, 2], [nan, 0.1]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n7,#DIV/0!\n", {}, "row 3, column 'b': '#DIV/0!' is not a number"),
        ("a;b\n1;1,5\n2.345;1,6\n", {}, "row 3, column 'a': '2.345' is ambiguous"),
        ("a,b\n1,2\n", {"columns": ["c"]}, "no column 'c', only 'a', 'b'"),
        ("a,b\n1,x\n", {"columns": ["b"]}, "row 2, column 'b': 'x' is not a number"),
        ("a,a\n1,2\n", {}, "columns 1 and 2 are both named 'a'"),
        ("a,b\n31,95\n29,-999\n2900,97\n", {}, "row 3, column 'b': -999 is unlike the other numbers"),
        ("0.5,1.5\n1,2\n", {}, "not with a header"),
        ("2026-01-05,1,2\n2026-01-06,4,3\n", {}, "not with a header"),
        ("date,note\n2026-01-05,x\n2026-01-06,y\n", {}, "no column of numbers, only 'note'"),
        ("a,b\n", {}, "no rows"),
    ],
)
def test_a_fault_is_named(read, text, options, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        read(text, **options)

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbalgo import InvalidInput
from hbandit.files.read.cells import guarded
from hbandit.files.read.table import Table, find_column
from hbandit.tabular import read_numbers


def read(text, **options):
    return read_numbers(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n0.5,-2\n1234.5,0\n",
        "\ufeffa,b\r\n0.5,-2\r\n1234.5,0",
        "a,b\r0.5,-2\r1234.5,0\r",
        "a;b\n0,5;-2\n1234,5;0\n",
        "a;b\n0.5;-2\n1234.5;0\n",
        "a\tb\n0,5\t−2\n1.234,5\t0\n",
        "sep=;\na;b;\n0,5;-2;\n1\u202f234,5;0;\n",
        'a,b\n"0,5",-2\n"1234,5",0\n',
        ' a , b \n\n0.5, -2\n,\n  \n "1,234.50" ,0e0\n\n',
        "Payoffs by arm\n\na,b\n0.5,-2\n1234.5,0\n",
        "Payoffs, by arm;\n;\na;b\n0,5;-2\n1234,5;0\n",
        ",a,b\n0,0.5,-2\n1,1234.5,0\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(text):
    assert read(text) == (["a", "b"], [[0.5, -2], [1234.5, 0]])


@pytest.mark.parametrize(
    "date", ["2024-01-31T10:00", "31.01.2024", "1/31/24", "31 Jan 2024", "Jan 31, 2024", "9:30"]
)
def test_dates_are_left_out(date):
    assert read(f"When;a;WEEK;b\n{date};1;5;2\n") == (["a", "b"], [[1, 2]])


def test_compact_dates_are_left_out_and_a_ticker_is_not():
    assert read("On,a,DAY\n20260105,1,0.01\n20260106,2,-0.02\n") == (["a", "DAY"], [[1, 0.01], [2, -0.02]])


def test_it_reads_as_the_commands_do():
    file = "date,symbol,return\n2026-01-06,X,7\n2026-01-05,X,2\n2026-01-05,Y,3\nTotal,,6\n"
    assert repr(read(file, by_date=True)) == "(['X', 'Y'], [[2.0, 3.0], [7.0, nan]])"


def test_names_may_be_numbers():
    assert read("Sales\n20725,20727\n0,1.5\n") == (["20725", "20727"], [[0, 1.5]])


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("a,b\n1.234,1\n", None, 1.234),
        ("a;b\n1,234;1\n", None, 1.234),
        ("a;b\n1.234;1\n0.5;1\n", None, 1.234),
        ("a;b\n1.234;1\n", ",", 1234),
        ("a;b\n1.234;1\n", ".", 1.234),
    ],
)
def test_three_digits_after_a_mark_are_read_as_the_rest_of_the_file_shows(text, decimal, value):
    names, rows = read(text, decimal=decimal)
    assert rows[0][names.index("a")] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;1\n", "row 2, column 'a': '1.234' is ambiguous"),
        ('a,b\n1,"1,234"\n', "row 2, column 'b': '1,234' is ambiguous"),
        ("a\tb\n1,234\t1\n2.5\t1\n", "row 2, column 'a': '1,234' is ambiguous"),
        ("Title\n\na,b\n1,2\n\n3,n/a\n", "row 6, column 'b': 'n/a' is not a number"),
        ("a,b\n1,2\n7,1_0\n", "'1_0' is not a number"),
        ("a,b\n1,2\n7,1e999\n", "'1e999' is not a number"),
        ("a,b\n1,5,2,5\n", "row 2: has 4 cells"),
        ("a,b\n1,2\n1,2\n1,2\n3\n", "row 5: has 1 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "row 3: a quote"),
        ("a,a\n1,2\n", "columns 1 and 2 are both named 'a'"),
        ("0.5,1.5\n1,2\n", "not with a header"),
        ("a,b\n", "no rows"),
        ("date\n2024-01-31\n", "only dates"),
        ("2024-01-30,0.5,1\n2024-01-31,1,2\n", "not with a header"),
        ("\n,\n", "empty"),
        ("a,b\n1,2\né,2\n".encode("latin-1"), "line 3: is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "line 1: is not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


def test_expected_names_find_the_header_and_the_separator():
    text = 'Arm\nExported,today,by,me\nNote, ARM ,Decision ID\n"a;b;c;d",x,1\n"e;f;g;h",y,2\n'
    table = Table(io.BytesIO(text.encode()), expected=["arm", "decision_id"])
    assert [find_column(table.names, name) for name in ("arm", "decision_id", "payoff")] == [1, 2, None]
    assert [(row.number, table.value(row, 1)) for row in table] == [(4, "x"), (5, "y")]


@given(st.text("=+-@';\", \t\r\na", min_size=1, max_size=6))
def test_guarded_text_is_no_formula_and_reads_back_exactly(text):
    file = io.StringIO()
    csv.writer(file).writerows([["id", "text"], ["1", guarded(text)]])
    assert not any(part.startswith(tuple("=+-@")) for part in guarded(text).split(";"))
    assert not guarded(text)[0].isspace()
    table = Table(io.BytesIO(file.getvalue().encode()), expected=["id", "text"])
    assert [table.value(row, 1) for row in table] == [text]


@given(st.text('ab01,;.\t"\n\r \0', max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        names, rows = read(text)
    except InvalidInput:
        return
    assert all(len(row) == len(names) for row in rows)

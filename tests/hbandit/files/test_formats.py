import io
import re
from datetime import UTC, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportOptions
from hbandit.files.read.corrections import read_payoffs
from hbandit.files.read.log import Reader

NOON = datetime(2026, 1, 2, 12, 0, 0, 250_000)


def read(content, format, **options):
    reader = Reader(io.BytesIO(content), ImportOptions(format=format, **options))
    return [row.model_dump(exclude_defaults=True) for _, row in reader]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_keeps_its_numbers_times_and_booleans():
    header = ["Decision ID", "Arm", "Payoff", "Decided at", "zip", "new"]
    rows = [["Orders"], [], header, [7, 12, 1.234, NOON, 1234, True], [], [8, " b ", True, None, "01234"]]
    assert read(
        workbook(notes=[["One arm a row"]], log=rows), "xlsx", context_column=["zip", "new"], decimal=","
    ) == [
        {
            "decision_id": "7",
            "arm": "12",
            "payoff": 1.234,
            "decided_at": NOON.replace(tzinfo=UTC).timestamp(),
            "context": {"zip": "1234", "new": True},
        },
        {"decision_id": "8", "arm": "b", "payoff": 1, "context": {"zip": "01234"}},
    ]


def test_one_of_several_sheets_is_named():
    file = workbook(may=[["arm", "payoff"], ["a", 1]], june=[["arm", "payoff"], ["b", 2]])
    assert read(file, "xlsx", sheet="june") == [{"arm": "b", "payoff": 2}]
    for sheet in (None, "july"):
        with pytest.raises(InvalidInput, match="'may', 'june'"):
            read(file, "xlsx", sheet=sheet)


def test_parquet_keeps_its_types():
    file = parquet(
        decision_id=[7.0, None],
        arm=pyarrow.array([" a", "'=b"]).dictionary_encode(),
        payoff=[Decimal("54.90"), Decimal("-1.00")],
        decided_at=pyarrow.array([1767355200_250_000_999, None], pyarrow.timestamp("ns", "Asia/Tokyo")),
        context=[{"age": 31, "land": None}, None],
        offered=[[" a", "c"], None],
        zip=[b"1234", None],
        taste=[[0.5, 1], None],
    )
    assert read(file, "parquet", context_column=["zip", "taste"]) == [
        {
            "decision_id": "7",
            "arm": " a",
            "payoff": 54.9,
            "decided_at": 1767355200.25,
            "offered": [" a", "c"],
            "context": {"age": 31, "zip": "1234", "taste": [0.5, 1]},
        },
        {"arm": "'=b", "payoff": -1},
    ]


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (workbook(log=[["arm", "payoff"], [], ["a", "#N/A"]]), "xlsx", "row 3, column 'payoff': '#N/A' is"),
        (
            workbook(log=[["arm", "payoff"], ["a", "=1+1"]]),
            "xlsx",
            "row 2, column 'payoff': its formula was never",
        ),
        (workbook(), "xlsx", "the file is empty"),
        (workbook(log=[["arm"]])[:-30], "xlsx", "is not an .xlsx workbook, or is damaged"),
        (parquet(arm=["a", "b"], payoff=[1, float("nan")]), "parquet", "row 2, column 'payoff': is required"),
        (parquet(arm=[b"\xff"], payoff=[1]), "parquet", "row 1, column 'arm'"),
        (parquet(item=["a"]), "parquet", "the header has no column 'arm', only 'item'"),
        (b"arm,payoff\na,1\n", "parquet", "is not Parquet, or is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_place(content, format, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        read(content, format)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", b"Order;Payoff;arm\n7;1,5;a\n8;;\n"),
        ("p.jsonl", b'\n{"order": 7, "payoff": 1.5, "arm": "a"}\n{"order": "8", "payoff": null}\n'),
        ("p.xlsx", workbook(p=[["order", "payoff", "arm"], [7, 1.5, "a"], [8]])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_corrections(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    assert list(read_payoffs(path, names={"decision_id": "order"})) == [
        (2, {"decision_id": "7", "arm": "a", "payoff": 1.5}),
        (3, {"decision_id": "8", "payoff": None}),
    ]
    with pytest.raises(InvalidInput, match="'refund'"):
        list(read_payoffs(path, names={"decision_id": "order", "payoff": "refund"}))


def test_long_decimal_ids_stay_apart():
    ids = [Decimal("12345678901234567890.00"), Decimal("12345678901234567891.00")]
    rows = read(
        parquet(decision_id=ids, arm=["a"] * 2, payoff=[1, 2], x=ids), "parquet", context_column=["x"]
    )
    assert [(row["decision_id"], row["context"]["x"]) for row in rows] == [
        (str(int(each)),) * 2 for each in ids
    ]


def merged(*ranges):
    book = openpyxl.Workbook()
    for row in (["Orders"], ["arm", "payoff", "land", "n"], ["a", 1, "DE", 1], [None, 2, None, 2], ["b", 3]):
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_merged_cell_stands_for_all_that_it_covers():
    rows = read(merged("A1:D1", "A3:A4", "C3:C5"), "xlsx", context_column=["land"])
    assert [(row["arm"], row["context"]["land"]) for row in rows] == [("a", "DE"), ("a", "DE"), ("b", "DE")]
    with pytest.raises(InvalidInput, match="row 4, column 'payoff': is merged"):
        read(merged("A3:A4", "B3:B4"), "xlsx")


def test_a_formula_that_was_never_calculated_is_a_fault_where_it_is_read():
    assert read(workbook(log=[["arm", "payoff", "x"], ["a", 1, "=1+1"]]), "xlsx") == [
        {"arm": "a", "payoff": 1}
    ]
    with pytest.raises(InvalidInput, match="row 3, column 'arm': its formula was never calculated"):
        read(workbook(log=[["arm", "payoff"], ["a", 1], ["=A2", "=B2"]]), "xlsx")

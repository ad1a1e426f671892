"""Small files that stand for very much. Each is built without holding all of it."""

import gzip
import io
from itertools import chain, repeat
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet

MIB = 2**20
SHEET, STYLES = "xl/worksheets/sheet1.xml", "xl/styles.xml"


def gzipped(head, piece, times, tail=b""):
    """Members of gzip may follow each other, so the repeated piece is packed once."""
    return gzip.compress(head) + gzip.compress(piece) * times + gzip.compress(tail)


def noise(size):
    """Text that packs badly, and so hides how well the rest does."""
    return np.random.default_rng(0).bytes(size).hex().encode()


def parquet(schema=True, **columns):
    table = pyarrow.table({"arm": ["a"], "payoff": [1.0]} | columns)
    pyarrow.parquet.write_table(table, file := io.BytesIO(), compression="zstd", store_schema=schema)
    return file.getvalue()


def one_list(values):
    return pyarrow.ListArray.from_arrays([0, len(values)], values)


def zeros(count):
    return one_list(pyarrow.array(np.zeros(count, np.int32)))


def repeated_text(size, times):
    return pyarrow.DictionaryArray.from_arrays(np.zeros(times, np.int32), ["x" * size])


def workbook(part, before, head, piece, times, tail=b"", padding=0):
    """A sound workbook, with more XML before some text of one part."""
    book, sound, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["arm", "payoff"], ["a", 1]):
        book.active.append(row)
    book.save(sound)
    with ZipFile(sound) as source, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr("padding.xml", noise(padding))
        for name in source.namelist():
            start, found, end = source.read(name).partition(before)
            with archive.open(name, "w") as target:
                added = chain([head], repeat(piece, times), [tail]) if name == part else ()
                for each in (start, *added, found, end):
                    target.write(each)
    return file.getvalue()


def in_sheet(*added, **options):
    return workbook(SHEET, b"</sheetData>", *added, **options)


_TABLE, _OBJECT = b"arm,payoff\na,1\n", b'{"arm": "a", "payoff": 1, "context": {"x": ['
_EVENT = b'{"_label_cost": 0, "_labelIndex": 0, "c": {"_multi": [{}]}}\n'
_TEXT = b'<row><c t="inlineStr"><is><t>', b"x" * MIB
_END_TEXT = b"</t></is></c></row>"

# The format, how to build the file, and words of its refusal. None: it has one row, which is read.
BOMBS = {
    "numbers in an unused column": ("parquet", lambda: parquet(other=zeros(60_000_000)), None),
    "numbers in a used column": ("parquet", lambda: parquet(context=zeros(6_000_000)), "unpacks to over"),
    "numbers within the ratio": ("parquet", lambda: parquet(context=zeros(4_500_000)), "4,000,000 values"),
    "a 400 MB cell": ("parquet", lambda: parquet(arm=["x" * 400_000_000]), "32 MiB"),
    "a 50 MB cell": ("parquet", lambda: parquet(arm=["x" * 50_000_000]), "32 MiB"),
    "one text many times in a cell": (
        "parquet",
        lambda: parquet(schema=False, offered=one_list(repeated_text(MIB, 1500))),
        "32 MiB",
    ),
    "empty cells in a row": ("xlsx", lambda: in_sheet(b"<row>", b"<c/>" * 10**6, 20, b"</row>"), "unpacks"),
    "empty cells, padded": (
        "xlsx",
        lambda: in_sheet(b"<row>", b"<c/>" * 10**6, 20, b"</row>", padding=MIB),
        "over 4 MiB",
    ),
    "empty rows": ("xlsx", lambda: in_sheet(b"", b"<row/>" * 10**5, 15), "unpacks"),
    "a 900 MiB cell": ("xlsx", lambda: in_sheet(*_TEXT, 900, _END_TEXT), "unpacks"),
    "a long cell, padded": ("xlsx", lambda: in_sheet(*_TEXT, 90, _END_TEXT, padding=MIB), "over 4 MiB"),
    "4 million styles": (
        "xlsx",
        lambda: workbook(STYLES, b"</cellXfs>", b"", b"<xf/>" * 10**6, 4),
        "unpacks",
    ),
    "styles, padded": (
        "xlsx",
        lambda: workbook(STYLES, b"</cellXfs>", b"", b"<xf/>" * 10**6, 4, padding=MIB),
        "MiB of styles",
    ),
    "nested elements": ("xlsx", lambda: in_sheet(b"", b"<a>" * 10**6, 1), "over 4 MiB"),
    "nested lists": ("jsonl", lambda: gzipped(_OBJECT, b"[[[]]]," * 150_000, 30, b"0]}}"), "400,000 lists"),
    "numbers in a line": ("jsonl", lambda: gzipped(_OBJECT, b"0.5," * 250_000, 30, b"0]}}"), "4,000,000"),
    "numbers just allowed": ("jsonl", lambda: gzipped(_OBJECT, b"0.5," * 130_000, 30, b"0]}}"), "context"),
    "an array of many lines": ("jsonl", lambda: gzipped(b"[\n", b"1,\n" * MIB, 100), "one JSON array"),
    "newlines in JSON Lines": ("jsonl", lambda: gzipped(b"", b"\n" * MIB, 1024), "hold nothing"),
    "words among events": ("jsonl", lambda: gzipped(_EVENT, b"x\n" * MIB, 512), "hold nothing"),
    "newlines in CSV": ("csv", lambda: gzipped(_TABLE, b"\n" * MIB, 1024), "hold nothing"),
    "lines of spaces": ("csv", lambda: gzipped(_TABLE, b" " * MIB + b"\n", 1024), "unpacks"),
    "newlines in a quote": ("csv", lambda: gzipped(_TABLE + b'"', b"\n" * MIB, 1024), "never closed"),
    "cells in a line": ("csv", lambda: gzipped(_TABLE, b"ab," * MIB, 10), "4,000,000 values"),
    "a wide character in a long line": (
        "csv",
        lambda: gzipped(_TABLE + "😀".encode(), b"x" * MIB, 31),
        "32 MiB",
    ),
    "nested lists in a cell": (
        "csv",
        lambda: gzipped(b'arm,payoff,context\na,1,"', b"[" + b"[[[[[[[[]]]]]]]]," * 60_000, 30, b'"'),
        "400,000 lists",
    ),
}

"""The rows of an Excel workbook.

The libraries that stream a sheet build each row and all styles whole, however large, and show neither merged
cells nor whether a formula was calculated. So the few parts that hold values are read here.
"""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format  # type: ignore[import-untyped]
from openpyxl.utils import column_index_from_string, datetime, escape  # type: ignore[import-untyped]

from hbalgo import InvalidInput
from hbandit.files.read import limits
from hbandit.files.read.cells import Row, Unreadable, column_key, listed, shown, text_of
from hbandit.files.read.formats import on_disk
from hbandit.files.read.header import HEAD_ROWS, find_header
from hbandit.files.read.numbers import is_number

# Of the XML that is parsed at once: a row, a text or the list of sheets.
_ELEMENT_BYTES = 4 * 2**20
_PIECE_BYTES = 2**16
_TEXT_BYTES = 128 * 2**20
_STYLE_BYTES = 16 * 2**20
_SECTIONS = 2**16
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})""")
_UNCALCULATED = Unreadable("its formula was never calculated; open the workbook in a spreadsheet and save it")
_DAMAGE = BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ParseError, LookupError, ValueError


def workbook_rows(stream: IO[bytes], expected: set[str], sheet: str | None) -> Iterator[Row]:
    """The rows of one sheet that are not blank, from the header on. A formula is its last result."""
    with on_disk(stream) as file:
        try:
            with ZipFile(file) as archive:
                book = _Book(archive)
                rows = book.rows(book.choose(sheet, expected))
                head = list(islice(rows, HEAD_ROWS))
                _, header_row = find_header({"": head}, expected)
                yield from (row for row in chain(head, rows) if row.number >= header_row)
        except InvalidInput:
            raise
        except _DAMAGE as error:
            raise InvalidInput(f"the file is not an .xlsx workbook, or is damaged: {error!s:.200}") from None


class _Book:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        parts = [each for each in archive.infolist() if each.filename.endswith((".xml", ".rels"))]
        self._parts = {each.filename: each for each in parts if each.compress_type <= ZIP_DEFLATED}
        packed, unpacked = sum(each.compress_size for each in parts), sum(each.file_size for each in parts)
        limits.check_unpacking(packed, unpacked, limits.WORKBOOK_UNPACKING, "save the sheet as CSV")
        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        entries = {_name(each): each for each in self._children(main)}
        # Each sheet's part, and whether it is visible.
        self._sheets: dict[str, tuple[str, bool]] = {}
        for sheet in entries["sheets"]:
            kind, part = links[{key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]]
            if kind == "worksheet":
                self._sheets[sheet.attrib["name"]] = part, sheet.get("state", "visible") == "visible"
        flags = {key for each in entries.values() for key, value in each.items() if value in ("1", "true")}
        self._epoch = datetime.MAC_EPOCH if "date1904" in flags else datetime.WINDOWS_EPOCH
        # A program that cannot calculate writes 0 for each formula, and asks for this.
        self._no_results = (None, "", "0") if "fullCalcOnLoad" in flags else (None, "")
        by_kind = dict(links.values())
        styles, texts = by_kind.get("styles"), by_kind.get("sharedStrings")
        for held, most, things in ((styles, _STYLE_BYTES, "styles"), (texts, _TEXT_BYTES, "text")):
            if held and self._parts[held].file_size > most:
                raise InvalidInput(f"the workbook has over {most // 2**20} MiB of {things}; save it as CSV")
        self._dated = self._date_styles(styles) if styles else set()
        self._texts = list(map(_text, self._children(texts))) if texts else []

    def choose(self, name: str | None, expected: set[str]) -> str:
        """The part of the sheet with this name, or of the only one that holds a table."""
        if name is not None:
            if name not in self._sheets:
                names = listed(list(map(shown, self._sheets)))
                raise InvalidInput(f"the workbook has no sheet {shown(name)}, only {names}")
            return self._sheets[name][0]
        visible = {part: name for name, (part, is_visible) in self._sheets.items() if is_visible}
        # Unlike a sheet of notes, a table has a row with several expected names or, with none, numbers.
        fits = (lambda text: column_key(text) in expected) if expected else is_number
        ranks = defaultdict(list)
        for part in visible:
            head = islice(self._filled(part), HEAD_ROWS if len(visible) > 1 else 0)
            is_table = [sum(map(fits, map(text_of, cells.values()))) > 1 for _, cells in head]
            ranks[max(is_table, default=-1)].append(part)
        if len(best := ranks[max(ranks)]) > 1 and max(ranks) >= 0:
            names = listed([shown(visible[part]) for part in best])
            raise InvalidInput(f"the workbook has the sheets {names}; name one with the `sheet` option")
        return best[0]

    def rows(self, part: str) -> Iterator[Row]:
        """A merged cell's value stands in all that it covers. A title, alone in its row, is not spread."""
        merges = self._merges(part)
        # For a column, the last row that a merged cell covers, and its value.
        covered: dict[int, tuple[int, Any]] = {}
        width = 0
        for number, cells in self._filled(part):
            width = max(width, max(cells) + 1)
            for left, (right, bottom) in merges.pop(number, {}).items():
                if left in cells:
                    across = range(left, min(right + 1, width) if len(cells) > 1 else left + 1)
                    covered |= dict.fromkeys(across, (bottom, cells[left]))
            covered = {at: each for at, each in covered.items() if each[0] >= number}
            merged = covered.keys() - cells.keys()
            cells |= {at: covered[at][1] for at in merged}
            row = [""] * (max(cells) + 1)
            for at, value in cells.items():
                row[at] = value
            yield Row(number, row, merged)

    def _filled(self, part: str) -> Iterator[tuple[int, dict[int, Any]]]:
        """Each row that is not blank, with those of its cells that are not, by column."""
        number = 0
        for row in self._children(part, "sheetData"):
            if (number := max(number + 1, int(float(row.get("r", 0))))) > limits.SHEET_ROWS:
                raise InvalidInput(f"the sheet goes on past row {limits.SHEET_ROWS:,}; save it as CSV")
            cells, at = {}, -1
            for cell in row:
                at = _column(place) if (place := cell.get("r")) else at + 1
                if len(cell) and (type(value := self._value(cell)) is not str or value.strip()):
                    cells[at] = value
            if max(at, len(row)) > limits.COLUMNS:
                raise InvalidInput(f"row {number}: has over {limits.COLUMNS:,} cells")
            if cells:
                yield number, cells

    def _value(self, cell: Element) -> Any:
        kind, space = cell.get("t", "n"), cell.tag[:-1]
        if kind == "inlineStr":
            return "".join(map(_text, cell.findall(space + "is")))
        text = cell.findtext(space + "v")
        if text in self._no_results and cell.find(space + "f") is not None and (kind, text) != ("str", ""):
            return _UNCALCULATED
        if not text or kind in ("str", "e", "d"):
            return text or ""
        if kind != "n":
            return self._texts[int(text)] if kind == "s" else text in ("1", "true")
        number = int(text) if text.lstrip("-").isdigit() else float(text)
        if cell.get("s", "0") in self._dated and 0 <= number < 2_958_466:
            return datetime.from_excel(number, self._epoch)
        return number

    def _date_styles(self, part: str) -> set[str]:
        codes = {str(number): code for number, code in BUILTIN_FORMATS.items()}
        # Dates in East Asian editions, whose codes no workbook spells out.
        codes |= dict.fromkeys(map(str, (*range(27, 37), *range(50, 59))), "yyyy")
        for each in self._children(part, "numFmts"):
            codes[each.attrib["numFmtId"]] = each.get("formatCode", "")[:255]
        dates = {number for number, code in codes.items() if is_date_format(code)}
        styles = self._children(part, "cellXfs")
        return {str(at) for at, style in enumerate(styles) if style.get("numFmtId") in dates}

    def _merges(self, part: str) -> dict[int, dict[int, tuple[int, int]]]:
        """The right and bottom of each, by its top and left. They are listed only after all the rows."""
        merges: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        with self._archive.open(self._parts[part]) as xml:
            piece = b""
            while more := xml.read(_PIECE_BYTES):
                for left, top, right, bottom in _MERGE.findall(piece := piece[-100:] + more):
                    merges[int(top)][_column(left.decode())] = _column(right.decode()), int(bottom)
        return merges

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that this one refers to, by id."""
        folder, name = posixpath.split(part)
        return {
            link.attrib["Id"]: (
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in self._children(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def _children(self, part: str, within: str | None = None) -> Iterator[Element]:
        """Streams the children of the part's root, or those of the root's child with this name."""
        builder = _Builder()
        top, parser, held = builder.start("", {}), XMLParser(target=builder), 0
        with self._archive.open(self._parts[part]) as xml:
            while piece := xml.read(_PIECE_BYTES):
                parser.feed(piece)
                # However short a tag is, its element takes room.
                if (held := held + max(len(piece), 16 * piece.count(b"<"))) > _ELEMENT_BYTES:
                    raise InvalidInput(
                        f"the workbook has a row or a text of over {_ELEMENT_BYTES // 2**20} MiB; "
                        "save the sheet as CSV"
                    )
                if len(parents := top.findall("*/*" if within else "*")) > _SECTIONS:
                    raise ValueError("a part has too many sections")
                for parent in parents:
                    # The last may be unfinished.
                    if finished := parent[:-1]:
                        del parent[:-1]
                        held = 0
                        yield from finished if within in (None, _name(parent)) else ()
            parser.close()
        yield from top.iterfind(f"*/{{*}}{within}/*" if within else "*/*")


class _Builder(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("its XML declares entities")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _column(place: str) -> int:
    return int(column_index_from_string(place.rstrip("0123456789"))) - 1


def _text(item: Element) -> str:
    """Plain or in runs of several fonts, and without its phonetic reading."""
    parts = (part for each in item for part in (each if _name(each) == "r" else [each]))
    return str(escape.unescape("".join(part.text or "" for part in parts if _name(part) == "t")))

"""Which format the input has, by its first bytes, and the reading of workbooks."""

import io
from itertools import chain

from twostack.cli.faults import Refusal, quoted
from twostack.cli.notes import Remarks
from twostack.cli.reading import text
from twostack.cli.reading.body import Body
from twostack.cli.reading.delimited import read_delimited
from twostack.cli.reading.header import MAX_TITLE_ROWS, Header, RawTable, check_above, choose_header, refuse_header
from twostack.cli.reading.inputs import chunks
from twostack.cli.reading.json_lines import as_text, read_json_lines
from twostack.cli.settings import Settings

_NAMED = "--names is for a table with no header, and this format names its own columns: leave it out"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(stream: io.BufferedReader, settings: Settings, remarks: Remarks, last: Header | None = None) -> RawTable:
    """The table that has the wanted columns. A log that was rotated may go on under its `last` header."""
    start = stream.peek(5)[:5]
    parquet = start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable()
    if parquet or start.startswith(_WORKBOOKS):
        if not stream.seekable():
            raise Refusal("Parquet and workbooks cannot be read from a pipe: give the file's name")
        remarks.unit = "row"
        if not parquet:
            return _read_workbook(stream, settings, remarks)
        if settings.names:
            raise Refusal(_NAMED)
        from twostack.cli.reading.parquet import read_parquet  # PyArrow is slow to load

        return read_parquet(stream)
    blocks = text.lines(chunks(stream), settings.encoding)
    top = b""
    while not top.strip() and (block := next(blocks, None)):
        top += block
    opening = b"".join(top.lstrip()[:100].split())
    if opening.startswith(b"[{"):
        raise Refusal("this is one JSON array: give JSON Lines, an object to a line, as jq -c '.[]' writes")
    is_json = opening.startswith((b'{"', b"{}")) or (settings.on_error == "skip" and b'\n{"' in top[:10_000])
    if not is_json:
        return read_delimited(chain([top], blocks), settings, remarks, last)
    if settings.names:
        raise Refusal(_NAMED)
    return read_json_lines(top, blocks, settings, remarks)


def _read_workbook(stream: io.BufferedReader, settings: Settings, remarks: Remarks) -> RawTable:
    sheets, wanted = _sheets(stream, settings.sheet), settings.wanted
    tops = {
        name: [Header(row, line) for line, row in enumerate(rows[: MAX_TITLE_ROWS + 1], 1)]
        for name, rows in sheets.items()
    }
    if settings.names:
        tops = {name: [Header(settings.names)] for name, rows in sheets.items() if rows}
    found = {name: header for name, top in tops.items() if (header := choose_header(top, wanted))}
    if not found:
        raise refuse_header(list(chain(*tops.values())), wanted)
    if len(found) > 1:
        raise Refusal(f"the sheets {', '.join(map(quoted, found))} all have these columns: choose one with --sheet")
    [(name, header)] = found.items()
    check_above(header, settings, remarks)
    rows = [(row if "".join(row).strip() else [], line) for line, row in enumerate(sheets[name], 1)]
    return RawTable(header, Body(header, settings, remarks, waits=True).pieces(rows[header.line :], is_end=True))


def _sheets(stream: io.BufferedReader, only: str | None) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(stream)
        if only is not None and only not in book.sheet_names:
            raise Refusal(f"there is no sheet {quoted(only)}: choose from {', '.join(map(quoted, book.sheet_names))}")
        names = book.sheet_names if only is None else [only]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        cells = {sheet.name: sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in sheets}
        return {name: [list(map(as_text, row)) for row in rows] for name, rows in cells.items()}
    except CalamineError as error:
        raise Refusal(f"this is not a workbook that can be read ({error}): unzip it, or save it as xlsx") from None

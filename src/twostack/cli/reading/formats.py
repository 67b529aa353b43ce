"""Which format the input has, by its first bytes, and the reading of JSON Lines and workbooks."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow, Refusal, quoted
from twostack.cli.reading import text
from twostack.cli.reading.delimited import read_delimited
from twostack.cli.reading.header import (
    MAX_TITLE_ROWS,
    Header,
    RawTable,
    choose_header,
    gathered,
    numbered,
    refuse_header,
)
from twostack.cli.reading.inputs import chunks
from twostack.cli.settings import Settings

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(stream: io.BufferedReader, settings: Settings) -> RawTable:
    """The table that has the wanted columns."""
    start = stream.peek(5)[:5]
    parquet = start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable()
    if parquet or start.startswith(_WORKBOOKS):
        if not stream.seekable():
            raise Refusal("Parquet and workbooks cannot be read from a pipe: give the file's name")
        if not parquet:
            return _read_workbook(stream, settings.wanted, settings.sheet)
        from twostack.cli.reading.parquet import read_parquet  # PyArrow is slow to load

        return read_parquet(stream)
    blocks = text.lines(chunks(stream), settings.encoding)
    top = b""
    while not top.strip() and (block := next(blocks, None)):
        top += block
    opening = b"".join(top.lstrip()[:100].split())
    if opening.startswith(b"[{"):
        raise Refusal("this is one JSON array: give JSON Lines, an object to a line, as jq -c '.[]' writes")
    if opening.startswith((b'{"', b"{}")):
        return _read_json_lines(top, blocks)
    return read_delimited(chain([top], blocks), settings.wanted, settings.separator)


def _read_json_lines(top: bytes, rest: Iterator[bytes]) -> RawTable:
    records = (_record(line, number) for number, line in enumerate(io.BytesIO(top), 1) if line.strip())
    names: dict[str, Any] = {}
    try:
        for record in islice(records, MAX_TITLE_ROWS):
            names |= record
    except BadRow:
        if not names:  # or else it is reported in its turn
            raise
    if not choose_header([Header(list(names))], []):
        raise refuse_header([Header(list(names))], [])
    return RawTable(Header(list(names)), _json_blocks(chain([top], rest), list(names)))


def _json_blocks(texts: Iterator[bytes], names: list[str]) -> Iterator[pl.DataFrame]:
    line = 1
    for lines in texts:
        try:
            block = pl.read_ndjson(b" " + lines, schema=dict.fromkeys(names, pl.String))
        except pl.exceptions.PolarsError:
            block = pl.DataFrame()
        if block.height == lines.count(b"\n"):
            block.columns = [str(index) for index in range(len(names))]
            yield numbered(block, line)
        else:  # it has blank lines, NaN or a fault
            records = ((_record(each, at), at) for at, each in enumerate(io.BytesIO(lines), line) if each.strip())
            yield from gathered(([*map(_as_text, map(each.get, names)), at] for each, at in records), len(names))
        line += lines.count(b"\n")


def _record(line: bytes, number: int) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line.decode()), dict):
            json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
            return record
    except (ValueError, RecursionError):
        pass
    raise BadRow(number, f"{quoted(line.decode().strip())} is not a JSON object: write one whole object to a line")


def _as_text(value: object) -> str | None:
    """A typed cell as Polars spells it, so that every format's cells are read alike."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return None if value is None else str(value)


def _read_workbook(stream: io.BufferedReader, wanted: Sequence[str], sheet: str | None) -> RawTable:
    sheets = _sheets(stream, sheet)
    tops = {
        name: [Header(row, line) for line, row in enumerate(rows[: MAX_TITLE_ROWS + 1], 1)]
        for name, rows in sheets.items()
    }
    found = {name: header for name, top in tops.items() if (header := choose_header(top, wanted))}
    if not found:
        raise refuse_header(list(chain(*tops.values())), wanted)
    if len(found) > 1:
        raise Refusal(f"the sheets {', '.join(map(quoted, found))} all have these columns: choose one with --sheet")
    [(name, header)] = found.items()
    body = ([*row, line] for line, row in enumerate(sheets[name], 1) if line > header.line and "".join(row).strip())
    return RawTable(header, gathered(body, len(header.names)), "row")


def _sheets(stream: io.BufferedReader, only: str | None) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(stream)
        if only is not None and only not in book.sheet_names:
            raise Refusal(f"there is no sheet {quoted(only)}: choose from {', '.join(map(quoted, book.sheet_names))}")
        names = book.sheet_names if only is None else [only]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        cells = {sheet.name: sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in sheets}
        return {name: [[_as_text(cell) or "" for cell in row] for row in rows] for name, rows in cells.items()}
    except CalamineError as error:
        raise Refusal(f"this is not a workbook that can be read ({error}): unzip it, or save it as xlsx") from None

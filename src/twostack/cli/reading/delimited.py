"""CSV and its kin. Polars splits the blocks that are regular; the csv module takes the rest, and names any fault."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow
from twostack.cli.reading.header import (
    MAX_TITLE_ROWS,
    Header,
    RawTable,
    choose_header,
    gathered,
    numbered,
    refuse_header,
)
from twostack.cli.reading.text import MAX_LINE_BYTES

_SEPARATORS = "\t;,|"  # a file of one column gets the first, which leaves its decimal commas alone


def read_delimited(blocks: Iterator[bytes], wanted: Sequence[str], separator: str | None) -> RawTable:
    csv.field_size_limit(MAX_LINE_BYTES)
    top, rows = b"", []
    for block in blocks:
        top += block
        rows = _top_rows(top, separator or _SEPARATORS)
        if header := choose_header(rows, wanted):
            body = b"".join(top.split(b"\n", header.line)[header.line :])
            return RawTable(header, _Splitter(header).blocks(chain([body], blocks)))
        if top.count(b"\n") > MAX_TITLE_ROWS or len(top) > MAX_LINE_BYTES or any(row.is_data for row in rows):
            break  # without waiting for an open pipe to end
    raise refuse_header(rows, wanted)


def _top_rows(top: bytes, separators: str) -> list[Header]:
    lines = [line.decode() for line in islice(io.BytesIO(top), MAX_TITLE_ROWS + 1)]
    rows = []
    for separator in separators:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                rows.append(Header(cells, reader.line_num, separator))
    return sorted(rows, key=lambda row: row.line)


class _Splitter:
    def __init__(self, header: Header) -> None:
        self.separator = header.separator or ","
        mark = f"\\x{ord(self.separator):02x}"
        self.well_quoted = f'^(("([^"\\n]|"")*"|[^"\\n{mark}]*)[\\n{mark}])*$'  # Polars lets stray quotes pass
        self.width = len(header.names)
        self.reach = header.reach
        self.line = header.line + 1
        self.first_width: int | None = None
        self.unfinished = b""  # a row whose quoted cell runs on into the next block

    def blocks(self, texts: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        for text in texts:
            if not self.unfinished and (block := self._regular(text)) is not None:
                self.first_width = self.first_width or self.width
                yield numbered(block, self.line)
                self.line += block.height
            else:
                yield from gathered(self._irregular(self.unfinished + text), self.width)
        if self.unfinished:
            raise BadRow(self.line, "a quote is opened and never closed: close it, or remove it")

    def _regular(self, text: bytes) -> pl.DataFrame | None:
        """The block, if each line is a full row."""
        separator, quotes = self.separator.encode(), b'"' in text
        if not text or (quotes and not pl.Series([text]).cast(pl.String).str.contains(self.well_quoted)[0]):
            return None
        names = [str(index) for index in range(self.width)]
        try:  # the header also keeps Polars from taking a first cell such as "x^" for the start of zipped data
            block = pl.read_csv(
                self.separator.join(names).encode() + b"\n" + text, separator=self.separator, infer_schema=False
            )
        except pl.exceptions.PolarsError:
            return None
        surplus = text.count(separator) - block.height * (self.width - 1)
        if quotes:
            surplus -= sum(int(cells.str.count_matches(self.separator, literal=True).sum()) for cells in block)
        return None if surplus or block.height != text.count(b"\n") or _has_blank_row(block) else block

    def _irregular(self, text: bytes) -> Iterator[list[Any]]:
        lines, done = io.StringIO(text.decode(), newline="\n").readlines(), 0
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if "".join(cells).strip() or (self.width == 1 and '"' in lines[done]):
                    yield [*self._fitted(cells, self.line + done), self.line + done]
                done = reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error) or sum(map(len, lines[done:])) > MAX_LINE_BYTES:
                fix = 'inside a quoted cell, write " as ""'
                raise BadRow(self.line + done, f"its quotes do not pair up: {fix}") from None
        self.line += done
        self.unfinished = "".join(lines[done:]).encode()

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Empty cells at the end may differ from the header's, but only as the first row's do."""
        self.first_width = self.first_width or len(cells)
        if len(cells) == self.width:
            return cells
        if len(cells) == self.first_width >= self.reach and not "".join(cells[self.width :]).strip():
            return (cells + [""] * self.width)[: self.width]
        fix = "remove or complete the line" if len(cells) < self.width else f"quote cells that hold {self.separator!r}"
        raise BadRow(line, f"{len(cells)} cell{'s' * (len(cells) > 1)} where the header has {self.width}: {fix}")


def _has_blank_row(block: pl.DataFrame) -> bool:
    blank = pl.int_range(block.height, eager=True)
    for cells in block:
        blank = blank.filter(cells.gather(blank).str.contains(r"\S").fill_null(False).not_())
        if blank.is_empty():
            return False
    return True

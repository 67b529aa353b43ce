"""Delimited text as cells. Polars splits the plain rows; the csv module takes those around any others."""

import csv
import io
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from twostack.cli.faults import BadRow
from twostack.cli.notes import Remarks
from twostack.cli.reading.body import MAX_HEADER_ROWS, Body, Row
from twostack.cli.reading.header import LINE, Piece, gathered
from twostack.cli.reading.text import MAX_LINE_BYTES
from twostack.data.column import Array

_FEWEST_PLAIN_ROWS = 50
"""Between two odd rows, the csv module is quicker at any fewer than these."""
_QUOTE, _LINE_FEED = b'"\n'


class _Rows(NamedTuple):
    """Where the rows of some text are. Empty lines go with the row below them."""

    edges: Array
    """The first byte of each, and then the end of the last."""
    lines: Array
    """How many lines come before each of those."""
    gaps: Array
    """How many empty lines each starts with."""
    widths: Array


class Splitter:
    def __init__(self, body: Body, remarks: Remarks) -> None:
        self._body, self._remarks, self._separator = body, remarks, body.header.separator or ","
        mark = f"\\x{ord(self._separator):02x}"
        self._well_quoted = f'^(("([^"]|"")*"|[^"\\n{mark}]*)[\\n{mark}])*$'  # Polars lets stray quotes pass
        self._line = body.header.line + 1
        self._unfinished: list[str] = []
        """The lines of a row whose quoted cell runs on into the next text."""

    def pieces(self, texts: Iterator[bytes]) -> Iterator[Piece]:
        for text in texts:
            yield from gathered(self._pieces_of(text))
        yield from self._slowly(b"", is_end=True)

    def _pieces_of(self, text: bytes) -> Iterator[Piece]:
        lines = 2 * MAX_HEADER_ROWS
        while text and not self._is_steady:  # a few rows will most likely make it so
            rest = below(text, lines)
            yield from self._slowly(text[: len(text) - len(rest)])
            text, lines = rest, 2 * lines + 1
        if text and (rest := (yield from self._quickly(text))):
            yield from self._slowly(rest)

    @property
    def _is_steady(self) -> bool:
        return self._body.is_steady and not self._unfinished

    def _quickly(self, text: bytes) -> Generator[Piece, None, bytes]:
        """It returns the text that it leaves: all of it if quotes are astray, or what follows a change of table."""
        body, rows = self._body, _rows_in(text, self._separator)
        names, width, first_line, count = body.header.names, body.width, self._line, len(rows.widths)
        is_full = rows.widths == width
        if (block := self._cells(text[: rows.edges[-1]], rows, is_full)) is None:
            return text
        is_odd = ~is_full
        is_odd[is_full] = body.odd_rows(block, pl.Series(rows.gaps[is_full] > 0)).to_numpy()
        block = body.fitted(block).hstack([pl.Series(LINE, (rows.lines[:-1] + rows.gaps + first_line)[is_full])])
        places, done = np.append(0, is_full.cumsum()), 0
        for start, stop in _stretches(np.flatnonzero(is_odd), count):
            yield block[places[done] : places[start]]
            self._line, done = first_line + int(rows.lines[start]), stop
            yield from self._slowly(text[rows.edges[start] : rows.edges[stop]])
            if not self._is_steady or (body.header.names, body.width) != (names, width):
                return text[rows.edges[stop] :]
        yield block[places[done] :]
        self._line = first_line + int(rows.lines[-1])
        return text[rows.edges[-1] :]

    def _cells(self, text: bytes, rows: _Rows, is_full: Array) -> pl.DataFrame | None:
        """Those of the full rows."""
        if b'"' in text and not pl.Series([text]).cast(pl.String).str.contains(self._well_quoted)[0]:
            return None
        if rows.gaps.any() or not is_full.all():
            lengths = np.column_stack([rows.gaps, np.diff(rows.edges) - rows.gaps])
            is_kept = np.column_stack([np.zeros_like(is_full), is_full])
            text = np.frombuffer(text, np.uint8)[is_kept.ravel().repeat(lengths.ravel())].tobytes()
        names = self._separator.join(map(str, range(self._body.width))).encode()
        # the header also keeps Polars from taking a first cell such as "x^" for the start of zipped data
        return pl.read_csv(names + b"\n" + text, separator=self._separator, infer_schema=False)

    def _slowly(self, text: bytes, *, is_end: bool = False) -> Iterator[Piece]:
        return self._body.pieces(self._rows(text, is_end), is_end=is_end)

    def _rows(self, text: bytes, is_end: bool) -> Iterator[Row]:
        lines, done = self._unfinished + lines_of(text), 0
        while done < len(lines):
            rest, start = map(lines.__getitem__, range(done, len(lines))), done
            reader = csv.reader(rest, delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    has_cells = "".join(cells).strip() or (len(self._body.header.names) == 1 and '"' in lines[done])
                    yield cells if has_cells else [], self._line + done
                    done = start + reader.line_num
            except csv.Error as error:
                if "end of data" not in str(error) or sum(map(len, lines[done:])) > MAX_LINE_BYTES:
                    complaint = 'its quotes do not pair up: inside a quoted cell, write " as ""'
                elif is_end:
                    complaint = "a quote is opened and never closed: close it, or remove it"
                else:
                    break
                self._remarks.refuse(BadRow(self._line + done, complaint))
                done += 1
        self._line, self._unfinished = self._line + done, lines[done:]


def _rows_in(text: bytes, separator: str) -> _Rows:
    """Those that end in it, if its quotes pair up."""
    data = np.frombuffer(text, np.uint8)
    is_mark = (data == _LINE_FEED) | (data == ord(separator))
    if has_quotes := b'"' in text:
        is_mark &= ~np.logical_xor.accumulate(data == _QUOTE)
    marks = np.flatnonzero(is_mark)
    lasts = np.flatnonzero(data[marks] == _LINE_FEED)
    ends = marks[lasts] + 1
    filled = np.flatnonzero(np.diff(ends, prepend=0) > 1)
    edges = np.append(0, ends[filled])
    lines = np.flatnonzero(data == _LINE_FEED).searchsorted(edges) if has_quotes else np.append(0, filled + 1)
    return _Rows(edges, lines, np.diff(filled, prepend=-1) - 1, np.diff(lasts, prepend=-1)[filled])


def _stretches(odd: Array, count: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that cover the odd ones, each with enough below it to show whether it was a header."""
    starts = odd[np.diff(odd, prepend=-np.inf) > _FEWEST_PLAIN_ROWS]
    stops = odd[np.diff(odd, append=np.inf) > _FEWEST_PLAIN_ROWS] + MAX_HEADER_ROWS + 2
    return zip(starts.tolist(), stops.clip(max=count).tolist(), strict=True)


def below(text: bytes, lines: int) -> bytes:
    return b"".join(text.split(b"\n", lines)[lines:])


def lines_of(text: bytes) -> list[str]:
    return io.StringIO(text.decode(), newline="\n").readlines()

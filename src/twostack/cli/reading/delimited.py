"""CSV and its kin. Polars splits the blocks that are regular; the csv module takes the rest, and names any fault."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import polars as pl

from twostack.cli.faults import BadRow, Refusal
from twostack.cli.notes import Remarks
from twostack.cli.reading.body import MAX_HEADER_ROWS, Body, Row
from twostack.cli.reading.header import (
    MAX_TITLE_ROWS,
    Header,
    Piece,
    RawTable,
    check_above,
    choose_header,
    numbered,
    refuse_header,
    with_index_names,
)
from twostack.cli.reading.text import MAX_LINE_BYTES
from twostack.cli.settings import Settings
from twostack.cli.uses import reads_figures

_SEPARATORS = "\t;,|"  # a file of one column gets the first, which leaves its decimal commas alone


def read_delimited(texts: Iterator[bytes], settings: Settings, remarks: Remarks, last: Header | None) -> RawTable:
    csv.field_size_limit(MAX_LINE_BYTES)
    header, below = _given_header(texts, settings) if settings.names else _found_header(texts, settings, remarks, last)
    waits = not remarks.is_pipe or reads_figures(settings, compared=False) or settings.needs_time
    body = Body(header, settings, remarks, waits=waits)
    return RawTable(header, _Splitter(body, remarks).pieces(chain([below], texts)))


def _given_header(texts: Iterator[bytes], settings: Settings) -> tuple[Header, bytes]:
    """That of --names, with the separator that gives as many cells; and the text that was read."""
    top, names = b"", settings.names
    for text in texts:
        top += text
        rows = [row for each in settings.separator or _SEPARATORS + " " for row in _top_rows(top, each)]
        if rows := [row for row in rows if row.named and not row.is_marked]:
            if fit := next((row for row in rows if len(names) in (len(row.names), row.reach)), None):
                return Header(names, 0, fit.separator), top
            count = max(len(row.names) for row in rows if row.line == rows[0].line)
            raise Refusal(f"--names has {len(names)} names, but line {rows[0].line} has {count} cells: name them all")
    return Header(names, 0, settings.separator or ","), top


def _found_header(
    texts: Iterator[bytes], settings: Settings, remarks: Remarks, last: Header | None
) -> tuple[Header, bytes]:
    """The header, and the text that was read below it."""
    top, rows = b"", list[Header]()
    for text in texts:
        top += text
        rows = _candidates(top, settings)
        if header := choose_header(rows, settings.wanted):
            check_above(header, settings, remarks)
            return header, _below(top, header.line)
        if last and any(
            any(row.figures) and len(row.names) == len(last.names) for row in _top_rows(top, last.separator or ",")[:1]
        ):
            return last, top
        if top.count(b"\n") > MAX_TITLE_ROWS or len(top) > MAX_LINE_BYTES or any(row.is_data for row in rows):
            break  # without waiting for an open pipe to end
    if not remarks.is_pipe and (found := _later_header(chain([top], texts), settings)):
        remarks.note("above", found[0].line, "all above was skipped, as tables that lack your columns")
        return found
    raise refuse_header(rows, settings.wanted)


def _later_header(texts: Iterator[bytes], settings: Settings) -> tuple[Header, bytes] | None:
    """That of a table far down a file."""
    line, word = 1, max(re.findall(r"\w+", " ".join(settings.wanted)), key=len, default="")
    for text in texts:
        lines = pl.Series([text]).cast(pl.String).str.split("\n").explode()
        is_likely = lines.str.contains(rf"(?i)\b{word}\b") & ~lines.str.contains(r"(^|[\s,;|])[-+.0-9:]+([\s,;|]|$)")
        for at in is_likely.arg_true()[:100]:
            if header := choose_header(_candidates("\n".join(lines[at : at + 20]).encode(), settings), settings.wanted):
                return replace(header, line=line + at + header.line - 1), _below(text, at + header.line)
        line += len(lines) - 1
    return None


def _below(text: bytes, lines: int) -> bytes:
    return b"".join(text.split(b"\n", lines)[lines:])


def _candidates(top: bytes, settings: Settings) -> list[Header]:
    """The top rows, as each separator would split them. Spaces are the last resort."""
    rows = [row for each in settings.separator or _SEPARATORS for row, _ in _fitting(_top_rows(top, each))]
    if not settings.separator and not choose_header(rows, settings.wanted):
        spaced = _fitting(_top_rows(top, " "))
        rows += [row for row, is_sure in spaced if is_sure and not re.search("[,;|]", "".join(row.names))]
    return sorted(rows, key=lambda row: row.line)


def _fitting(rows: Sequence[Header]) -> list[tuple[Header, bool]]:
    """Each row, and whether data below has as many cells. If not, a comment or words between spaces are prose."""
    data, found = None, []
    for row in reversed(rows):
        data = row if row.is_data else data
        fits = data is not None and len(row.names) - len(data.names) in (0, row.is_marked)
        if fits or data is None or not (row.is_marked or row.separator == " "):
            found.append((row, fits))
    return found[::-1]


def _top_rows(top: bytes, separator: str) -> list[Header]:
    text = b"".join(islice(io.BytesIO(top), MAX_TITLE_ROWS + 1))
    reader, rows = csv.reader(_lines(_spaced(text, separator)), delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in reader:
            rows.append(Header(cells, reader.line_num, separator))
    return list(with_index_names(rows))


def _lines(text: bytes) -> list[str]:
    return io.StringIO(text.decode(), newline="\n").readlines()


def _spaced(text: bytes, separator: str) -> bytes:
    """If spaces separate the cells, with one for each run of blanks, and none at the ends of a line."""
    if separator != " ":
        return text
    whole = pl.Series([text]).cast(pl.String).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
    runs = (r'("[^"\n]*")|([ \t])[ \t]*', "$1$2") if b'"' in text else (r"[ \t]{2,}", " ")  # the second is quicker
    return str(whole.str.replace_all(*runs)[0]).replace("\t", " ").encode()


class _Splitter:
    def __init__(self, body: Body, remarks: Remarks) -> None:
        self.body, self.remarks, self.separator = body, remarks, body.header.separator or ","
        mark = f"\\x{ord(self.separator):02x}"
        self.well_quoted = f'^(("([^"\\n]|"")*"|[^"\\n{mark}]*)[\\n{mark}])*$'  # Polars lets stray quotes pass
        self.line = body.header.line + 1
        self.unfinished: list[str] = []  # a row whose quoted cell runs on into the next block

    def pieces(self, texts: Iterator[bytes]) -> Iterator[Piece]:
        for text in (_spaced(each, self.separator) for each in texts):
            if not self.body.is_steady:  # a few rows will most likely make it so
                rest = _below(text, 2 * MAX_HEADER_ROWS)
                yield from self.body.pieces(self._irregular(text[: len(text) - len(rest)]))
                text = rest
            if self.body.is_steady and not self.unfinished and (block := self._regular(text)) is not None:
                yield numbered(block, self.line)
                self.line += block.height
            elif text:
                yield from self.body.pieces(self._irregular(text))
        yield from self.body.pieces(self._irregular(b"", is_end=True), is_end=True)

    def _regular(self, text: bytes) -> pl.DataFrame | None:
        """The block, if each line is a full row of data."""
        quotes, width = b'"' in text, len(self.body.header.names)
        if not text or (quotes and not pl.Series([text]).cast(pl.String).str.contains(self.well_quoted)[0]):
            return None
        names = self.separator.join(map(str, range(width))).encode()
        try:  # the header also keeps Polars from taking a first cell such as "x^" for the start of zipped data
            block = pl.read_csv(names + b"\n" + text, separator=self.separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        separators, lines = (np.count_nonzero(np.frombuffer(text, np.uint8) == ord(x)) for x in (self.separator, "\n"))
        surplus = separators - block.height * (width - 1)
        if quotes:
            surplus -= sum(int(cells.str.count_matches(self.separator, literal=True).sum()) for cells in block)
        if surplus or block.height != lines or _has_blank_row(block):
            return None
        has_marks = b"#" in text or b"%" in text or (b"/" in text and b"//" in text)
        return None if self.body.may_hold_others(block, has_marks=has_marks) else block

    def _irregular(self, text: bytes, is_end: bool = False) -> Iterator[Row]:
        lines, done = self.unfinished + _lines(text), 0
        while done < len(lines):
            rest, start = map(lines.__getitem__, range(done, len(lines))), done
            reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    is_blank = not "".join(cells).strip() and not (
                        len(self.body.header.names) == 1 and '"' in lines[done]
                    )
                    yield [] if is_blank else cells, self.line + done
                    done = start + reader.line_num
            except csv.Error as error:
                if "end of data" not in str(error) or sum(map(len, lines[done:])) > MAX_LINE_BYTES:
                    complaint = 'its quotes do not pair up: inside a quoted cell, write " as ""'
                elif is_end:
                    complaint = "a quote is opened and never closed: close it, or remove it"
                else:
                    break
                self.remarks.refuse(BadRow(self.line + done, complaint))
                done += 1
        self.line, self.unfinished = self.line + done, lines[done:]


def _has_blank_row(block: pl.DataFrame) -> bool:
    for name in block.columns:
        block = block.filter(block[name].str.strip_chars_start().fill_null("") == "")
        if block.is_empty():
            return False
    return True

"""CSV and its kin: finding the separator and the header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from twostack.cli.faults import Refusal
from twostack.cli.notes import Remarks
from twostack.cli.reading.body import Body
from twostack.cli.reading.header import (
    MAX_TITLE_ROWS,
    Header,
    RawTable,
    check_above,
    choose_header,
    folded,
    refuse_header,
    with_index_names,
)
from twostack.cli.reading.splitter import Splitter, below, lines_of
from twostack.cli.reading.text import MAX_LINE_BYTES
from twostack.cli.settings import Settings
from twostack.cli.uses import reads_figures

_SEPARATORS = "\t;,|"  # a file of one column gets the first, which leaves its decimal commas alone
_ROWS_BELOW = 50


def read_delimited(texts: Iterator[bytes], settings: Settings, remarks: Remarks, last: Header | None) -> RawTable:
    csv.field_size_limit(MAX_LINE_BYTES)
    header, rest = _given_header(texts, settings) if settings.names else _found_header(texts, settings, remarks, last)
    waits = not remarks.is_pipe or reads_figures(settings, compared=False) or settings.needs_time
    body = Body(header, settings, remarks, waits=waits)
    texts = (_spaced(text, header.separator or ",") for text in chain([rest], texts))
    return RawTable(header, Splitter(body, remarks).pieces(texts))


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
        for part in _likely_part(top, settings), top:
            if header := choose_header(rows := _candidates(part, settings), settings.wanted):
                check_above(header, settings, remarks)
                return header, below(top, header.line)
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
    line, word = 1, _longest_word(settings)
    for text in texts:
        lines = pl.Series([text]).cast(pl.String).str.split("\n").explode()
        is_likely = lines.str.contains(rf"(?i)\b{word}\b") & ~lines.str.contains(r"(^|[\s,;|])[-+.0-9:]+([\s,;|]|$)")
        for at in is_likely.arg_true()[:100]:
            if header := choose_header(_candidates("\n".join(lines[at : at + 20]).encode(), settings), settings.wanted):
                return replace(header, line=line + at + header.line - 1), below(text, at + header.line)
        line += len(lines) - 1
    return None


def _longest_word(settings: Settings) -> str:
    return max(re.findall(r"\w+", " ".join(settings.wanted)), key=len, default="")


def _likely_part(top: bytes, settings: Settings) -> bytes:
    """No row below the last that has a wanted word is the header, so only a few of those need a close look."""
    lines, word = list(islice(io.BytesIO(top), MAX_TITLE_ROWS + 1)), folded(_longest_word(settings))
    last = max((k for k, line in enumerate(lines) if word in folded(line.decode())), default=0)
    return b"".join(lines[: last + _ROWS_BELOW])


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
    reader, rows = csv.reader(lines_of(_spaced(text, separator)), delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in reader:
            rows.append(Header(cells, reader.line_num, separator))
    return list(with_index_names(rows))


def _spaced(text: bytes, separator: str) -> bytes:
    """If spaces separate the cells, with one for each run of blanks, and none at the ends of a line."""
    if separator != " ":
        return text
    whole = pl.Series([text]).cast(pl.String).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
    runs = (r'("[^"\n]*")|([ \t])[ \t]*', "$1$2") if b'"' in text else (r"[ \t]{2,}", " ")  # the second is quicker
    return str(whole.str.replace_all(*runs)[0]).replace("\t", " ").encode()

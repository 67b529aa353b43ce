"""JSON Lines. Polars reads the objects; the json module takes a block in which one of them is beyond it."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain, islice
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow, Refusal, quoted
from twostack.cli.notes import Remarks
from twostack.cli.reading.header import (
    LINE,
    MAX_COLUMNS,
    MAX_TITLE_ROWS,
    TOO_WIDE,
    WHOLE_LINE,
    Header,
    RawTable,
    numbered,
    text_block,
)
from twostack.cli.settings import Settings

Route = tuple[str, ...]
"""The keys that lead to a field."""


def read_json_lines(top: bytes, rest: Iterator[bytes], settings: Settings, remarks: Remarks) -> RawTable:
    """Its columns are the first objects' keys, and the fields that the flags name, wherever those first appear."""
    seen: dict[str, Route] = {}
    for line in islice(io.BytesIO(top), MAX_TITLE_ROWS):
        seen |= {".".join(route): route for route in _routes(_record(line.decode()) or {})}
    columns: dict[str, list[Route]] = {name: [route] for name, route in seen.items() if len(route) == 1}
    if len(columns) > MAX_COLUMNS:
        raise Refusal(TOO_WIDE)
    known = Header(list(seen))
    wanted = [known.names[known.find(name)] if known.has(name) else name for name in known.split(*settings.wanted)]
    for name in wanted:
        columns[name] = list(dict.fromkeys([seen.get(name, (name,)), (name,), tuple(name.split("."))]))
    for parent in {route[0] for routes in columns.values() for route in routes if len(route) > 1}:
        if parent not in wanted and not settings.keeps_all:
            columns.pop(parent, None)
    blocks = _blocks(chain([top], rest), list(columns.values()), remarks, with_lines=settings.state is not None)
    awaited = {str(place): name for place, name in enumerate(columns) if name not in seen}
    return RawTable(Header(list(columns)), _awaiting(blocks, awaited, known, remarks, ends=not settings.follow))


def _routes(record: dict[str, Any], depth: int = 8) -> Iterator[Route]:
    for key, value in record.items():
        yield (key,)
        if isinstance(value, dict) and depth:
            yield from ((key, *route) for route in _routes(value, depth - 1))


def _awaiting(
    blocks: Iterator[pl.DataFrame], awaited: dict[str, str], known: Header, remarks: Remarks, *, ends: bool
) -> Iterator[pl.DataFrame]:
    """A field that never comes was mistyped. A pipe may never end, so it is told of the doubt at once."""
    for block in blocks:
        awaited = {place: name for place, name in awaited.items() if not block[place].count()}
        for name in awaited.values() if remarks.is_pipe and block.height else ():
            remarks.note(name, block.row(-1)[-1], f"so far, {known.unknown(name)}")
        yield block
    for name in awaited.values() if ends else ():
        raise known.unknown(name)


def _blocks(
    texts: Iterator[bytes], columns: list[list[Route]], remarks: Remarks, *, with_lines: bool
) -> Iterator[pl.DataFrame]:
    first_line, schema = 1, _schema(list(chain(*columns)))
    fields = [pl.coalesce(map(_field, routes)).alias(str(place)) for place, routes in enumerate(columns)]
    for text in texts:
        whole = numbered(pl.Series([text]).cast(pl.String).str.split("\n")[0][:-1].to_frame(WHOLE_LINE), first_line)
        lines = whole.with_columns(whole[WHOLE_LINE].str.strip_chars(" \t")).filter(pl.col(WHOLE_LINE) != "")
        is_object = lines[WHOLE_LINE].str.starts_with("{") & lines[WHOLE_LINE].str.ends_with("}")
        objects, block = lines.filter(is_object), None
        with suppress(pl.exceptions.PolarsError):
            plain = text if objects.height == whole.height else objects[WHOLE_LINE].str.join("\n")[0].encode()
            block = None if schema is None else pl.read_ndjson(b" " + plain, schema=schema).select(fields)
        if block is not None and block.height == objects.height:
            found = _above_faults(block.hstack([objects[LINE]]), lines.filter(~is_object), remarks)
        else:
            found = _above_faults(*_slowly(lines, columns), remarks)
        for rows in found:
            if with_lines:
                rows.insert_column(rows.width - 1, whole[WHOLE_LINE].gather(rows[LINE] - first_line))
            yield rows
        first_line += whole.height


def _above_faults(rows: pl.DataFrame, others: pl.DataFrame, remarks: Remarks) -> Iterator[pl.DataFrame]:
    """The rows, once the other lines are skipped; or else those above the first of them."""
    try:
        for text, line in others.iter_rows():
            remarks.refuse(BadRow(line, f"{quoted(text)} is not a JSON object: write one whole object to a line"))
    except BadRow as fault:
        yield rows.filter(rows[LINE] < fault.line)
        raise
    yield rows


def _schema(routes: list[Route]) -> dict[str, Any] | None:
    """None if one field lies within another."""
    below: dict[str, list[Route]] = {}
    for key, *rest in routes:
        below.setdefault(key, []).append(tuple(rest))
    schema: dict[str, Any] = {}
    for key, rests in below.items():
        if any(rests) and not (all(rests) and (inner := _schema(rests))):
            return None
        schema[key] = pl.Struct(inner) if any(rests) else pl.String  # type: ignore[arg-type]
    return schema


def _field(route: Route) -> pl.Expr:
    return reduce(lambda outer, key: outer.struct[key], route[1:], pl.selectors.by_name(route[0]).as_expr())


def _slowly(lines: pl.DataFrame, columns: list[list[Route]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows, and the lines that are no objects. Unlike Polars, it takes NaN."""
    rows = text_block(
        [
            [*(_value(record, routes) for routes in columns), line]
            for text, line in lines.iter_rows()
            if (record := _record(text)) is not None
        ],
        len(columns),
    )
    return rows, lines.filter(~lines[LINE].is_in(rows[LINE].implode()))


def _record(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            if "\\u" in line:
                json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
            return record
    return None


def _value(record: dict[str, Any], routes: list[Route]) -> str | None:
    for route in routes:
        value: Any = record
        for key in route:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return as_text(value)
    return None


def as_text(value: object) -> str:
    """A typed cell as Polars spells it, so that every format's cells are read alike."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value)

"""Parquet, by PyArrow: Polars would lose the order of categories, and fail on repeated names or a zone like +05:30."""

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from twostack.cli.faults import Refusal, quoted
from twostack.cli.reading.header import SAMPLE_ROWS, Header, RawTable, numbered
from twostack.containers.polars import in_zone

BLOCK_ROWS = 500_000


def read_parquet(stream: io.BufferedReader) -> RawTable:
    with _decoding():
        try:
            file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        except pa.ArrowNotImplementedError:  # integers of 128 bits, which are Polars' own
            stream.seek(0)
            frame = pl.read_parquet(stream)
            names, frame.columns = frame.columns, list(map(str, range(frame.width)))
            return RawTable(Header(names), iter([numbered(frame, 1)]))
        names = file.schema_arrow.names
    top = map(_without_orders, _blocks(file, SAMPLE_ROWS, range(len(names))))
    return RawTable(Header(names), top, file.metadata.num_rows, partial(_blocks, file, BLOCK_ROWS))


def _without_orders(block: pl.DataFrame) -> pl.DataFrame:
    """Each group of rows may have its own categories, and the sample may span several."""
    return pl.DataFrame([cells.cast(pl.String) if cells.dtype == pl.Enum else cells for cells in block])


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Refusal(f"the Parquet data is damaged or cut short ({quoted(error)}): get the file again") from None


def _blocks(file: pq.ParquetFile, rows: int, places: Collection[int]) -> Iterator[pl.DataFrame]:
    names = file.schema_arrow.names
    asked = {names[place] for place in places}
    line = 1
    with _decoding():
        for batch in file.iter_batches(rows, columns=list(asked)):  # a repeated name gives each of its columns
            arrays = dict(zip(_told_apart(batch.schema.names), batch.columns, strict=True))
            read = ((place, arrays[name]) for place, name in enumerate(_told_apart(names)) if name[0] in asked)
            yield numbered(pl.DataFrame({str(place): _series(array) for place, array in read}), line)
            line += batch.num_rows


def _told_apart(names: list[str]) -> Iterator[tuple[str, int]]:
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]


def _series(array: pa.Array) -> pl.Series:
    """The values in a type that Polars has, with none of them merged."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        levels = _series(array.dictionary)
        if kind.ordered and levels.dtype == pl.String:
            levels = levels.cast(pl.Enum(levels.unique(maintain_order=True)))
        return levels.gather(pl.Series(array.indices))
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name != "arrow.uuid":
            return _series(array.storage)
        return _spelt(pl.Series(array.storage), lambda cell: str(UUID(bytes=cell)))
    if pa.types.is_nested(kind):  # refused if it is used, and harmless if not
        return pl.repeat(None, len(array), dtype=pl.List(pl.Null), eager=True)
    if pa.types.is_decimal(kind) and kind.precision > 38:
        return pl.Series(array.cast(pa.string()))
    if pa.types.is_timestamp(kind) and kind.tz:
        return in_zone(pl.Series(array.view(pa.timestamp(kind.unit, "UTC"))), kind.tz)
    series = pl.Series(array)
    return _spelt(series, _as_text) if series.dtype == pl.Binary else series


def _spelt(cells: pl.Series, spell: Callable[[bytes], str]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    return cells.replace_strict(distinct, pl.Series(map(spell, distinct), dtype=pl.String), default=None)


def _as_text(cell: bytes) -> str:
    """Older writers store text as bytes. Any other bytes are spelt in hexadecimal.

    >>> _as_text(b"north"), _as_text(b"\\0\\xff")
    ('north', '0x00ff')
    """
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() and text == text.strip() and not text.startswith("0x") else "0x" + cell.hex()

"""Writing results, a block at a time."""

import csv
import gzip
import io
import json
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import polars as pl

from twostack.cli.faults import Refusal, cause, printable, quoted
from twostack.cli.files import blaming, claim, draft_of, replacing, settle, stdout, withheld

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_FORMULA = r"^[=+\-@\t\r]"
_HARMLESS = r"^(-+|[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?)$"
_FEWEST_IN_A_PART = 10_000


class Writer(NamedTuple):
    """Its two halves are apart, so that a state can be saved just before the second."""

    encode: Callable[[pl.DataFrame], Any]
    put: Callable[[Any], None]


def output_format(path: str | None) -> tuple[str, bool]:
    """The suffix that names the format, and whether to zip it."""
    name = (path or "").lower()
    suffix, zipped = Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
    if suffix not in (*_SEPARATORS, *_JSON_LINES) and (suffix != ".parquet" or zipped):
        raise Refusal(f"--output {quoted(path)} names no format: end it in .csv, .tsv, .jsonl (.gz too) or .parquet")
    return suffix, zipped


class Log:
    """An output that is added to. A state's `facts` say how much of it counts, and the rest is cut off."""

    def __init__(self, path: str, titles: dict[str, str], facts: dict[str, Any] | None) -> None:
        self._path, self._facts, self._titles = path, {} if facts is None else facts, list(titles.values())
        with blaming(path):
            self._file = open(path, "ab")  # noqa: SIM115
            claim(self._file, path)
            stat, saved = os.fstat(self._file.fileno()), self._facts.get("output", {})
            size = stat.st_size if facts else 0
            if is_same := saved and saved["inode"] == stat.st_ino:
                size = min(size, saved["size"])
            if is_same and size and saved["titles"] != self._titles:
                raise Refusal(f"--output {quoted(path)} has other columns: move it, or name another file")
            if size < stat.st_size:
                self._file.truncate(size)
            self.has_header = size > 0
            self.settle()

    def put(self, data: bytes) -> None:
        _put(self._file, gzip.compress(data, 6, mtime=0) if data and output_format(self._path)[1] else data)

    def settle(self) -> None:
        """Let all that was written count, once the state is saved."""
        with blaming(self._path):
            if os.path.isfile(self._path):
                settle(self._file)
            stat = os.fstat(self._file.fileno())
        self._facts["output"] = {"inode": stat.st_ino, "size": stat.st_size, "titles": self._titles}

    def close(self) -> None:
        self._file.close()


@contextmanager
def writing(
    path: str | None, titles: dict[str, str], *, at_once: bool, verbatim: bool, log: Log | None
) -> Iterator[Writer]:
    """For these columns of each block. Unless `at_once`, nothing shows before the end."""
    suffix, zipped = output_format(path)

    def titled(block: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({title: block[name] for name, title in titles.items()})

    with blaming(path), ExitStack() as stack:
        if suffix == ".parquet":
            yield Writer(titled, blaming(path)(stack.enter_context(_parquet(str(path), list(titles.values())))))
            return
        put = blaming(path)(log.put if log else partial(_put, _opened(path, zipped, at_once, stack)))
        encode = _json_lines
        if suffix not in _JSON_LINES:
            style = _Csv(_SEPARATORS[suffix], verbatim, is_terminal=path is None and sys.stdout.isatty())
            put(b"" if log and log.has_header else style.header(list(titles.values())))
            encode = style.rows
        yield Writer(lambda block: encode(titled(block)), put)


def _opened(path: str | None, zipped: bool, at_once: bool, stack: ExitStack) -> IO[bytes]:
    if path is None:
        stream = stack.enter_context(stdout())
        return stream if at_once else stack.enter_context(withheld(stream))
    file = stack.enter_context(replacing(path))
    return cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))) if zipped else file


def _put(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()


class _Csv(NamedTuple):
    separator: str
    verbatim: bool
    is_terminal: bool

    def header(self, titles: list[str]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerow(self._guarded(pl.Series(titles)))
        return text.getvalue().encode(errors="replace")

    def rows(self, block: pl.DataFrame) -> bytes:
        columns = [self._guarded(_flat(column)).alias(str(index)) for index, column in enumerate(block)]
        empty = '""' if block.width == 1 else ""  # a blank line is no row
        style: Any = {"separator": self.separator, "datetime_format": _time_format(block), "null_value": empty}
        pl.DataFrame(columns).write_csv(buffer := io.BytesIO(), include_header=False, **style)
        return buffer.getvalue()

    def _guarded(self, text: pl.Series) -> pl.Series:
        if text.dtype not in (pl.String, pl.Enum):
            return text
        text = text.cast(pl.String)
        if not self.verbatim and (formulas := text.str.contains(_FORMULA)).any():
            text = ("'" + text).zip_with(formulas & ~text.str.contains(_HARMLESS), text)
        if self.is_terminal and text.str.contains(r"\p{Cc}").any():
            text = pl.Series([cell and printable(cell) for cell in text], dtype=pl.String)
        return text


def _time_format(block: pl.DataFrame) -> str | None:
    """One for all of a block's times, or None if some have an offset and some do not."""
    zoned = {dtype.time_zone is not None for dtype in block.dtypes if isinstance(dtype, pl.Datetime)}
    return None if len(zoned) > 1 else "%F %T%.f" + "%:z" * (True in zoned)


def _flat(column: pl.Series) -> pl.Series:
    """A CSV cell holds a list as JSON."""
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype != pl.List:
        return column
    if _holds_decimals(column):
        return _json(column).set(column.is_null(), None)
    cells = (None if cell is None else json.dumps(cell, default=str, ensure_ascii=False) for cell in column.to_list())
    return pl.Series(cells, dtype=pl.String)


def _json_lines(block: pl.DataFrame) -> bytes:
    if not any(_holds_infinity(column) or _holds_decimals(column) for column in block):
        return block.write_ndjson().encode()  # four times as fast
    fields = [pl.lit(json.dumps(column.name, ensure_ascii=False) + ":") + _json(column) for column in block]
    lines = pl.select(pl.concat_str(pl.lit("{"), pl.concat_str(fields, separator=","), pl.lit("}")))
    return lines.write_csv(include_header=False, quote_style="never").encode()


def _json(column: pl.Series) -> pl.Series:
    """Each cell as JSON. Left to itself, Polars would write null for infinity, and a decimal as text."""
    lines: pl.Series = pl.Series([column.to_frame("v").write_ndjson()]).str.split("\n")[0][:-1]
    text = lines.str.strip_prefix('{"v":').str.strip_suffix("}")
    if _holds_infinity(column):
        return text.set(column.eq_missing(math.inf), "Infinity").set(column.eq_missing(-math.inf), "-Infinity")
    return text.str.replace_all('"', "") if _holds_decimals(column) else text


def _holds_infinity(column: pl.Series) -> bool:
    return column.dtype.is_float() and column.is_infinite().any()


def _holds_decimals(column: pl.Series) -> bool:
    return getattr(column.dtype, "inner", column.dtype).is_decimal()


@contextmanager
def _parquet(path: str, titles: list[str]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Blocks wait on disk, since a pipe's types may yet widen."""
    with replacing(path) as file, ExitStack() as stack:
        (folder := draft_of(path).with_suffix(".parts")).mkdir(exist_ok=True)  # a killed run may have left it
        stack.callback(shutil.rmtree, folder)
        parts: list[pl.LazyFrame] = []
        held: list[pl.DataFrame] = []

        def put(block: pl.DataFrame) -> None:
            held[:] = [pl.concat([*held, block], how="vertical_relaxed", rechunk=True)]
            if held[0].height >= _FEWEST_IN_A_PART:
                held.pop().write_ipc(part := folder / f"{len(parts)}.arrow")
                parts.append(pl.scan_ipc(part))

        yield put
        parts += [block.lazy() for block in held]
        try:
            pl.concat(parts or [pl.LazyFrame(schema=titles)], how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(cause(error)) from None

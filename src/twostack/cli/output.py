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
from typing import IO, Any, cast

import polars as pl

from twostack.cli.faults import Refusal, cause, printable, quoted
from twostack.cli.files import blaming, claim, draft_of, replacing, settle, stdout, withheld

Write = Callable[[pl.DataFrame], None]

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_FORMULA = r"^[=+\-@\t\r]"
_HARMLESS = r"^(-+|[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?)$"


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

    def write(self, data: bytes) -> None:
        self._file.write(gzip.compress(data, 6, mtime=0) if data and output_format(self._path)[1] else data)
        self._file.flush()

    def flush(self) -> None:
        """Each `write` has done that."""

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
) -> Iterator[Write]:
    """A function that writes these columns of a block. Unless `at_once`, nothing shows before the end."""
    suffix, zipped = output_format(path)
    with blaming(path), ExitStack() as stack:
        if log:
            file = cast(IO[bytes], log)
        elif path is None:
            file = stdout() if at_once else stack.enter_context(withheld(stdout()))
        else:
            file = stack.enter_context(replacing(path))
        if zipped and not log:
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        if suffix == ".parquet":
            write = stack.enter_context(_parquet(file, list(titles.values()), path or ""))
        elif suffix in _JSON_LINES:
            write = partial(_json_lines, file)
        else:
            terminal = path is None and sys.stdout.isatty()
            write = _csv(
                file, list(titles.values()), _SEPARATORS[suffix], verbatim, terminal, log is not None and log.has_header
            )
        yield blaming(path)(lambda block: write(pl.DataFrame({title: block[name] for name, title in titles.items()})))


def _csv(file: IO[bytes], titles: list[str], separator: str, verbatim: bool, terminal: bool, has_header: bool) -> Write:
    def guarded(text: pl.Series) -> pl.Series:
        if text.dtype not in (pl.String, pl.Enum):
            return text
        text = text.cast(pl.String)
        if not verbatim and (formulas := text.str.contains(_FORMULA)).any():
            text = ("'" + text).zip_with(formulas & ~text.str.contains(_HARMLESS), text)
        if terminal and text.str.contains(r"\p{Cc}").any():
            text = pl.Series([cell and printable(cell) for cell in text], dtype=pl.String)
        return text

    def write(block: pl.DataFrame) -> None:
        columns = [guarded(_flat(column)).alias(str(index)) for index, column in enumerate(block)]
        empty = '""' if block.width == 1 else ""  # a blank line is no row
        style: Any = {"separator": separator, "datetime_format": _time_format(block), "null_value": empty}
        pl.DataFrame(columns).write_csv(buffer := io.BytesIO(), include_header=False, **style)
        file.write(buffer.getvalue())  # not a view, which a traceback would keep alive past its buffer
        file.flush()

    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(guarded(pl.Series(titles)))
    file.write(b"" if has_header else header.getvalue().encode(errors="replace"))
    file.flush()
    return write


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


def _json_lines(file: IO[bytes], block: pl.DataFrame) -> None:
    if not any(_holds_infinity(column) or _holds_decimals(column) for column in block):
        file.write(block.write_ndjson().encode())  # four times as fast
        return
    fields = [pl.lit(json.dumps(column.name, ensure_ascii=False) + ":") + _json(column) for column in block]
    lines = pl.select(pl.concat_str(pl.lit("{"), pl.concat_str(fields, separator=","), pl.lit("}")))
    file.write(lines.write_csv(include_header=False, quote_style="never").encode())


def _json(column: pl.Series) -> pl.Series:
    """Each cell as JSON. Left to itself, Polars would write null for infinity, and a decimal as text."""
    text = column.to_frame("v").to_struct().struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    if _holds_infinity(column):
        return text.set(column.eq_missing(math.inf), "Infinity").set(column.eq_missing(-math.inf), "-Infinity")
    return text.str.replace_all('"', "") if _holds_decimals(column) else text


def _holds_infinity(column: pl.Series) -> bool:
    return column.dtype.is_float() and column.is_infinite().any()


def _holds_decimals(column: pl.Series) -> bool:
    return getattr(column.dtype, "inner", column.dtype).is_decimal()


@contextmanager
def _parquet(file: IO[bytes], titles: list[str], path: str) -> Iterator[Write]:
    """Blocks wait on disk, since a pipe's types may yet widen."""
    with ExitStack() as stack:
        (folder := draft_of(path).with_suffix(".parts")).mkdir(exist_ok=True)  # a killed run may have left it
        stack.callback(shutil.rmtree, folder)
        parts: list[pl.LazyFrame] = []

        def write(block: pl.DataFrame) -> None:
            part = Path(folder, f"{len(parts)}.arrow")
            block.write_ipc(part)
            parts.append(pl.scan_ipc(part))

        yield write
        try:
            pl.concat(parts or [pl.LazyFrame(schema=titles)], how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(cause(error)) from None

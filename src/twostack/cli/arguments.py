"""The flags, and what can be refused before any input is read."""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import fields
from itertools import combinations
from typing import Any, NoReturn, get_args

from twostack import Span
from twostack.cli.faults import Refusal, quoted
from twostack.cli.options import Dialect, Options, Size
from twostack.cli.requests import catalogue, parse_request
from twostack.errors import unknown_name
from twostack.window import Calendar, Closed, TimeUnit, parse_size

_DESCRIPTION = "Aggregate a sliding window over the rows of a table or a live pipe, and print one result per row."
_EXAMPLES = """\
examples:
  twostack noise.csv --window 15min --agg max:db --agg leq:db --plot noise.png
  twostack trades.parquet --window 100 --by symbol --agg weighted_mean:price,size --output vwap.parquet
  twostack meter.xlsx --on date,time --window 1h --step 1h --agg p90:LAeq --above 55
  tail -f -n +1 requests.csv | twostack - --window 5min --by path --agg p99:ms --agg nunique:user
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}: see twostack --help")


class _Show(argparse.Action):
    """Prints what `const` returns, and exits."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(self.const(), end="", flush=True)
        parser.exit()


def _parser() -> _Parser:
    parser = _Parser(
        prog="twostack",
        usage="%(prog)s FILE --window SIZE --agg NAME:COLUMN [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", metavar="FILE", help="CSV, TSV or JSON Lines (gzipped too), Parquet, xlsx, or - for stdin")
    add("--agg", action="append", required=True, metavar="NAME:COLUMN", help="what to compute; repeats")
    add("--list", action=_Show, nargs=0, const=catalogue, help="list the aggregates and exit")
    add("--version", action=_Show, nargs=0, const=_version, help="show the version and exit")

    add = parser.add_argument_group("the window").add_argument
    add("--window", action="append", metavar="SIZE", help="rows (100), a duration (30s, 1h30m, 1mo) or all; repeats")
    add("--span", action="append", type=_number, metavar="X", help="or a length along a column of numbers")
    add("--on", metavar="COLUMN", help="the time, or date,time; by default the only column of dates; '' for none")
    add("--by", action="append", default=[], metavar="COLUMN", help="a window for each key; repeats")
    add("--min-periods", type=int, metavar="N", help="the fewest present values that give a result")
    add("--closed", choices=get_args(Closed), help="which edges the window holds (right)")
    add("--skipna", action=argparse.BooleanOptionalAction, help="skip missing values (yes)")
    add("--time-unit", choices=get_args(TimeUnit), help="the unit of times that are plain numbers")
    add("--jit", action=argparse.BooleanOptionalAction, help="compile for long inputs (yes)")

    add = parser.add_argument_group("files only").add_argument
    add("--center", action="store_const", const=True, help="centre the window on its row")
    add("--shift", type=_length, metavar="SIZE", help="end the window this much later, or earlier if negative")
    add("--step", type=_length, metavar="SIZE", help="a result for every Nth row, or at each multiple of a duration")
    add("--at", metavar="FILE", help="a result at each time (and key) in this other table")
    add("--threads", type=int, metavar="N", help="how many threads aggregate a whole file")

    add = parser.add_argument_group("stdin and --state only").add_argument
    add("--state", metavar="FILE", help="resume the windows from this file, and keep them in it")
    add("--lateness", type=_limit, metavar="SIZE", default=..., help="how late a row may be, or any (the window)")
    add("--on-late", choices=["raise", "drop"], help="stop at a row that is later still, or drop it (raise)")
    add("--max-ahead", type=_limit, metavar="SIZE", default=..., help="how far past the newest a time may be, or any")
    add("--algorithm", choices=["two-stacks", "daba"], help="daba bounds the work of each row, but takes no late ones")

    add = parser.add_argument_group("reading").add_argument
    add("--encoding", type=_encoding, metavar="NAME", help="if not UTF-8, UTF-16 or cp1252")
    add("--separator", type=_separator, metavar="CHAR", help="if not a comma, semicolon, tab or bar")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where 1,234 leaves it open")
    add("--time-format", metavar="FORMAT", help="as for strftime: '%%d/%%m/%%Y %%H:%%M'")
    add("--missing", action="append", default=[], metavar="TEXT", help="another mark of a missing value; repeats")
    add("--text", action="append", default=[], metavar="COLUMN", help="read this column as text; repeats")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")

    add = parser.add_argument_group("writing").add_argument
    add("--output", "-o", metavar="FILE", help="write .csv, .tsv, .jsonl (.gz too) or .parquet, whole or not at all")
    add("--plot", metavar="FILE", help="draw the input and the results, as .png, .svg or .pdf")
    add("--above", type=_number, metavar="X", help="keep the rows whose first result is above X")
    add("--below", type=_number, metavar="X", help="keep the rows whose first result is below X")
    add("--verbatim", action="store_true", help="put no ' before text that a spreadsheet would run as a formula")
    return parser


def parse(argv: Sequence[str] | None) -> Options:
    parser = _parser()
    words: list[str] = []
    for word in sys.argv[1:] if argv is None else argv:  # so that --shift -5min and --below -1e3 are values
        attached = words and re.fullmatch(r"--[\w-]+", words[-1]) and re.match(r"-\.?\d", word)
        words.append(f"{words.pop()}={word}" if attached else word)
    given, unknown = parser.parse_known_args(words)
    if unknown and unknown[0].startswith("--"):
        raise unknown_name(
            "flag", unknown[0].partition("=")[0], dict.fromkeys(re.findall(r"--[\w-]+", parser.format_help()))
        )
    if unknown:
        raise Refusal(f"{quoted(unknown[0])} is one argument too many: give one file, and quote names with spaces")
    if (given.window is None) == (given.span is None):
        raise Refusal("give either --window, as in --window 15min or --window 100, or --span")

    def keywords(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(given, name)) is not None}

    options = Options(
        input=given.input,
        requests=[parse_request(text) for text in given.agg],
        sizes=[_size(text) for text in given.window or ()] + [Size(str(x), Span(x)) for x in given.span or ()],
        on=given.on,
        by=given.by,
        at=given.at,
        shared=keywords("min_periods", "closed", "skipna", "time_unit", "jit"),
        batch=keywords("center", "shift", "step", "threads"),
        live=keywords("on_late", "algorithm")
        | {name: limit for name in ("lateness", "max_ahead") if (limit := getattr(given, name)) is not ...},
        dialect=Dialect(**{field.name: getattr(given, field.name) for field in fields(Dialect)}),
        output=None if given.output == "-" else given.output,
        plot=given.plot,
        state=given.state,
        above=given.above,
        below=given.below,
        verbatim=given.verbatim,
    )
    _check_paths(keywords("input", "at", "output", "plot", "state"))
    return options


def _check_paths(paths: dict[str, str]) -> None:
    for (_, path), (flag, other) in combinations(paths.items(), 2):
        if flag != "at" and path != "-" and os.path.realpath(path) == os.path.realpath(other):
            raise Refusal(f"--{flag} would overwrite {quoted(path)}: give it a file of its own")


def _size(text: str) -> Size:
    if text == "all":
        return Size(text, None)
    if re.fullmatch(r"[0-9]*\.[0-9]+", text):
        raise Refusal(f"--window {text} is neither whole rows nor a duration: add a unit, or use --span {text}")
    value = _length(text)
    return Size(text.strip(), value, isinstance(parse_size(value), Calendar))


def _length(text: str) -> int | str:
    """Rows, or a duration."""
    return int(text) if re.fullmatch(r"\s*[-+]?[0-9]{1,100}\s*", text) else text


def _distance(text: str) -> float | str:
    """A length along a column of numbers, or a duration."""
    return _number(text) if re.fullmatch(r"[-+.0-9]+", text) else text


def _limit(text: str) -> float | str | None:
    return None if text.lower() in ("any", "none") else _distance(text)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number such as 2.5")
    return whole if isinstance(whole := _length(text), int) and abs(whole) < 2**63 else number


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{quoted(name)} is not an encoding such as utf-8 or cp1252") from None
    return name


def _separator(text: str) -> str:
    char = "\t" if text in ("tab", r"\t") else text
    if len(char) != 1 or not char.isascii() or char.isalnum() or char in '"\r\n\0':
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not one mark such as ';' or tab")
    return char


def _version() -> str:
    from importlib.metadata import version

    return f"twostack {version('twostack')}\n"

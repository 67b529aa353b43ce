"""The flags, and what can be refused before any input is read."""

import argparse
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NoReturn, get_args

from twostack.batch.grid import parse_step
from twostack.cli.agg_flag import catalogue, parse_agg
from twostack.cli.asked import parse_feature
from twostack.cli.faults import Refusal, quoted
from twostack.cli.settings import Settings
from twostack.errors import unknown_name
from twostack.query.options import Options
from twostack.window import Closed, Expanding, Size, Span, TimeUnit, parse_size

_DESCRIPTION = "Aggregate a sliding window over the rows of a table or a live pipe, and print one result per row."
_EXAMPLES = """\
examples:
  twostack noise.csv --window 15min --agg max:db --agg leq:db --plot noise.png
  twostack trades.parquet --window 100 --by symbol --agg weighted_mean:price,size --output vwap.parquet
  twostack meter.xlsx --on date,time --window 1h --step 1h --agg p10:LAeq --above 55    # p10 is the acoustic L90
  tail -f -n +1 requests.csv | twostack - --window 5min --by path --agg p99:ms --agg nunique:user
  twostack access.log --follow --on ts --time-unit s --by request.host --step 10s \\
      --feature 'errors=mean(status >= 500, "5min")' --alert 'errors > 0.05' --state monitor.state

@FILE stands for the arguments in that file, quoted as in a shell.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}: see twostack --help")


def _printing(text: Callable[[], str]) -> dict[str, Any]:
    """The keywords of a flag that prints this and exits. Other runs are spared the making of it."""

    class Printing(argparse.Action):
        def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
            print(text(), end="")
            parser.exit()

    return {"action": Printing, "nargs": 0}


def _version() -> str:
    from importlib.metadata import version

    return f"twostack {version('twostack')}\n"


def _parser() -> _Parser:
    parser = _Parser(
        prog="twostack",
        usage="%(prog)s FILE... (--window SIZE --agg NAME:COLUMN | --feature NAME=FORMULA) [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="CSV, TSV or JSON Lines (gzipped too), Parquet, xlsx, or - for stdin")
    asked: Any = {"dest": "asked", "action": "append", "default": []}
    add("--agg", **asked, type=lambda text: (parse_agg, text), metavar="NAME:COLUMN", help="what to compute; repeats")
    add("--feature", **asked, type=lambda text: (parse_feature, text), metavar="NAME=FORMULA", help="or as a formula")
    add("--list", **_printing(catalogue), help="list the aggregates and exit")
    add("--version", **_printing(_version), help="print the version and exit")

    add = parser.add_argument_group("the window").add_argument
    add("--window", action="append", metavar="SIZE", help="rows (100), a duration (30s, 1h30m, 1mo) or all; repeats")
    add("--span", action="append", type=_number, metavar="X", help="or a length along a column of numbers")
    add("--on", metavar="COLUMN", help="the time, date,time or Y,M,D,h,m (the only column of dates); '' for none")
    add("--by", action="append", default=[], metavar="COLUMN", help="a window for each key; repeats")
    add("--step", type=_length, metavar="SIZE", help="a result for every Nth row, or at each multiple of a duration")
    add("--min-periods", type=_number, metavar="N", help="the fewest present values that give a result, or their share")
    add("--closed", choices=get_args(Closed), help="which edges the window holds (right)")
    add("--skipna", action=argparse.BooleanOptionalAction, help="skip missing values (yes)")
    add("--time-unit", choices=get_args(TimeUnit), help="the unit of times that are plain numbers")
    add("--resolution", metavar="SIZE", help="move the older edge back to a multiple of this, to bound the memory")
    add("--tz", metavar="ZONE", help="the zone of times that have none, of the output and of calendar steps")
    add("--jit", action=argparse.BooleanOptionalAction, help="compile for long inputs (yes)")

    add = parser.add_argument_group("files only").add_argument
    add("--center", action="store_const", const=True, help="centre the window on its row")
    add("--shift", type=_length, metavar="SIZE", help="end the window this much later, or earlier if negative")
    add("--at", metavar="FILE", help="a result at each time (and key) in this other table")
    add("--threads", type=int, metavar="N", help="how many threads aggregate a whole file")

    add = parser.add_argument_group("stdin, --follow and --state only").add_argument
    add("--follow", action="store_true", help="read the last file as it grows, through rotation and truncation")
    add("--state", metavar="FILE", help="resume the windows from this file, and keep them in it")
    add("--lateness", type=_limit, metavar="SIZE", default=..., help="how late a row may be, or any (the window)")
    add("--on-late", choices=["raise", "drop"], help="stop at a row that is later still, or drop it (raise)")
    add("--max-ahead", type=_limit, metavar="SIZE", default=..., help="how far past the newest a time may be, or any")
    add("--algorithm", choices=["two-stacks", "daba"], help="daba takes no late rows, as with --lateness 0")

    add = parser.add_argument_group("reading").add_argument
    add("--encoding", type=_encoding, metavar="NAME", help="if not UTF-8, UTF-16 or cp1252")
    add("--separator", type=_separator, metavar="CHAR", help="if not a comma, semicolon, tab, bar or spaces")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where 1,234 leaves it open")
    add("--time-format", metavar="FORMAT", help="as for strftime: '%%d/%%m/%%Y %%H:%%M'")
    add("--missing", action="append", default=[], metavar="TEXT", help="another mark of a missing value; repeats")
    add("--text", action="append", default=[], metavar="COLUMN", help="read this column as text; repeats")
    add("--names", type=_names, metavar="A,B,C", help="the names of the columns, for input with no header")
    add("--on-error", choices=["raise", "skip"], help="stop at a bad row, or skip it and say so (raise)")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")

    add = parser.add_argument_group("writing").add_argument
    add("--output", "-o", metavar="FILE", help="write .csv, .tsv, .jsonl (.gz too) or .parquet, whole or not at all")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy these columns of the input, or all")
    add("--plot", metavar="FILE", help="draw the input and the results, as .png, .svg or .pdf")
    add("--where", metavar="FORMULA", help="keep the rows for which this holds")
    add("--alert", metavar="FORMULA", help="keep a key's row only when this starts or stops holding")
    add("--above", type=_number, metavar="X", help="keep the rows whose first result is above X")
    add("--below", type=_number, metavar="X", help="keep the rows whose first result is below X")
    add("--verbatim", action="store_true", help="put no ' before text that a spreadsheet would run as a formula")
    return parser


def parse(argv: Sequence[str] | None) -> Settings:
    parser = _parser()
    words: list[str] = []
    for word in _expanded(sys.argv[1:] if argv is None else argv, parser):
        # so that --shift -5min and --below -1e3 are values
        attached = words and re.fullmatch(r"--[\w-]+", words[-1]) and re.match(r"-\.?\d", word)
        words.append(f"{words.pop()}={word}" if attached else word)
    given, unknown = parser.parse_known_args(words, Settings())
    for flag in (word for word in unknown if re.match("-.", word)):
        raise unknown_name("flag", flag.partition("=")[0], re.findall(r"--[\w-]+", parser.format_help()))
    given.inputs += unknown
    if given.keep and (given.at is not None or isinstance(given.step, str)):
        raise Refusal("--keep copies from the input's rows, and the results of --at or of --step in time have none")
    given.asked = [read(text) for read, text in vars(given)["asked"]]
    if not (given.asked or given.where or given.alert) or (not given.agg and (given.window or given.span)):
        raise Refusal("give --agg with --window, or --feature with the size in its formula: see twostack --help")
    if given.agg and (given.window is None) == (given.span is None):
        raise Refusal("give either --window, as in --window 15min or --window 100, or --span")
    if given.step is not None and given.at is not None:
        raise Refusal("--step and --at both say where the results are: give only one of them")
    for flag in (flag for flag, path in given.given("at", "output", "plot", "state").items() if not path):
        raise Refusal(f"--{flag} is empty: name a file, or leave it out")
    parse_step(given.step)
    given.output = None if given.output == "-" else given.output
    sizes = [(text.strip(), _size(text)) for text in given.window or ()] + [(str(x), Span(x)) for x in given.span or ()]
    given.sizes = dict(sizes)
    for size in given.sizes.values():
        options = Options(size, **given.window_keywords, threads=given.threads)
        for each in given.agg:
            options.check(each.aggregate)
    paths = [*(("input", path) for path in given.inputs), *given.given("at", "output", "plot", "state").items()]
    for (role, path), (flag, other) in product(paths, paths[len(given.inputs) :]):
        if flag not in ("at", role) and path != "-" and _is_same(path, other):
            raise Refusal(f"--{flag} would overwrite {quoted(path)}: give it a file of its own")
    return given


def _is_same(path: str, other: str) -> bool:
    """Some file systems ignore letter case."""
    try:
        return os.path.samefile(path, other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _expanded(words: Sequence[str], parser: _Parser) -> Iterator[str]:
    """With the words of each @FILE in its place. A flag's value, such as --on @timestamp, names no file."""
    valued = set(re.findall(r"(--?[\w-]+) [A-Z{]", parser.format_help())) if "@" in "".join(words) else ()
    for before, word in zip(["", *words], words, strict=False):
        if not word.startswith("@") or before in valued:
            yield word
            continue
        try:
            yield from shlex.split(Path(word[1:]).read_text("utf-8-sig"), comments=True)
        except ValueError as error:
            raise Refusal(f"{word} cannot be read ({error}): write its arguments as in a shell") from None


def _size(text: str) -> Size:
    if re.fullmatch(r"[0-9]*\.[0-9]+", text):
        raise Refusal(f"--window {text} is neither whole rows nor a duration: add a unit, or use --span {text}")
    return Expanding() if text == "all" else parse_size(_length(text))


def _length(text: str) -> int | str:
    """Rows, or a duration."""
    return int(text) if re.fullmatch(r"\s*[-+]?[0-9]{1,100}\s*", text) else text


def _limit(text: str) -> float | str | None:
    """A length along a column of numbers, a duration, or none."""
    return None if text.lower() in ("any", "none") else _number(text) if re.fullmatch(r"[-+.0-9]+", text) else text


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number such as 2.5")
    return whole if isinstance(whole := _length(text), int) and abs(whole) < 2**63 else number


def _names(text: str) -> list[str]:
    if not text.strip(", "):
        raise argparse.ArgumentTypeError(f"{quoted(text)} has no name, as time,level would")
    return [name.strip() for name in text.split(",")]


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

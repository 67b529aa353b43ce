"""What the command refuses."""

import re
import sys

from twostack import TwostackError

_KEYWORDS = "min_periods|time_unit|lateness|max_ahead|on_late|(?:size|shift|step|threads|algorithm|resolution)(?==)"
_QUOTED_OR_KEYWORD = re.compile(rf"'[^']*'|\b({_KEYWORDS})(?:=('[^']*'|[^\s:]*))?")
_POINTING = re.compile(r"(.*?)(?:\n    ([^\n]*)\n    ( *)(\^+))?", re.DOTALL)


class Refusal(TwostackError, ValueError):
    """The arguments or the input cannot be used. The message names the cause and the fix."""


class BadRow(Refusal):
    """One row cannot be used. The rows before it can."""

    def __init__(self, line: int, complaint: str, column: str | None = None) -> None:
        self.line, self.complaint, self.column = line, complaint, column
        self.bad_lines = [line]
        """Those that have this fault. None has, if it is a doubt about how to read a whole column."""

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return f"{self.line}{column}: {self.complaint}"


class Reread(Exception):
    """A later row has changed the meaning of earlier ones, and the reader now knows better."""


def worded(error: Exception) -> str:
    """An error's message, with flags in place of the library's keywords.

    >>> worded(ValueError("size='0s' is too short for 'lateness': pass on_late='drop'"))
    "--window 0s is too short for 'lateness': pass --on-late drop"
    """

    def flag(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = "window" if match[1] == "size" else match[1].replace("_", "-")
        return f"--{name}" if match[2] is None else f"--{name} " + match[2].strip("'")

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, Refusal | OSError):
        return str(error)
    message, formula, indent, marks = _POINTING.fullmatch(str(error)).groups()  # type: ignore[union-attr]
    message = re.sub(r"^feature '(--\w+)'", r"\1", _QUOTED_OR_KEYWORD.sub(flag, message))
    if formula is None:
        return message
    part = formula[len(indent) :][: len(marks)]
    return f"{message} (in {formula})" if part == formula else f"{message} (at {part or 'the end'} in {formula})"


def cause(error: BaseException) -> str:
    """What the system or a library says went wrong, on one line."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def quoted(text: object) -> str:
    """A user's text for a message: short, and with its control characters spelt out."""
    whole = str(text)
    return repr(whole if len(whole) <= 60 else whole[:57] + "...")


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def tell(message: str) -> None:
    print(f"twostack: {printable(message)}", file=sys.stderr)

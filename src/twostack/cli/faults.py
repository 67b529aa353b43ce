"""What the command refuses."""

from twostack import TwostackError


class Refusal(TwostackError, ValueError):
    """The arguments or the input cannot be used. The message names the cause and the fix."""


class BadRow(Refusal):
    """One row cannot be used. The rows before it can."""

    unit = "line"

    def __init__(self, line: int, complaint: str, column: str | None = None) -> None:
        self.line, self.complaint, self.column = line, complaint, column

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return f"{self.unit} {self.line}{column}: {self.complaint}"


class Reread(Exception):
    """A later row has changed the meaning of earlier ones, and the reader now knows better."""


def quoted(text: object) -> str:
    """A user's text for a message: short, and with its control characters spelt out."""
    whole = str(text)
    return repr(whole if len(whole) <= 60 else whole[:57] + "...")


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

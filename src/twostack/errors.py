"""Everything that twostack refuses is a `TwostackError`, and also the builtin that a caller would expect."""

from collections.abc import Iterable
from difflib import get_close_matches


class TwostackError(Exception):
    """The base of every error that twostack raises."""


class InvalidValueError(TwostackError, ValueError):
    """An argument has the right type but cannot be used."""


class InvalidTypeError(TwostackError, TypeError):
    """An argument or a value has the wrong type."""


class UnknownNameError(TwostackError, KeyError, ValueError):
    """No aggregate, column or choice has that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the sentence in quotes


class UnknownMethodError(UnknownNameError, AttributeError):
    """No built-in aggregate has the name of that method."""


class IntegerOverflowError(TwostackError, OverflowError):
    """An integer or a time does not fit the type that must hold it."""


class EmptyQueueError(TwostackError, IndexError):
    """`pop` was called on an empty queue."""


class LateEventError(TwostackError, ValueError):
    """An event is older than a live window's `lateness` allows."""


class BrokenLawError(TwostackError, AssertionError):
    """`check_laws` found values on which an aggregate breaks a law."""


def unknown_name(what: str, name: object, choices: Iterable[object]) -> UnknownNameError:
    """The error for a mistyped name, with the nearest spelling or else the choices."""
    known = {str(choice).lower(): choice for choice in choices}
    if nearest := get_close_matches(str(name).lower(), known, n=1):
        return UnknownNameError(f"unknown {what} {name!r}: did you mean {known[nearest[0]]!r}?")
    listed = ", ".join(map(repr, list(known.values())[:50]))
    return UnknownNameError(f"unknown {what} {name!r}: choose from {listed}{', ...' * (len(known) > 50)}")

"""Everything that twostack refuses is a `TwostackError`, and also the builtin that a caller would expect."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher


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
    """An event is older than the `lateness` of a live window or set allows."""


class BrokenLawError(TwostackError, AssertionError):
    """`check_laws` found values on which an aggregate breaks a law."""


def unknown_name(what: str, name: object, choices: Iterable[object]) -> UnknownNameError:
    """The error for a mistyped name, with the one name that it can be a slip for, or else the choices."""
    known = {str(choice).lower(): choice for choice in choices}
    if len(meant := [each for each in known if _is_slip(str(name).lower(), each)]) == 1:
        return UnknownNameError(f"unknown {what} {name!r}: did you mean {known[meant[0]]!r}?")
    listed = ", ".join(map(repr, list(known.values())[:80]))
    return UnknownNameError(f"unknown {what} {name!r}: choose from {listed}{', ...' * (len(known) > 80)}")


def _is_slip(typed: str, name: str) -> bool:
    """Whether they differ by two swapped letters or, after the first, by one letter more or less or by a vowel.

    Names that are merely near mean other things: sma and wma, l90 and p90, hmean and mean, temp1 and temp2.
    """
    a, b = (re.sub(r"[\W_]", "", each) for each in (typed, name))
    if len(a) == len(b) and len(unlike := [k for k in range(len(a)) if a[k] != b[k]]) == 2:
        first, second = unlike
        return second == first + 1 and a[first] + a[second] == b[second] + b[first] and a[first : second + 1].isalpha()
    edits = [a[at:i] + b[k:j] for tag, at, i, k, j in SequenceMatcher(None, a, b).get_opcodes() if tag != "equal"]
    return not edits or (len(edits) == 1 and a[:1] == b[:1] and bool(re.fullmatch(r"[^\W\d]|[aeiou]{2}", edits[0])))

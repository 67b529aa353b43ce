"""When to compile. An aggregate's loops take milliseconds; a small job is spared the loading of the compiler."""

WARM_UP_ROWS = 50_000
"""A process works in Python until it has had this many rows, and compiles everything from then on."""
_ROWS_PER_CALL = 200  # a call's fixed cost, so that many tiny calls also add up

_rows_done = 0


def is_warm(rows: int = 0) -> bool:
    """Whether the process compiles now, or would after so many more rows."""
    return _rows_done + rows >= WARM_UP_ROWS


def would_be_warm(rows: int) -> bool:
    """The same after a call on so many."""
    return is_warm(max(rows, _ROWS_PER_CALL))


def count(rows: int) -> None:
    """Note work that could have been compiled."""
    global _rows_done
    _rows_done += max(rows, _ROWS_PER_CALL)


COLD = f"the process has had under {WARM_UP_ROWS:,} rows so far, too few to repay loading the compiler"

"""`size`, `on`, `by`, `at` and `step`, turned into plans once for all the aggregates of a call."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from twostack.batch.arrange import Arrangement, arrange
from twostack.batch.bounds.explicit import edges_of
from twostack.batch.grid import Grid, Kept, grid, keep, parse_step, snapped
from twostack.batch.keys import group_objects, group_together, members
from twostack.batch.plan import Plan, make_plan
from twostack.batch.sorting import Groups
from twostack.containers.call import Call
from twostack.containers.codes import ranks
from twostack.containers.source import Source, column_names, column_of, is_lazy, is_name, level_names, source_of
from twostack.data.column import Array, Indices, objects
from twostack.data.ticks import to_ticks
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.query.options import Options
from twostack.window import Bounds, Expanding, Span

_COUNTING = int, Expanding


class Container(Protocol):
    @property
    def is_table(self) -> bool: ...

    def lookup(self, given: Any, argument: str) -> Source:
        """The column that an argument names or is, with a value for each row."""

    def has(self, name: Any) -> bool:
        """Whether it has a column of this name."""

    def index_of(self, data: Any = None) -> Source | None:
        """Its own index, or that of some other data, if that could serve as `on`."""


@dataclass(slots=True)
class Schedule:
    plans: dict[str | None, tuple[Options, Plan]]
    """By the label of each size."""
    on: tuple[Hashable, Source] | None = None
    by: Sequence[tuple[Hashable, Source]] = ()
    """The columns, with the names that they have in `at` and in the results of a `step`."""
    on_index: bool = False
    kept: Indices | None = None
    """The input rows that have a result, if not all do."""
    grid: Grid | None = None
    at: Source | None = None

    @property
    def labels(self) -> list[tuple[Hashable, Source]]:
        return [self.on, *self.by] if self.on else [*self.by]

    @property
    def outputs(self) -> int:
        return next(iter(self.plans.values()))[1].outputs

    @property
    def is_rearranged(self) -> bool:
        return bool(self.by) or next(iter(self.plans.values()))[1].order is not None


def schedule(container: Container, rows: int, call: Call) -> Schedule:
    if type(call.size) in _COUNTING and call.on is call.by is call.at is call.step is call.tiebreak is None:
        types: Any = type(call.min_periods), type(call.shift), type(call.threads)
        try:
            return _plain(rows, call, types)
        except TypeError:  # an argument cannot be hashed, or is wrong: the long way says which
            pass
    windows, step = call.windows(), parse_step(call.step)
    options = next(iter(windows.values()))
    if isinstance(options.size, Bounds):
        return _explicit(options, options.size, rows, call, step)
    if step is not None and call.at is not None:
        raise InvalidValueError("step and at both say where the results are: give only one of them")

    wanted: Arrangement | Grid | Kept | None
    made, data, wanted = arranged(container, rows, call, options, [step or 1, *[x.size for x in windows.values()]])
    if isinstance(step, int):
        wanted = keep(data, step)
        made.kept = wanted.rows
    elif step is not None:
        data = snapped(options, data, step)
        wanted = made.grid = grid(options, data, step)
    made.plans = {label: (each, make_plan(each, data, wanted)) for label, each in windows.items()}
    return made


def arranged(
    container: Container, rows: int, call: Call, options: Options, lengths: Sequence[object]
) -> tuple[Schedule, Arrangement, Arrangement | None]:
    """A schedule with no plans yet, and the order of the data's rows and of `at`'s, for sizes and steps like these."""
    made = Schedule({}, None, _keys(container, call.by, rows))
    if call.on is not None:
        on = container.lookup(call.on, "on")
        made.on = _name(call.on, on, "on"), on
    elif call.at is not None or not all(isinstance(length, _COUNTING) for length in lengths):
        made.on, made.on_index = _index(container, lengths), True
    keys = [groups_of(key, call.jit) for _, key in made.by]
    tiebreak = None if call.tiebreak is None else sortable(container.lookup(call.tiebreak, "tiebreak"), call.jit)

    groups, wanted = group_together(keys, call.jit) if keys else None, None
    if call.at is not None:
        made.at, their_keys = _at(container, call.at, made)
        groups, their_groups = _matched(made.by, keys, their_keys, call.jit) if keys else (None, None)
        wanted = arrange(options, made.at.shape[0], made.at.column, their_groups, argument="at")
    return made, arrange(options, rows, made.on and made.on[1].column, groups, tiebreak), wanted


@lru_cache(maxsize=256)
def _plain(rows: int, call: Call, types: Hashable) -> Schedule:
    """N rows or all so far, and nothing else. Planning would be much of a small call's time.

    Such a plan holds no data. The `types` keep 2.0, which is refused, from finding the plan for 2.
    """
    options = call.windows()[None]
    return Schedule({None: (options, make_plan(options, arrange(options, rows)))})


def _explicit(options: Options, bounds: Bounds, rows: int, call: Call, step: object) -> Schedule:
    for name in "on", "by", "at", "closed", "center", "shift", "tiebreak":
        if (value := getattr(call, name)) is not None and not (isinstance(value, int) and value == 0):
            raise InvalidValueError(f"Bounds says exactly which rows each window holds, so leave out {name}=")
    if not isinstance(step, int | None):
        raise InvalidValueError(f"step={call.step!r} needs times, which Bounds has none of: give a number of rows")
    kept = None
    if step is not None:
        start, end = edges_of(bounds)
        kept = np.arange(0, rows, min(step, rows + 1)) if len(start) == rows else None
        options = replace(options, size=Bounds(start[::step], end[::step]))
    return Schedule({None: (options, make_plan(options, arrange(options, rows)))}, kept=kept)


def _name(given: Any, source: Source, default: str) -> Hashable:
    if isinstance(given, str) or (is_name(given) and source.name == given):
        return given  # type: ignore[no-any-return]
    return default if (name := source.name) in (None, "") else name


def _index(container: Container, lengths: Sequence[object]) -> tuple[Hashable, Source]:
    index = container.index_of()
    if index is None or not (index.is_time or (index.is_number and any(isinstance(x, Span) for x in lengths))):
        raise InvalidValueError("a duration, a Span or at= needs each row's time or place on the axis: pass on=")
    return _name(None, index, "on"), index


def _is_several(container: Container, by: Any, rows: int) -> bool:
    """Whether it lists columns, or their names, rather than a key for each row."""
    if not isinstance(by, list | tuple) or container.has(by):
        return False
    if len(by) == rows > 0:
        if all(container.has(key) or _is_column(key) for key in by):
            return True
        # A few names with a slip among them must not pass for the keys of as few rows.
        return isinstance(by[0], str) and container.has(by[0]) and len(set(map(str, by))) == rows
    return not by or container.has(by[0]) or _is_column(by[0]) or (container.is_table and isinstance(by[0], str))


def _is_column(given: Any) -> bool:
    return type(given).__name__ == "Expr" or (
        hasattr(given, "__len__") and not isinstance(given, str | bytes | tuple | dict)
    )


def _keys(container: Container, by: Any, rows: int) -> list[tuple[Hashable, Source]]:
    if by is None:
        return []
    if isinstance(by, str):
        return [(by, container.lookup(by, "by"))]
    if not isinstance(by, Mapping) and (names := column_names(by)) is not None:
        return [(name, container.lookup(by[name], "by")) for name in names]
    given = list(by) if _is_several(container, by, rows) else [by]
    keys = [container.lookup(key, "by") for key in given]
    defaults = ["by"] if len(keys) == 1 else [f"by_{k}" for k in range(len(keys))]
    return [(_name(*each), each[1]) for each in zip(given, keys, defaults, strict=True)]


def groups_of(key: Source, jit: bool) -> Groups:
    try:
        return key.groups(jit)
    except TypeError as error:
        raise InvalidTypeError(f"{key.argument} cannot be a key ({error}): use numbers, strings or dates") from None


def sortable(source: Source, jit: bool) -> Array:
    """Numbers in the order of a column's values, with the missing ones last."""
    if source.is_number and source.absent() is None and source.column.values.dtype.kind in "if":
        return source.column.values
    try:
        column, rows = ranks(source, jit)
    except TypeError as error:
        raise InvalidTypeError(f"{source.argument} cannot be put in order ({error}): give it one type") from None
    return column.values if column.missing is None else np.where(column.missing, len(rows), column.values)


def _at(container: Container, at: Any, made: Schedule) -> tuple[Source, list[Source]]:
    """The times and the keys that `at` asks for."""
    assert made.on is not None
    if is_lazy(at):
        at = at.collect()
    if (names := column_names(at)) is not None:
        has_own = made.on[0] in [*names, *level_names(at)]
        index = container.index_of(at) if made.on_index and not has_own else None
        columns = [index or column_of(at, made.on[0], "at"), *(column_of(at, name, "at") for name, _ in made.by)]
    elif not made.by:
        columns = [source_of(at, "at")]
    elif isinstance(at, tuple) and len(at) == 1 + len(made.by) and all(map(np.ndim, at)):
        columns = [source_of(each, "at") for each in at]
    else:
        wanted = ", ".join(repr(name) for name, _ in made.labels)
        raise InvalidValueError(f"with by=, at needs each time's key too: pass a table of {wanted}, or (times, keys)")
    refuse_ragged_at(columns)
    return columns[0], columns[1:]


def refuse_ragged_at(columns: Iterable[Source]) -> None:
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise InvalidValueError(f"at must be flat columns of one length, not of shapes {shapes}")


def _matched(
    by: Sequence[tuple[Hashable, Source]], keys: Sequence[Groups], theirs: Sequence[Source], jit: bool
) -> tuple[Groups, Groups]:
    """The groups of the data and those of `at`, numbered alike."""
    joint = []
    for (name, key), groups, their_key in zip(by, keys, theirs, strict=True):
        their_groups = groups_of(their_key, jit)
        ours, others = distinct_keys(key, groups), distinct_keys(their_key, their_groups)
        if _never_equal(ours, others):
            raise InvalidTypeError(f"no key of at can match the data's {name!r}: give the two the same type")
        numbers, limit = group_objects(ours + others)
        sides = numbers[: len(ours)].take(groups.codes), numbers[len(ours) :].take(their_groups.codes)
        joint.append(Groups(np.concatenate(sides), limit))
    codes, limit = group_together(joint, jit)
    return Groups(codes[: len(keys[0].codes)], limit), Groups(codes[len(keys[0].codes) :], limit)


def _never_equal(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """Whether only one side has strings or times. Numbers of different types may well be equal."""
    types = (set(map(type, side)) - {type(None)} for side in (ours, theirs))
    left, right = ({str if issubclass(each, str) else each for each in side} for side in types)
    return bool(left and right and not left & right and (left | right) & {str, _Time})


class _Time(NamedTuple):
    """A time as a key. Python's would differ between a date and its midnight, and not within a repeated hour."""

    nanoseconds: int


def distinct_keys(key: Source, groups: Groups) -> list[Any]:
    """The Python value of each code."""
    rows, values = members(groups), np.full(groups.limit, None)
    column = key.values_at(rows[rows >= 0])
    found = column.to_list()
    if column.values.dtype.kind in "mM":
        ticks, tick = to_ticks(column, None, key.argument)
        found = [None if time is None else _Time(n * tick) for time, n in zip(found, ticks.tolist(), strict=True)]
    values[rows >= 0] = objects(found)
    return values.tolist()  # type: ignore[no-any-return]

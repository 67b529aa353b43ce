"""A set as those who run it see it: its nodes in order, and each one's kind and reach."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

from twostack.aggregate import Mapped, Premapped
from twostack.aggregates import AnyAggregate
from twostack.aggregates.adapting import adapted
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.fields import Named
from twostack.aggregates.moments import Std, ZScore
from twostack.aggregates.order import Counting, Rank
from twostack.aggregates.regression import Ols
from twostack.aggregates.sketches import ApproxNUnique
from twostack.aggregates.sums import Mean
from twostack.data.kinds import KINDS, NUMBERS, Categories, kind_of
from twostack.errors import InvalidTypeError, InvalidValueError, TwostackError
from twostack.features.expressions import Expr
from twostack.features.fields import check_field, fields_of, flattened, window_of
from twostack.features.formulas import formula
from twostack.features.nodes import Apply, Constant, Field, Input, Lag, Name, Node, Window, in_order
from twostack.features.operators import Operation, folded, kind_of_constant
from twostack.features.printing import Place, pointing, printed
from twostack.query.graph import Aggregation
from twostack.query.lowering import typed
from twostack.query.options import Options
from twostack.window import Bounds, Duration, Expanding, Span, is_integer, parse_duration, parse_time_unit, row_extent


class Origin(NamedTuple):
    """The first feature that has a node, and where in its formula, if it was given as one."""

    feature: str
    place: Place | None

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        """Any error of ours that is raised within this names the feature, and points at the node."""
        try:
            yield
        except TwostackError as error:
            raise pointing(error, self.place or Place(text := printed(node), 0, len(text)), self.feature) from None
        except Exception as error:  # from a function of the user's
            error.add_note(f"in feature {self.feature!r}")
            raise


class Reach(NamedTuple):
    """How far from its own row a value depends on others. Nested windows add up, each in its own measure."""

    rows: int = 0
    nanoseconds: int = 0
    is_bounded: bool = True
    """Whether those two say it all: not if some window is expanding, of months, a `Span` or `Bounds`."""
    looks_ahead: bool = False
    keys: frozenset[tuple[Hashable, ...]] = frozenset()
    """Each `by` that it is grouped by, other than within one time."""
    is_across: bool = False

    def merged(self, other: Reach, measures: Callable[[int, int], int]) -> Reach:
        return Reach(
            measures(self.rows, other.rows),
            measures(self.nanoseconds, other.nanoseconds),
            self.is_bounded and other.is_bounded,
            self.looks_ahead or other.looks_ahead,
            self.keys | other.keys,
            self.is_across or other.is_across,
        )


class Typed(NamedTuple):
    """A set for columns of known kinds."""

    kinds: dict[Node, type]
    """Of every node."""
    operations: dict[Node, Operation]
    """For each `Apply`."""


@dataclass(frozen=True, eq=False)
class Lowered:
    """Its nodes are `Input`, `Constant`, `Apply` (never of constants alone), `Lag` and `Window`."""

    outputs: Mapping[str, Node]
    """Each column of results."""
    origins: Mapping[Node, Origin]
    on: Hashable
    by: tuple[Hashable, ...]
    tiebreak: Hashable
    time_unit: str | None
    names: tuple[Hashable, ...] = ()
    """All that its formulas could call a feature by."""

    @cached_property
    def nodes(self) -> list[Node]:
        """All that the outputs need, each after its inputs."""
        return in_order(self.outputs.values())

    @cached_property
    def columns(self) -> list[Hashable]:
        """Every column that it reads, those that place the rows first."""
        names = [self.on, *self.by, self.tiebreak]
        for node in self.nodes:
            names += [node.name] if isinstance(node, Input) else self.keys_of(node)
        return [name for name in dict.fromkeys(names) if name is not None]

    @cached_property
    def inputs(self) -> list[Input]:
        return [node for node in self.nodes if isinstance(node, Input)]

    def reading(self, sources: Iterable[Node]) -> set[Node]:
        """Those nodes, and all that read them at any remove."""
        found = set(sources)
        for node in self.nodes if found else ():
            if not found.isdisjoint(node.inputs):
                found.add(node)
        return found

    @cached_property
    def timed(self) -> list[Window]:
        """The windows that need each row's time."""
        windows = [node for node in self.nodes if isinstance(node, Window)]
        return [x for x in windows if x.aggregate.needs_times or not isinstance(x.frame.size, int | Expanding | Bounds)]

    @cached_property
    def told_apart(self) -> set[Hashable]:
        """The columns of which it asks which values are equal."""
        found: set[Hashable] = set()
        copies: dict[Node, set[Hashable]] = {}  # the columns whose values each node may pass on unchanged
        for node in self.nodes:
            read = {node.name} if isinstance(node, Input) else {x for each in node.inputs for x in copies.get(each, ())}
            operator = node.operator if isinstance(node, Apply) else None
            counts = isinstance(node, Window) and isinstance(node.aggregate, Counting | ApproxNUnique)
            if counts or operator in ("==", "!=", "is_in"):
                found |= read
            elif isinstance(node, Input | Lag) or operator in ("where", "filter", "fill_missing"):
                copies[node] = read
        return found

    def keys_of(self, node: Node) -> tuple[Hashable, ...]:
        """The columns that group the rows of a window or a lag."""
        if isinstance(node, Window) and node.frame.by is not None:
            return node.frame.by
        return self.by if isinstance(node, Window | Lag) else ()

    def options(self, window: Window, threads: int | None = None) -> Options:
        return window.frame.options(time_unit=self.time_unit, threads=threads)

    def blaming(self, node: Node) -> AbstractContextManager[None]:
        return self.origins[node].blaming(node)

    @cached_property
    def reaches(self) -> dict[Node, Reach]:
        """Of every node."""
        found: dict[Node, Reach] = {}
        for node in self.nodes:
            behind = Reach()
            for each in node.inputs:
                behind = behind.merged(found[each], max)
            with self.blaming(node):
                found[node] = behind.merged(self.own_reach(node), int.__add__)
        return found

    def own_reach(self, node: Node) -> Reach:
        """How far it reads its inputs."""
        keys = frozenset([self.keys_of(node)])
        if not isinstance(node, Window):
            return Reach(node.rows, keys=keys) if isinstance(node, Lag) else Reach()
        if node.frame.is_across:
            return Reach(is_across=True)
        size, shift = (options := self.options(node)).size, options.shift or 0
        if isinstance(size, int) and is_integer(shift):
            length, lead = row_extent(size, options.closed)
            lead += int(shift) + options.center * ((size - 1) // 2)
            return Reach(max(length - 1 - lead, 0), looks_ahead=lead > 0, keys=keys)
        if not (isinstance(size, Span) or is_integer(shift)):
            shift = parse_duration(shift, "shift").nanoseconds
        if not isinstance(size, Duration):
            return Reach(
                is_bounded=False, looks_ahead=bool(options.center or getattr(shift, "length", shift) > 0), keys=keys
            )
        lead = int(shift) + options.center * -(-size.nanoseconds // 2)
        back = size.nanoseconds - lead + options.center + options.interval
        return Reach(0, max(back, 0), looks_ahead=lead > 0, keys=keys)

    def typed(self, kind_of_input: Callable[[Input], type]) -> Typed:
        """It refuses what the kinds do not allow. A kind is one of `KINDS`, a `Categories`, or `NoneType`."""
        made, unit = Typed({}, {}), parse_time_unit(self.time_unit) if self.time_unit else None
        for node in self.nodes:
            kinds = tuple([made.kinds[each] for each in node.inputs])
            with self.blaming(node):
                match node:
                    case Input():
                        made.kinds[node] = kind_of_input(node)
                    case Constant(value):
                        made.kinds[node] = kind_of_constant(value)
                    case Lag():
                        made.kinds[node] = kinds[0]
                    case Apply():
                        made.operations[node] = Operation(node, kinds, unit)
                        made.kinds[node] = made.operations[node].kind
                    case Window():
                        made.kinds[node] = self._kind_of(node, kinds)
        return made

    def _kind_of(self, window: Window, given: tuple[type, ...]) -> type:
        aggregate, blank = window.aggregate, (window.aggregate.takes or (float,))[0]
        kinds = tuple([kind if kind in KINDS or isinstance(kind, Categories) else blank for kind in given])
        kinds *= 2 if isinstance(aggregate, EwmSumNow) else 1  # it makes two columns of its one
        aggregate.check(tuple([blank if kind is object else kind for kind in kinds]))
        if aggregate.picks or (aggregate.takes_durations and given[0] is timedelta):
            return given[0]
        aggregate = adapted(aggregate, kinds) if timedelta in kinds else aggregate
        if object in kinds and aggregate.result_type(kinds) in NUMBERS:
            return aggregate.result_type(tuple([blank if kind is object else kind for kind in kinds])) or object
        result = typed(Aggregation(aggregate, (), self.options(window)), kinds).result
        return kind_of(result) if isinstance(result, type) else object

    @cached_property
    def theirs(self) -> set[Node]:
        """The nodes whose values are for the rows of `at`."""
        found: set[Node] = set()
        for node in self.nodes:
            if getattr(node, "at", not found.isdisjoint(node.inputs)):
                found.add(node)
        return found

    @cached_property
    def at(self) -> Lowered:
        """The set for rows that are answered but join no window. Whatever is outside every window is theirs."""
        theirs: dict[Node, Node] = {}
        origins = dict(self.origins)
        for node in self.nodes:
            if isinstance(node, Window) and (node.frame.is_across or node.frame.step is not None):
                with self.blaming(node):
                    raise InvalidValueError(f"{'across' if node.frame.is_across else 'step'} cannot be used with at")
            is_placed = isinstance(node, Input | Lag | Window)
            theirs[node] = replace(node, at=True) if is_placed else node.over(map(theirs.__getitem__, node.inputs))  # type: ignore[call-arg]
            origins[theirs[node]] = origins[node]
        return replace(self, outputs={name: theirs[node] for name, node in self.outputs.items()}, origins=origins)


def lower(
    features: Mapping[str, Any], on: Hashable, by: tuple[Hashable, ...], tiebreak: Hashable, time_unit: str | None
) -> Lowered:
    """The set of some `Expr`s and formulas."""
    outputs: dict[str, Node] = {}
    origins: dict[Node, Origin] = {}
    earlier: dict[Hashable, Node] = {}
    for feature, given in features.items():
        try:
            expression = formula(given) if isinstance(given, str) else given
        except TwostackError as error:
            raise pointing(error, feature=feature) from None
        made: dict[Node, Node] = {}
        for node in in_order([expression.node]):
            origin = Origin(feature, expression.places.get(node))
            with origin.blaming(node):
                made[node] = _lowered(node.over(map(made.__getitem__, node.inputs)), earlier, by)
            origins |= dict.fromkeys(in_order([made[node]], origins), origin)
        columns = {name: _lowered(node, earlier, by) for name, node in flattened(feature, made[expression.node])}
        origins |= dict.fromkeys(in_order(columns.values(), origins), origin)
        if repeated := [name for name in columns if name in earlier]:
            raise InvalidValueError(f"two features would be named {repeated[0]!r}: rename one")
        earlier.update([(feature, made[expression.node]), *columns.items()])
        outputs |= {name: node for name, node in columns.items() if not name.startswith("_")}
    if not outputs:
        raise InvalidValueError("a set needs at least one feature whose name does not start with '_'")
    return Lowered(outputs, origins, on, by, tiebreak, time_unit, tuple(earlier))


def _lowered(node: Node, earlier: Mapping[Hashable, Node], by: tuple[Hashable, ...]) -> Node:
    """A node whose inputs are lowered already."""
    if isinstance(node, Name):
        return earlier.get(node.name) or Input(node.name)
    if isinstance(node, Field):
        check_field(node.inputs[0], node.name)
        node = window_of(node)
    if several := [names for names in map(fields_of, node.inputs) if names]:
        raise InvalidTypeError(f"it reads a feature with several results: choose one, as in name_{several[0][0]}")
    if isinstance(node, Apply):
        return _checked(node)
    if isinstance(node, Window) and node.frame.is_across:
        return _across(node)
    if isinstance(node, Window) and by and node.frame.by == by:
        return replace(node, frame=node.frame._replace(by=None))
    return node


def _checked(node: Apply) -> Node:
    """An operator of constants is a constant. One with text that it never takes is refused now."""
    kinds = tuple([kind_of_constant(x.value) if isinstance(x, Constant) else object for x in node.inputs])
    if all(isinstance(each, Constant) for each in node.inputs):
        return folded(node)
    if str in kinds:
        Operation(node, kinds)
    return node


def _is_of_each_row(aggregate: AnyAggregate) -> bool:
    if isinstance(aggregate, Mapped) and isinstance(aggregate.field_of, Ols):
        return aggregate.function == Named("residual")
    if isinstance(aggregate, Mapped | Premapped):
        return _is_of_each_row(aggregate.inner)
    return type(aggregate) in (Rank, ZScore)


def _residual(fit: Ols, window: Window) -> Node:
    """Of each row. The columns are taken about their means, so that an offset costs no digits."""
    columns, whole = list(map(Expr, window.inputs)), Expr(replace(window, aggregate=Ols(fit.intercept)))
    if fit.intercept:
        is_complete = ~reduce(or_, [each.is_missing() for each in columns])
        columns = [x - Expr(Window(Mean(), window.frame, inputs=(x.filter(is_complete).node,))) for x in columns]
    residual, *regressors = columns
    for k, x in enumerate(regressors, 1):
        residual -= Expr(window_of(whole[f"beta{k}"].node)) * x
    return residual.node


def _across(window: Window) -> Node:
    """Across keys, `rank`, `zscore` and `ols`'s residual are of each row, as is any function before or after them."""
    if not _is_of_each_row(aggregate := window.aggregate):
        return window
    if isinstance(aggregate.field_of, Ols):
        return _residual(aggregate.field_of, window)
    if isinstance(aggregate, Mapped):
        inner = _across(replace(window, aggregate=aggregate.inner))
        return Apply("apply", (aggregate.function, aggregate.returns), inputs=(inner,))
    if isinstance(aggregate, Premapped):
        if len(window.inputs) > 1:
            raise InvalidTypeError(f"across keys, {aggregate!r} reads one column: make it with ts.apply")
        values = Apply("apply", (aggregate.function, None), inputs=window.inputs)
        return _across(Window(aggregate.inner, window.frame, inputs=(values,)))
    if isinstance(aggregate, ZScore):
        mean, std = (Expr(replace(window, aggregate=each)) for each in (Mean(), Std(aggregate.ddof)))
        return ((Expr(window.inputs[0]) - mean) / std.filter(std > 0)).node
    return window

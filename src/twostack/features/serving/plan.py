"""A set's steps, and the place of each node's value, for columns of known kinds."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from types import NoneType
from typing import Any

from twostack.aggregate import Need
from twostack.aggregates import AnyAggregate
from twostack.aggregates.adapting import adapted
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.sketches import ApproxNUnique, ApproxQuantile
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.memo import trace_admitted, traced
from twostack.compiler.tracing.nodes import Code
from twostack.compiler.tracing.program import Program
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, Window, in_order
from twostack.features.operators import TIMES, Operation
from twostack.features.printing import printed
from twostack.features.serving.cells import Cell, Vocabulary
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.rows import By, Form
from twostack.features.serving.timing import Extent, Timing
from twostack.live.compiled import statistics
from twostack.query.options import keeper

_ON_PLACES = {"==", "!=", "is_in", "where", "filter", "is_missing", "fill_missing"}
"""The operators that can take a text's place in the vocabulary for the text."""
_OF_TEXT = Need.PRESENCE, Need.EQUALITY, Need.HASH
"""What that place serves for. A time's nanoseconds serve for its order too."""


@dataclass(eq=False)
class Step:
    kind: int
    nodes: list[Any] = field(default_factory=list)
    grouping: int = 0


class Plan:
    def __init__(self, lowered: Lowered, forms: Mapping[Hashable, Form], timing: Timing) -> None:
        self.lowered, self.forms, self.timing = lowered, forms, timing
        self.inputs = {node.name: node for node in lowered.inputs}
        if lowered.tiebreak is not None:
            self.inputs.setdefault(lowered.tiebreak, Input(lowered.tiebreak))
        try:
            self.typed = lowered.typed(lambda node: self._form(node.name, float).kind)
        except InvalidTypeError:  # a column with no values yet may be meant as any kind
            self.typed = lowered.typed(lambda node: self._form(node.name, NoneType).kind)
        moved = [node for node in lowered.nodes if isinstance(node, Window | Lag)]
        self.extents: dict[Node, Extent] = {node: timing.extent(node) for node in moved if not _is_across(node)}
        self.groupings = list(dict.fromkeys([lowered.keys_of(node) for node in self.extents]))
        self.key_sets = list(dict.fromkeys([*self.groupings, *map(lowered.keys_of, moved)]))
        """The groupings, and then those that only `across` has."""
        windows = [node for node in self.extents if isinstance(node, Window)]
        self.stateful: list[Node] = [node for node in windows if self._has_states(node)]
        self.thinned: list[Node] = [node for node in windows if self._can_thin(node)]
        """The sketches, which need only some of their older rows. See `thinning`."""
        self.identities = {node: self._identity(node) for node in (*self.stateful, *self.thinned)}
        """What a snapshot calls the states of each, or the rows that it has kept."""
        self.levels: dict[Node, int] = dict.fromkeys(self.inputs.values(), 0)
        for node in lowered.nodes:
            deepest = max([self.levels[each] for each in node.inputs], default=0)
            self.levels[node] = deepest + isinstance(node, Window | Lag)
        self.has_across = len(moved) > len(self.extents)
        self.texts = Vocabulary([None])
        """Those of the formulas, which keep their places."""
        self._codes: dict[Node, Code | None] = {}
        self._lay_out(moved)
        self.steps = list(self._steps())
        self.inner_steps = max([k + 1 for k, step in enumerate(self.steps) if step.kind == at.KEEP], default=0)
        """How many steps it takes to work out all that windows read."""

    def _form(self, name: Hashable, blank: type) -> Form:
        form = self.forms.get(name, Form())
        return Form(blank) if form.kind is NoneType else form

    def _has_states(self, node: Window) -> bool:
        extent = self.extents[node]
        is_endless = extent.measure == at.EXPANDING or extent.resolution
        return bool(is_endless and not (keeper(node.aggregate) or node.aggregate.slides))

    def _can_thin(self, node: Window) -> bool:
        extent, kind = self.extents[node], type(node.aggregate)
        is_worth_it = extent.measure != at.BY_ROWS if kind is ApproxNUnique else extent.resolution
        return bool(kind in (ApproxNUnique, ApproxQuantile) and is_worth_it and not is_vague(node))

    def _identity(self, node: Any) -> str:
        if isinstance(node.aggregate, ApproxQuantile):  # every quantile needs the same rows
            frame = self.lowered.keys_of(node), tuple(self.extents[node])
            return repr((printed(node.inputs[0]), frame, node.aggregate.accuracy))
        text, origins = printed(node), self.lowered.origins
        if not is_vague(node):
            return repr((text, self.lowered.by))
        feature = origins[node].feature
        twins = [each for each in self.stateful if origins[each].feature == feature and printed(each) == text]
        return repr((text, self.lowered.by, feature, twins.index(node)))

    def _lay_out(self, moved: Sequence[Node]) -> None:
        """Give each node a cell: in the pool, if anything reads it once its row has left the hand."""
        lowered, kinds = self.lowered, self.typed.kinds
        kept = [*self.inputs.values(), *[each for node in moved for each in node.inputs]]
        if self.has_across:
            kept += [x for node in lowered.nodes for x in node.inputs if self.levels[x] != self.levels[node]]
            kept += [*filter(_is_across, moved), *lowered.outputs.values()]
        self.kept = dict.fromkeys(kept)
        forms: dict[Node, Form] = {node: self._form(name, kinds.get(node, float)) for name, node in self.inputs.items()}
        for node in lowered.nodes:
            given = [forms[each] for each in node.inputs]
            zones = [form.zone for form in given if form.kind is datetime]
            form = Form(kind := kinds[node], kind is int and any(each.is_wide for each in given))
            if isinstance(node, Lag) or (isinstance(node, Window) and given[0].kind is kind and kind in TIMES):
                form = given[0]
            elif kind is datetime:
                form = form._replace(zone=zones[0] if zones else getattr(getattr(node, "value", 0), "tzinfo", None))
            forms.setdefault(node, form)
        self.first_note = at.SLOT + 2 * len(self.key_sets)
        noted = [node for node in self.identities if not isinstance(node.aggregate, ApproxNUnique)]  # type: ignore[attr-defined]
        self.notes = {x: self.first_note + k for k, x in enumerate(dict.fromkeys([self.identities[x] for x in noted]))}
        """For an identity, the word that says whether a row has settled, or how many more it stands for."""
        word = self.width = self.first_note + len(self.notes)
        self.cells: dict[Node, Cell] = {}
        for node in dict.fromkeys([*kept, *lowered.nodes]):
            self.cells[node] = Cell(word, forms[node])
            word += self.cells[node].width
            self.width = word if node in self.kept else self.width
        self.hand_width = word

    def note_of(self, node: Node) -> int:
        """0 if it has none."""
        return self.notes.get(self.identities.get(node, ""), 0)

    def _steps(self) -> Iterator[Step]:
        for level, group in groupby(sorted(self.lowered.nodes, key=self.levels.__getitem__), self.levels.__getitem__):
            nodes, alike = list(group), dict[Hashable, Step]()
            yield from [Step(at.ACROSS, [node]) for node in nodes if _is_across(node)]
            for node in filter(self.extents.__contains__, nodes):
                kind, shared = self._way(node)
                grouping = self.groupings.index(self.lowered.keys_of(node))
                key = kind, shared, grouping, self.extents[node]
                alike.setdefault(key, Step(kind, [], grouping)).nodes.append(node)
            yield from alike.values()
            operators = [node for node in nodes if isinstance(node, Apply)]
            for _, run in groupby(operators, lambda node: self.code(node) is None):
                yield Step(at.OPERATORS, list(run))
            if any(node in self.kept and node.inputs for node in nodes) or (level and self.has_across):
                yield Step(at.KEEP)

    def _way(self, node: Any) -> tuple[int, Hashable]:
        """The kind of its step, and what others must have in common with it to share that."""
        if isinstance(node, Lag):
            return at.LAG, node
        options = self.lowered.options(node)
        if not options.jit or not self._word_kinds(node):
            return at.OTHER, node
        if (reading := statistics.reading_of(node.aggregate)) and self._is_word(node):
            precision = reading[statistics.METHOD] * (reading[statistics.STATISTIC] == statistics.ESTIMATE)
            return at.SORTED, (node.inputs, options.skipna, precision, reading[statistics.SPLITTER], self.note_of(node))
        if node.aggregate.slides or not self.program(node):
            return at.OTHER, node
        return (at.SETTLING, node) if node in self.stateful else (at.OTHER, node) if options.interval else (at.FOLDS, 0)

    def _is_word(self, node: Window) -> bool:
        """Whether its result is the number or the time that compiled code takes it for."""
        return self.cells[node].kind in NUMBERS or (node.aggregate.picks and not self.cells[node].is_boxed)

    def _word_kinds(self, node: Window) -> tuple[type, ...]:
        """What it can take the words of its inputs for; nothing if it needs their values."""
        kinds = []
        for place, cell in enumerate(map(self.cells.__getitem__, node.inputs)):
            need = node.aggregate.need_of(place)
            is_text = cell.kind is str and need in _OF_TEXT
            is_time = cell.kind in TIMES and need in (*_OF_TEXT, Need.ORDER)
            if (is_text or is_time) and node not in self.stateful:
                kinds.append(int)
            elif cell.kind in NUMBERS and not cell.is_boxed:
                kinds.append(cell.kind)
            else:
                return ()
        return tuple(kinds) * (2 if isinstance(node.aggregate, EwmSumNow) else 1)

    def aggregate(self, node: Window) -> AnyAggregate:
        """For the values of its inputs."""
        return adapted(node.aggregate, [self.cells[each].kind for each in node.inputs])

    def least(self, node: Window) -> float:
        return self.lowered.options(node).least(node.aggregate.needs_values)

    def program(self, node: Window) -> Program | None:
        kinds, skipna = self._word_kinds(node), self.lowered.options(node).skipna
        if node in self.stateful:
            program = trace_admitted(Admission(), node.aggregate, kinds, skipna, None, True).program
        else:
            program = traced(node.aggregate, kinds, skipna).program
        wanted = kinds[0] if node.aggregate.picks else self.cells[node].kind
        return program if not isinstance(program, str) and program.shape is wanted else None

    def code(self, node: Apply) -> Code | None:
        if node not in self._codes:
            operation, cells = self.typed.operations[node], [self.cells[each] for each in (*node.inputs, node)]
            if node.operator in _ON_PLACES and str in operation.kinds and {*operation.kinds} <= {str, bool, NoneType}:
                operation = self._on_places(operation)
            self._codes[node] = None if any(cell.form.is_wide for cell in cells) else operation.code
        return self._codes[node]

    def _on_places(self, operation: Operation) -> Operation:
        def place(value: Any) -> Any:
            return self.texts.place(value) if isinstance(value, str) else value

        node = operation.node
        inputs = tuple([Constant(place(x.value)) if isinstance(x, Constant) else x for x in node.inputs])
        detail = node.detail and tuple(map(place, node.detail))
        kinds = tuple([int if kind is str else kind for kind in operation.kinds])
        return Operation(replace(node, detail=detail, inputs=inputs), kinds)

    def is_counted(self, by: By) -> bool:
        """Whether the grouping has a window that counts rows, and so forgets no key."""
        keys_of = self.lowered.keys_of
        return any(extent.measure != at.BY_TIME and keys_of(node) == by for node, extent in self.extents.items())

    def is_nested(self, by: By) -> bool:
        """Whether a window reads one of that grouping."""
        return any(self.lowered.keys_of(node) == by for node in self.inner if node in self.extents)

    @cached_property
    def inner(self) -> set[Node]:
        """The nodes that windows read, and all behind them."""
        return {*in_order([each for node in self.extents for each in node.inputs])}

    @cached_property
    def outer(self) -> set[Node]:
        """The nodes that a row has values of although it joins no window."""
        operands = {*self.lowered.outputs.values()}
        for node in reversed(self.lowered.nodes):
            operands.update(node.inputs if node in operands and isinstance(node, Apply) else ())
        return operands

    def reaches(self, *, thinned: bool) -> dict[Node, frozenset[str]]:
        """For each node, a digest of each chain of windows in it. Equal chains read the same rows."""
        found: dict[Node, frozenset[str]] = {}
        for node in self.lowered.nodes:
            found[node] = frozenset().union(*[found[each] for each in node.inputs])
            if isinstance(node, Window | Lag):
                identity = self.identities.get(node) if thinned or node in self.stateful else None
                parts = self.lowered.keys_of(node), tuple(self.extents.get(node, ())), identity, sorted(found[node])
                found[node] = frozenset([hashlib.sha256(repr(parts).encode()).hexdigest()[:16]])
        return found


def _is_across(node: Node) -> bool:
    return isinstance(node, Window) and node.frame.is_across


def is_vague(node: Node) -> bool:
    """Whether its formula could be another's, as it does not tell one user's function from the next."""
    text = printed(node)
    return "agg(" in text or "apply(" in text or text.endswith("...")

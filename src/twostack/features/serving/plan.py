"""A set's steps, compiled for columns of known kinds."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from types import NoneType
from typing import Any

import numpy as np

from twostack.aggregate import TIME, Need
from twostack.aggregates import AnyAggregate
from twostack.aggregates.adapting import adapted
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.order import Median, NUnique, Quantile, Rank
from twostack.aggregates.sketches import ApproxQuantile
from twostack.compiler.llvm.cells import folds_loop, operators_loop
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.fusion import fused
from twostack.compiler.tracing.memo import trace_admitted, traced
from twostack.compiler.tracing.nodes import Code
from twostack.compiler.tracing.program import Program
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, Window, in_order
from twostack.features.operators import TIMES, Operation
from twostack.features.printing import printed
from twostack.features.serving import layout as at
from twostack.features.serving.cells import Cell, Vocabulary
from twostack.features.serving.rows import By, Form
from twostack.features.serving.timing import Extent, Timing
from twostack.live.compiled.events import address
from twostack.query.options import keeper
from twostack.structures.interpolation import LOWER

_ON_PLACES = {"==", "!=", "is_in", "where", "filter", "is_missing", "fill_missing"}
"""The operators that can take a text's place in the vocabulary for the text."""
_STATISTICS = {Median: at.QUANTILE, Quantile: at.QUANTILE, Rank: at.RANK, NUnique: at.NUNIQUE}
_STATISTICS[ApproxQuantile] = at.QUANTILE


@dataclass(eq=False)
class Step:
    kind: int
    nodes: list[Any] = field(default_factory=list)
    grouping: int = 0
    cache: int = 0
    settled: int = 0
    programs: Sequence[Program] = ()
    held: Any = None
    """The code and the arrays that its words point to."""


def as_words(kinds: Sequence[type], values: Sequence[Any]) -> list[int]:
    """The fields of a state, in which a true bool has all its bits set."""
    pairs = zip(kinds, values, strict=True)
    return [_bits(x) if kind is float else -int(x) if kind is bool else int(x) for kind, x in pairs]


def _bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


class Plan:
    def __init__(self, lowered: Lowered, forms: Mapping[Hashable, Form], timing: Timing) -> None:
        self.lowered, self.forms, self.timing = lowered, forms, timing
        self.inputs = {node.name: node for node in lowered.nodes if isinstance(node, Input)}
        if lowered.tiebreak is not None:
            self.inputs.setdefault(lowered.tiebreak, Input(lowered.tiebreak))
        try:
            self.typed = lowered.typed(lambda node: self._form(node.name, float).kind)
        except InvalidTypeError:  # a column with no values yet may be meant as any kind
            self.typed = lowered.typed(lambda node: self._form(node.name, NoneType).kind)
        moved = [node for node in lowered.nodes if isinstance(node, Window | Lag)]
        self.extents: dict[Node, Extent] = {node: timing.extent(node) for node in moved if not is_across(node)}
        self.groupings = list(dict.fromkeys([lowered.keys_of(node) for node in self.extents]))
        self.key_sets = list(dict.fromkeys([*self.groupings, *map(lowered.keys_of, moved)]))
        """The groupings, and then those that only `across` has."""
        self.stateful = [node for node in self.extents if self._has_states(node)]
        self.levels: dict[Node, int] = dict.fromkeys(self.inputs.values(), 0)
        for node in lowered.nodes:
            deepest = max([self.levels[each] for each in node.inputs], default=0)
            self.levels[node] = deepest + isinstance(node, Window | Lag)
        self.has_across = len(moved) > len(self.extents)
        self.texts = Vocabulary([None])
        """Those of the formulas, which keep their places."""
        self._lay_out(moved)
        self.track_words = [at.CACHES + at.CACHE_WORDS] * len(self.groupings)  # lags share the first cache
        self.steps = list(self._steps())
        self.words = np.array([self._compiled(step) for step in self.steps] or [[0] * at.STEP_WORDS], np.int64)
        self.inner_steps = max([k + 1 for k, step in enumerate(self.steps) if step.kind == at.KEEP], default=0)
        outputs = self.output_cells = [self.cells[node] for node in lowered.outputs.values()]
        self.outputs = np.array([(cell.word, (cell.word + 1) * (cell.kind is not float)) for cell in outputs])

    def _form(self, name: Hashable, blank: type) -> Form:
        form = self.forms.get(name, Form())
        return Form(blank) if form.kind is NoneType else form

    def _has_states(self, node: Node) -> bool:
        extent = self.extents[node]
        is_endless = extent.measure == at.EXPANDING or extent.resolution
        return bool(isinstance(node, Window) and is_endless and not (keeper(node.aggregate) or node.aggregate.slides))

    def _lay_out(self, moved: Sequence[Node]) -> None:
        """Give each node a cell: in the pool, if anything reads it once its row has left the hand."""
        lowered, kinds = self.lowered, self.typed.kinds
        kept = [*self.inputs.values(), *[each for node in moved for each in node.inputs]]
        if self.has_across:
            kept += [x for node in lowered.nodes for x in node.inputs if self.levels[x] != self.levels[node]]
            kept += [*filter(is_across, moved), *lowered.outputs.values()]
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
        self.first_flag = at.SLOT + 2 * len(self.key_sets)
        word = self.width = self.first_flag + len(self.stateful)
        self.cells: dict[Node, Cell] = {}
        for node in dict.fromkeys([*kept, *lowered.nodes]):
            self.cells[node] = Cell(word, forms[node])
            word += 1 if forms[node].kind is float else 2
            self.width = word if node in self.kept else self.width
        self.hand_width = word

    def _steps(self) -> Iterator[Step]:
        for level, group in groupby(sorted(self.lowered.nodes, key=self.levels.__getitem__), self.levels.__getitem__):
            nodes, alike = list(group), dict[Hashable, Step]()
            yield from [Step(at.ACROSS, [node]) for node in nodes if is_across(node)]
            for node in filter(self.extents.__contains__, nodes):
                kind, shared = self._way(node)
                grouping = self.groupings.index(self.lowered.keys_of(node))
                key = kind, shared, grouping, self.extents[node]
                alike.setdefault(key, Step(kind, [], grouping)).nodes.append(node)
            yield from alike.values()
            operators = [node for node in nodes if isinstance(node, Apply)]
            for _, run in groupby(operators, lambda node: self._code(node) is None):
                yield Step(at.OPERATORS, list(run))
            if any(node in self.kept and node.inputs for node in nodes) or (level and self.has_across):
                yield Step(at.KEEP)

    def _way(self, node: Any) -> tuple[int, Hashable]:
        """The kind of its step, and what others must have in common with it to share that."""
        if isinstance(node, Lag):
            return at.LAG, node
        options = self.lowered.options(node)
        if (options.interval and self.timing.rounding) or not options.jit or not (kinds := self._word_kinds(node)):
            return at.OTHER, node
        statistic = _STATISTICS.get(type(node.aggregate))
        if statistic is not None and self.cells[node].kind is (int if statistic == at.NUNIQUE else float):
            return at.SORTED, (node.inputs, options.skipna)
        if options.interval or node.aggregate.slides or not self._program(node, kinds):
            return at.OTHER, node
        return at.FOLDS, node if node in self.stateful else None

    def _word_kinds(self, node: Window) -> tuple[type, ...]:
        """What it can take the words of its inputs for; nothing if it needs their values."""
        kinds = []
        for place, cell in enumerate(map(self.cells.__getitem__, node.inputs)):
            need = node.aggregate.need_of(place)
            is_text = cell.kind is str and need in (Need.PRESENCE, Need.EQUALITY)
            is_time = cell.kind in TIMES and need in (Need.PRESENCE, Need.EQUALITY, Need.ORDER)
            if (is_text or is_time) and node not in self.stateful:
                kinds.append(int)
            elif cell.kind in NUMBERS and not cell.is_boxed:
                kinds.append(cell.kind)
            else:
                return ()
        return tuple(kinds)

    def aggregate(self, node: Window) -> AnyAggregate:
        """For the values of its inputs."""
        return adapted(node.aggregate, [self.cells[each].kind for each in node.inputs])

    def _program(self, node: Window, kinds: tuple[type, ...]) -> Program | None:
        skipna = self.lowered.options(node).skipna
        if isinstance(node.aggregate, EwmSumNow):
            return None
        if node in self.stateful:
            program = trace_admitted(Admission(), node.aggregate, kinds, skipna, None, True).program
        else:
            program = traced(node.aggregate, kinds, skipna).program
        wanted = kinds[0] if node.aggregate.picks else self.cells[node].kind
        return program if not isinstance(program, str) and program.shape is wanted else None

    def _code(self, node: Apply) -> Code | None:
        if node not in self._codes:
            operation, cells = self.typed.operations[node], [self.cells[each] for each in (*node.inputs, node)]
            if node.operator in _ON_PLACES and str in operation.kinds and {*operation.kinds} <= {str, bool, NoneType}:
                operation = self._on_places(operation)
            self._codes[node] = None if any(cell.form.is_wide for cell in cells) else operation.code
        return self._codes[node]

    @cached_property
    def _codes(self) -> dict[Node, Code | None]:
        return {}

    def _on_places(self, operation: Operation) -> Operation:
        def place(value: Any) -> Any:
            return self.texts.place(value) if isinstance(value, str) else value

        node = operation.node
        inputs = tuple([Constant(place(x.value)) if isinstance(x, Constant) else x for x in node.inputs])
        detail = node.detail and tuple(map(place, node.detail))
        kinds = tuple([int if kind is str else kind for kind in operation.kinds])
        return Operation(replace(node, detail=detail, inputs=inputs), kinds)

    def _compiled(self, step: Step) -> list[int]:
        words, cells, table, empty, loop = [0] * at.STEP_WORDS, self.cells, [], [], None
        if step.kind == at.OPERATORS and self._code(step.nodes[0]):
            varying = [
                tuple([cells[x].word for x in each.inputs if not isinstance(x, Constant)]) for each in step.nodes
            ]
            codes: Any = map(self._code, step.nodes)
            loop = operators_loop(list(zip(codes, varying, [cells[each].word for each in step.nodes], strict=True)))
        elif step.kind == at.LAG:
            table = [cells[step.nodes[0].inputs[0]].word, cells[step.nodes[0]].word]
            words[at.FIELDS] = 1 if cells[step.nodes[0]].kind is float else 2
        elif step.kind == at.SORTED:
            table = self._sorted_table(step.nodes)
        elif step.kind == at.FOLDS:
            step.programs, table = self._folds(step.nodes)
            empty = [word for program in step.programs for word in as_words(program.fields, program.empty)]
            loop, words[at.FIELDS] = folds_loop(tuple(step.programs)), len(empty)
        if step.kind >= at.LAG:
            step.cache = self.track_words[step.grouping] if step.kind > at.LAG else at.CACHES
            self.track_words[step.grouping] += at.CACHE_WORDS * (step.kind > at.LAG)
            step.settled = (
                self.first_flag + self.stateful.index(node) if (node := step.nodes[0]) in self.stateful else 0
            )
            words[at.MEASURE :] = self._extent_words(self.extents[node])
        step.held = loop, np.array(table, np.int64), np.array(empty, np.int64)
        words[: at.FIELDS] = step.kind, loop.address if loop else 0, address(step.held[1]), step.grouping, step.cache
        words[at.EMPTY], words[at.SETTLED] = address(step.held[2]), step.settled
        return words

    def _extent_words(self, extent: Extent) -> list[int]:
        if extent.measure == at.BY_TIME and self.timing.rules.on_floats:
            extent = extent._replace(length=_bits(extent.length), shift=_bits(extent.shift))
        return list(map(int, extent))

    def least(self, node: Window) -> float:
        return self.lowered.options(node).least(node.aggregate.needs_values)

    def _sorted_table(self, nodes: Sequence[Any]) -> list[int]:
        source = self.cells[nodes[0].inputs[0]]
        table = [source.word, source.kind is float, self.lowered.options(nodes[0]).skipna, len(nodes)]
        for node in nodes:
            aggregate = node.aggregate
            method = getattr(aggregate, "_method", getattr(aggregate, "pct", LOWER))
            table += [_STATISTICS[type(aggregate)], self.cells[node].word, int(self.least(node))]
            table += [_bits(getattr(aggregate, "q", 0.0)), method, _bits(getattr(aggregate, "_splitter", 0.0))]
        return table

    def _folds(self, nodes: Sequence[Any]) -> tuple[list[Program], list[int]]:
        """Those of the same columns keep what their states have in common once."""
        alike: dict[Any, list[Window]] = {}
        for node in nodes:
            alike.setdefault((node.inputs, self.least(node)), []).append(node)
        programs, table = [], []
        for (inputs, least), same in alike.items():
            own: Any = tuple([self._program(node, self._word_kinds(node)) for node in same])
            programs.append(fused(own) if len(own) > 1 else own[0])  # an equal one may lack the slots of its states
            tags = [at.TIME if tag == TIME else at.NUMBER for tag in programs[-1].tags]
            table += [_bits(least), *[self.cells[x].word for x in inputs], *tags, *[self.cells[x].word for x in same]]
        return programs, table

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

    def identity(self, node: Node) -> str:
        """What a snapshot calls the node's states. A formula does not tell one user's function from another."""
        text = printed(node)
        is_vague = "agg(" in text or "apply(" in text or text.endswith("...")
        twins = [each for each in self.stateful if is_vague and printed(each) == text]
        feature = self.lowered.origins[node].feature
        rank = [each for each in twins if self.lowered.origins[each].feature == feature].index(node) if twins else 0
        return repr((text, self.lowered.by, *((feature, rank) if is_vague else ())))

    @cached_property
    def reaches(self) -> dict[Node, frozenset[str]]:
        """For each node, a digest of each chain of windows in it. Equal chains read the same rows."""
        found: dict[Node, frozenset[str]] = {}
        for node in self.lowered.nodes:
            found[node] = frozenset().union(*[found[each] for each in node.inputs])
            if isinstance(node, Window | Lag):
                states = self.identity(node) if node in self.stateful else None
                text = repr(
                    (self.lowered.keys_of(node), tuple(self.extents.get(node, ())), states, sorted(found[node]))
                )
                found[node] = frozenset([hashlib.sha256(text.encode()).hexdigest()[:16]])
        return found


def is_across(node: Node) -> bool:
    return isinstance(node, Window) and node.frame.is_across

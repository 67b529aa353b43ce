"""A plan as machine code, and the words that tell the driver of each step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from twostack.aggregate import TIME
from twostack.aggregates.decay import EwmSumNow
from twostack.compiler.llvm.cells import folds_loop, operators_loop, sorting_loop, states_loop
from twostack.compiler.llvm.loops import Loop
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.numba.words import address_of
from twostack.compiler.tracing.fusion import fused
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import to_words
from twostack.features.nodes import Constant, Window
from twostack.features.serving.bundles import Bundles
from twostack.features.serving.compiled import abreast, folds, order, settling
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.plan import Plan, Step
from twostack.live.compiled import readings, statistics
from twostack.live.compiled.events import address

_CACHE_WORDS = {at.FOLDS: at.FOLDED, at.SETTLING: at.SEEDED + 1, at.SORTED: at.BAG + readings.BAG_WORDS}
_ANSWERS: dict[int, Callable[..., int]] = {
    at.FOLDS: folds.answer,
    at.SETTLING: settling.answer,
    at.SORTED: order.answer,
}


class Assembly:
    def __init__(self, plan: Plan, threads: int | None) -> None:
        self.plan = plan
        self._takes_lanes = self._suits_lanes()
        self.track_words = [at.CACHES + at.OWN] * len(plan.groupings)  # lags share the first cache
        self._bundle_words: list[int] = []
        self.programs: dict[Step, Program] = {}
        """Of each step that settles."""
        self.finds_modes = self.hashes_text = False
        self._held: list[Any] = []
        """The code and the arrays that the words point to."""
        self.words = np.zeros((len(plan.steps), at.STEP_WORDS), np.int64)
        for step, words in zip(plan.steps, self.words, strict=True):
            self._write(step, words)
        self.bundles: Bundles | None = None
        if self._takes_lanes:  # the driver, which does the steps that have no lanes, serves one thread
            needs_driver = (self.words[:, at.KIND] > at.LAG) & (self.words[:, at.WIDE_FUNCTION] == 0)
            self.bundles = Bundles(self._bundle_words, plan.hand_width, 1 if needs_driver.any() else threads)
        self.output_cells = cells = [plan.cells[node] for node in plan.lowered.outputs.values()]
        self.flags = np.array([(cell.word + 1) * (cell.width - 1) for cell in cells], np.int64)
        """The word that says whether each is present; 0 for a float."""
        self.flagged: list[int] = np.flatnonzero(self.flags).tolist()
        self.outputs = np.array([*[cell.word for cell in cells], *self.flags[self.flagged]], np.int64)

    def _suits_lanes(self) -> bool:
        """Keys must not read each other's rows, no step may need Python, and some must gain."""
        plan = self.plan
        in_python = [x for x in plan.steps if x.kind == at.OTHER or (x.kind == at.OPERATORS and not self._codes(x))]
        has_one_key = len(plan.groupings) == 1 and plan.groupings != [()]
        return has_one_key and not in_python and any(map(self._has_lanes, plan.steps))

    def _has_lanes(self, step: Step) -> bool:
        if step.kind not in (at.FOLDS, at.SORTED) or (extent := self.plan.extents[step.nodes[0]]).measure != at.BY_ROWS:
            return False
        read = {reading[statistics.STATISTIC] for reading in self._readings(step)}
        is_short = 0 < extent.length <= abreast.MOST_SORTED
        return step.kind == at.FOLDS or (is_short and read <= {statistics.QUANTILE, statistics.RANK})

    def _readings(self, step: Step) -> list[list[int]]:
        return [reading for node in step.nodes if (reading := statistics.reading_of(node.aggregate))]

    def _codes(self, step: Step) -> list[Any]:
        return [code for node in step.nodes if (code := self.plan.code(node))]

    def _array(self, words: Any) -> int:
        self._held.append(np.array(words, np.int64))
        return address(self._held[-1])

    def _code(self, loop: Loop) -> int:
        self._held.append(loop)
        return loop.address

    def _write(self, step: Step, words: Any) -> None:
        words[at.KIND], words[at.GROUPING] = step.kind, step.grouping
        self._bundle_words.append(0)
        if step.kind == at.OPERATORS and self._codes(step):
            self._write_operators(step, words)
        elif step.kind == at.LAG:
            source, target = (self.plan.cells[node] for node in (step.nodes[0].inputs[0], step.nodes[0]))
            words[at.TABLE], words[at.FIELDS] = self._array([source.word, target.word]), target.width
        elif step.kind in (at.FOLDS, at.SETTLING):
            self._write_folds(step, words)
        elif step.kind == at.SORTED:
            self._write_sorted(step, words)
        if step.kind >= at.LAG:
            self._write_window(step, words)

    def _write_operators(self, step: Step, words: Any) -> None:
        cells = self.plan.cells
        varying = [tuple([cells[x].word for x in node.inputs if not isinstance(x, Constant)]) for node in step.nodes]
        operations = list(zip(self._codes(step), varying, [cells[node].word for node in step.nodes], strict=True))
        words[at.FUNCTION] = self._code(operators_loop(operations, 1))
        if self._takes_lanes:
            words[at.WIDE_FUNCTION] = self._code(operators_loop(operations, LANES))

    def _write_folds(self, step: Step, words: Any) -> None:
        programs, table = self._fused(step.nodes)
        empty = [word for program in programs for word in to_words(program, [program.empty])[0].tolist()]
        words[at.TABLE], words[at.FIELDS], words[at.EMPTY] = self._array(table), len(empty), self._array(empty)
        if step.kind == at.SETTLING:
            self.programs[step], fades = programs[0], isinstance(step.nodes[0].aggregate, EwmSumNow)
            words[at.FUNCTION], words[at.FADES] = self._code(states_loop(programs[0], fades)), fades
            return
        words[at.FUNCTION] = self._code(folds_loop(programs, 1))
        if self._takes_lanes and self._has_lanes(step):
            words[at.WIDE_FUNCTION] = self._code(folds_loop(programs, LANES))
            words[at.WIDE_EMPTY] = self._array(np.repeat(np.array(empty, np.int64), LANES))

    def _fused(self, nodes: Sequence[Window]) -> tuple[tuple[Program, ...], list[int]]:
        """Programs and their table. Those of the same columns keep what their states have in common once."""
        plan, alike = self.plan, dict[Any, list[Window]]()
        for node in nodes:
            alike.setdefault((node.inputs, plan.least(node)), []).append(node)
        programs, table = [], []
        for (inputs, least), same in alike.items():
            own: Any = tuple(map(plan.program, same))
            programs.append(program := fused(own) if len(own) > 1 else own[0])  # an equal one may lack its slots
            columns = [plan.cells[x].word for x in inputs * 2][: len(program.kinds) - len(program.tags)]
            tags = [at.TIME if tag == TIME else at.NUMBER for tag in program.tags]
            table += [_bits(least), _bits(1.0), *columns, *tags, *[plan.cells[x].word for x in same]]
        return tuple(programs), table

    def _write_sorted(self, step: Step, words: Any) -> None:
        plan, first = self.plan, step.nodes[0]
        source = plan.cells[first.inputs[0]]
        table = [source.word, source.kind is float, source.kind is str, plan.lowered.options(first).skipna]
        table.append(len(step.nodes))
        for node, reading in zip(step.nodes, self._readings(step), strict=True):
            table += [plan.cells[node].word, plan.cells[node].width - 1, int(plan.least(node)), *reading]
            self.finds_modes |= reading[statistics.STATISTIC] == statistics.MODE
            self.hashes_text |= reading[statistics.STATISTIC] == statistics.ESTIMATE and source.kind is str
        words[at.TABLE] = self._array(table)
        if self._takes_lanes and self._has_lanes(step):
            words[at.WIDE_FUNCTION] = self._code(sorting_loop())

    def _write_window(self, step: Step, words: Any) -> None:
        plan, node = self.plan, step.nodes[0]
        extent = plan.extents[node]
        if extent.measure == at.BY_TIME and plan.timing.rules.on_floats:
            extent = extent._replace(length=_bits(extent.length), shift=_bits(extent.shift))
        words[at.MEASURE :], words[at.CACHE] = list(map(int, extent)), at.CACHES
        words[at.SETTLED if node in plan.stateful else at.EXTRA] = plan.note_of(node)
        targets = [cell.word + k for cell in map(plan.cells.__getitem__, step.nodes) for k in range(cell.width)]
        words[at.TARGETS], words[at.TARGET_COUNT] = self._array(targets), len(targets)
        if step.kind != at.LAG:
            words[at.CACHE] = self.track_words[step.grouping]
            self.track_words[step.grouping] += _CACHE_WORDS.get(step.kind, at.OWN)
        if step.kind in _ANSWERS:
            words[at.ANSWER] = address_of(_ANSWERS[step.kind])
        if words[at.WIDE_FUNCTION]:
            words[at.WIDE_CACHE] = abreast.FIRST_CACHE + sum(self._bundle_words)
            self._bundle_words[-1] = abreast.cache_words(step.kind, int(words[at.FIELDS]), extent.length)


def _bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))

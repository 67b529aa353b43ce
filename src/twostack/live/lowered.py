"""A live window's query, lowered for values of one type."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from twostack.aggregate import Joined
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.adapting import adapted, skipping_incomplete
from twostack.compiler.numba.switch import is_supported
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.memo import Traced, trace_admitted, traced
from twostack.compiler.tracing.program import Program, Shape
from twostack.counted import Counted
from twostack.data.kinds import Kinds
from twostack.live.rules import Rules
from twostack.query.graph import Aggregation
from twostack.query.lowering import Part, as_one, typed
from twostack.query.results import conformed
from twostack.structures import Slider, digest

_LIKELY_KINDS: list[Kinds] = [(kind,) * width for width in range(1, 5) for kind in (float, int)]


class Lowered:
    """`kinds` is empty until a value is present. A lowered that replaces an `earlier` one keeps the globals it read."""

    def __init__(self, rules: Rules, kinds: Kinds, earlier: "Lowered | None" = None) -> None:
        self.rules, self.kinds, self.least = rules, kinds, rules.least
        self.digest = digest(rules.aggregate)
        self.stored: Kinds = (int,) if self.digest else kinds
        """The kinds of the rows that are kept, which a digest makes integers."""
        self.thins = bool(self.digest) and not rules.by_rows
        aggregate = self.digest.aggregate if self.digest else adapted(rules.aggregate, kinds)
        aggregate = skipping_incomplete(aggregate) if kinds == (object,) else aggregate
        self.aggregate = aggregate = aggregate.for_columns(len(kinds))
        self.tags, self.numbered = aggregate.tags, aggregate.numbered
        self._admissions: dict[int, Admission] = dict(earlier._admissions) if earlier else {}
        fields = Aggregation(aggregate, range(len(kinds)), rules.options).fields()
        self.parts = [self._typed(at, field) for at, field in enumerate(fields)]
        frozen, self.shape = self._frozen(aggregate, enumerate(self.parts))
        self.slider: Any = Slider(frozen) if aggregate.slides else None
        folded = self.slider.folded if self.slider else frozen
        self.counted: Any = folded and Counted(folded, rules.given.skipna)

    def _typed(self, at: int, field: Aggregation) -> Part:
        if self.kinds:
            return typed(field, self.kinds, partial(self._trace, at))
        # A window reads its globals when it starts, before a value has told the type: any trace that succeeds will do.
        if at not in self._admissions and _reads_globals(field.aggregate):
            traces = (traced(field.aggregate, kinds, field.window.skipna) for kinds in _LIKELY_KINDS)
            if found := next((each for each in traces if type(each.program) is not str), None):
                self._admissions[at] = found.admission
        return Part(
            field, (), self.least, field.aggregate.result_type((float,)), reason="no value has told the type yet"
        )

    def _trace(self, at: int, *job: Any) -> Traced:
        old = self._admissions.get(at)
        found = traced(*job) if old is None or old.is_current() else trace_admitted(old, *job)
        self._admissions[at] = found.admission
        return found

    def _frozen(self, aggregate: Any, parts: Iterator[tuple[int, Part]]) -> tuple[Any, Shape]:
        """The aggregate as compiled code would have it, with its globals as they now stand; and its results' shape."""
        if isinstance(aggregate, Joined):
            frozen, shapes = zip(*[self._frozen(part, parts) for part in aggregate.parts], strict=True)
            return Joined(aggregate.names, frozen), (aggregate.record, *shapes)
        at, part = next(parts)
        if self.kinds and _reads_globals(aggregate):
            program, admission = self._trace(at, aggregate, self.kinds, self.rules.given.skipna, None)
            aggregate = aggregate if isinstance(program, str) else admission.admit(aggregate, "the aggregate")
        return aggregate, part.result if self.kinds else None

    @property
    def is_current(self) -> bool:
        """Whether batch, which reads the globals afresh, would compute the same."""
        return all(admission.is_current() for admission in self._admissions.values())

    @cached_property
    def compiled(self) -> Program | str:
        """One program, whose results are those of `shape`; or why there is none."""
        if not self.rules.given.jit:
            return "jit=False"
        if not is_supported():
            return "this build of Python has no GIL, or another layout of objects"
        if self.slider:
            return "it keeps a sliding structure"
        if self.rules.daba:
            return "algorithm='daba'"
        if type(self.shape) is tuple and tuple in map(type, self.shape):
            return "its results are tuples of tuples"
        if not isinstance(self.aggregate, Joined) or not self.kinds:
            return as_one(self.parts)
        whole = typed(self.parts[0].asked._replace(aggregate=resolve("count")), self.kinds)  # is the join's present?
        return as_one([whole, *self.parts])

    def finish(self, state: Any) -> Any:
        """The result for a state of `counted`."""
        return conformed(self.shape, self.counted.finalize(state, self.least))

    def of_nothing(self) -> Any:
        """The result for an empty window."""
        aggregate: AnyAggregate = self.aggregate if self.slider else self.counted.inner
        return None if self.least else conformed(self.shape, aggregate.finalize(aggregate.empty()))


def _reads_globals(aggregate: AnyAggregate) -> bool:
    return not aggregate.slides and not type(aggregate).__module__.startswith("twostack.aggregates.")

"""A live window's query, lowered for values of one type."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property, partial
from typing import Any

from twostack.aggregate import Joined, Need, leaves, together
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.adapting import adapted, comparing_times, skipping_incomplete
from twostack.compiler.numba.switch import is_supported
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.memo import Traced, trace_admitted, traced
from twostack.compiler.tracing.program import Shape
from twostack.counted import Counted
from twostack.data.kinds import Kinds
from twostack.live.coarse.largest import with_top_k_folded
from twostack.live.compiled.plan import Plan, planned, planned_whole, reads_globals, reasons_of
from twostack.live.rules import Rules
from twostack.query.graph import Aggregation
from twostack.query.lowering import Part, typed
from twostack.query.results import conformed
from twostack.structures import Slider, Sliding, digest

_LIKELY_KINDS: list[Kinds] = [(kind,) * width for width in range(1, 5) for kind in (float, int)]


class Lowered:
    """`kinds` is empty until a value is present. A lowered that replaces an `earlier` one keeps the globals it read."""

    def __init__(self, rules: Rules, kinds: Kinds, earlier: "Lowered | None" = None) -> None:
        self.rules, self.kinds, self.least = rules, kinds, rules.least
        self.digest = digest(rules.aggregate)
        self.stored: Kinds = (int,) if self.digest else kinds
        """The kinds of the rows that are kept, which a digest makes integers."""
        self.thins = bool(self.digest) and not rules.by_rows and not rules.resolution
        aggregate = self.digest.aggregate if self.digest else adapted(rules.aggregate, kinds)
        aggregate = skipping_incomplete(aggregate) if kinds == (object,) else aggregate
        aggregate = aggregate.for_columns(len(kinds))
        aggregate = with_top_k_folded(aggregate) if rules.resolution else aggregate
        self.daba = rules.daba and not aggregate.slides
        self._admissions: dict[int, Admission] = dict(earlier._admissions) if earlier else {}
        fields = Aggregation(aggregate, range(len(kinds)), rules.options).fields()
        self._take(aggregate, [(at, self._typed(at, field)) for at, field in enumerate(fields)])

    def only(self, places: list[int]) -> "Lowered":
        """Some parts of a join, as a flat one."""
        some, every = copy(self), list(leaves(self.aggregate))
        some._take(together([every[at] for at in places]), [(at, self.parts[at]) for at in places])
        return some

    def _take(self, aggregate: AnyAggregate, parts: list[tuple[int, Part]]) -> None:
        rules, self.aggregate, self.parts = self.rules, aggregate, [part for _, part in parts]
        self.tags, self.numbered = aggregate.tags, aggregate.numbered
        folds = [x for x in leaves(aggregate) if not isinstance(x, Sliding)]  # a map or premap may have one inside
        needs = {x.need_of(k) for x in folds for k in range(len(self.kinds) or 1)}
        self.takes_any_line = not rules.by_rows and Need.VALUE not in needs and object not in self.kinds
        frozen, self.shape = self._frozen(aggregate, iter(parts))
        frozen = comparing_times(frozen, self.kinds)
        for name in "reasons", "plan", "_whole":
            vars(self).pop(name, None)
        self.slider: Any = Slider(frozen) if aggregate.slides else None
        folded = self.slider.folded if self.slider else frozen
        folded = folded or (resolve("count") if rules.resolution else None)  # a tally may let rows go uncounted
        self.counted: Any = folded and Counted(folded, rules.given.skipna)

    def _typed(self, at: int, field: Aggregation) -> Part:
        if self.kinds:
            return typed(field, self.kinds, partial(self._trace, at))
        # A window reads its globals when it starts, before a value has told the type: any trace that succeeds will do.
        if at not in self._admissions and reads_globals(field.aggregate):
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
        if self.kinds and reads_globals(aggregate):
            program, admission = self._trace(at, aggregate, self.kinds, self.rules.given.skipna, None)
            aggregate = aggregate if isinstance(program, str) else admission.admit(aggregate, "the aggregate")
        return aggregate, part.result if self.kinds else None

    @property
    def is_current(self) -> bool:
        """Whether batch, which reads the globals afresh, would compute the same."""
        return all(admission.is_current() for admission in self._admissions.values())

    @cached_property
    def reasons(self) -> list[str]:
        """Why each part runs in Python; "" for one that need not."""
        if not self.rules.given.jit:
            return ["jit=False"] * len(self.parts)
        if not is_supported():
            return ["this build of Python has no GIL, or another layout of objects"] * len(self.parts)
        reasons = reasons_of(self.aggregate, self.parts, self.stored)
        if self.rules.resolution:  # its parts share their states, so they are all compiled or none is
            reason = next(filter(None, reasons), "") or (self._whole if isinstance(self._whole, str) else "")
            return [reason] * len(reasons)
        return reasons

    @cached_property
    def _whole(self) -> Plan | str:
        if not self.is_current:
            return "its globals have changed"
        return planned_whole(self.aggregate, self.parts, self.stored, self.rules.given.skipna)

    @cached_property
    def plan(self) -> Plan:
        """For a window none of whose parts has a reason."""
        plan = self._whole if self.rules.resolution else planned(self.aggregate, self.parts, self.stored)
        assert isinstance(plan, Plan)
        return plan

    def finish(self, state: Any) -> Any:
        """The result for a state of `counted`."""
        return conformed(self.shape, self.counted.finalize(state, self.least))

    def of_nothing(self) -> Any:
        """The result for an empty window."""
        aggregate: AnyAggregate = self.aggregate if self.slider else self.counted.inner
        return None if self.least else conformed(self.shape, aggregate.finalize(aggregate.empty()))

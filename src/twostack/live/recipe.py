"""An aggregate made ready for values of one type."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from twostack.aggregate import NUMBERS, Aggregate, Joined, Kinds
from twostack.aggregates import resolve
from twostack.aggregates.adapting import ranking, skipping_incomplete
from twostack.counted import Counted
from twostack.jit.admit import Admission
from twostack.jit.fold import NativeFold, PythonFold, trace_admitted, traced
from twostack.jit.native.builtin import is_supported
from twostack.live.rules import Rules
from twostack.structures import Slider, digest

Traced = tuple[Admission, NativeFold | str]

_LIKELY_KINDS: list[Kinds] = [(kind,) * width for width in range(1, 5) for kind in (float, int)]


class Recipe:
    """`kinds` is empty until a value is present. A recipe that replaces an `earlier` one keeps the globals it read."""

    def __init__(self, rules: Rules, kinds: Kinds, earlier: "Recipe | None" = None) -> None:
        self.rules, self.kinds, self.least = rules, kinds, rules.least
        self.digest = digest(rules.aggregate)
        self.stored: Kinds = (int,) if self.digest else kinds
        """The kinds of the rows that are kept, which a digest makes integers."""
        self.thins = bool(self.digest) and not rules.by_rows
        aggregate = self.digest.aggregate if self.digest else ranking(rules.aggregate, kinds)
        self.aggregate = aggregate = skipping_incomplete(aggregate) if kinds == (object,) else aggregate
        self.numbered = aggregate.numbered
        self._parts = list(aggregate.parts) if isinstance(aggregate, Joined) else [aggregate]
        self._traces: dict[int, Traced] = {}
        self._admissions: dict[int, Admission] = dict(earlier._admissions) if earlier else {}
        parts, results = zip(*map(self._frozen, range(len(self._parts))), strict=True)
        self.results: tuple[type | None, ...] = results
        """The kind of each part's results, where that is known."""
        if isinstance(aggregate, Joined):
            aggregate = Joined(aggregate.names, parts)
            self.tidy: Callable[[Any], Any] = partial(_tidy_all, results)
        else:
            aggregate, self.tidy = parts[0], partial(_tidy, results[0])
        self.slider: Any = Slider(aggregate) if self.aggregate.slides else None
        folded = self.slider.folded if self.slider else aggregate
        self.counted: Any = folded and Counted(folded, rules.given.skipna)
        self.fold: Any = folded and PythonFold(folded, rules.given.skipna)

    def _trace(self, at: int) -> Traced:
        if at not in self._traces:
            job = self._parts[at], self.kinds, self.rules.given.skipna
            old = self._admissions.get(at)
            self._traces[at] = traced(*job) if old is None or old.is_current() else (old, trace_admitted(old, *job))
            self._admissions[at] = self._traces[at][0]
        return self._traces[at]

    def _read_globals(self, at: int) -> None:
        """A window reads them when it starts, before a value has told the type: any trace that succeeds will do."""
        traces = (traced(self._parts[at], kinds, self.rules.given.skipna) for kinds in _LIKELY_KINDS)
        if at not in self._admissions and (found := next((each for each in traces if type(each[1]) is not str), None)):
            self._admissions[at] = found[0]

    def _frozen(self, at: int) -> tuple[Any, type | None]:
        """A part as compiled code would have it: with its globals as they now stand, and one type of result."""
        part = self._parts[at]
        is_traced = not part.slides and not type(part).__module__.startswith("twostack.aggregates.")
        if not self.kinds:
            if is_traced:
                self._read_globals(at)
            return part, None
        if is_traced:
            admission, fold = self._trace(at)
            if isinstance(fold, NativeFold):
                return admission.admit(part, "the aggregate"), fold.program.result
        return part, part.result_type(self.kinds)

    @property
    def is_current(self) -> bool:
        """Whether batch, which reads the globals afresh, would compute the same."""
        return all(admission.is_current() for admission in self._admissions.values())

    @cached_property
    def compiled(self) -> list[NativeFold] | str:
        """A fold for each part, and for a join one more that tells of too few values; or why there is none."""
        if not self.rules.given.jit:
            return "jit=False"
        if not is_supported():
            return "this build of Python has no GIL, or another layout of objects"
        if self.slider:
            return "it keeps a sliding structure"
        if self.rules.daba:
            return "algorithm='daba'"
        if not self.kinds:
            return "no value has told the type yet"
        if other := next((kind for kind in self.kinds if kind not in NUMBERS), None):
            return f"the values are of type {other.__name__}, not numbers"
        traces = [self._trace(at) for at in range(len(self._parts))]
        if isinstance(self.aggregate, Joined):
            traces.append(traced(resolve("count"), self.kinds, self.rules.given.skipna))
        folds = [fold for _, fold in traces if isinstance(fold, NativeFold)]
        return next((reason for _, reason in traces if isinstance(reason, str)), folds)

    def finish(self, state: Any) -> Any:
        """The result for the state of `fold`."""
        return self.tidy(self.counted.finalize(state, self.least))

    def of_nothing(self) -> Any:
        """The result for an empty window."""
        aggregate: Aggregate[Any, Any, Any] = self.aggregate if self.slider else self.counted.inner
        return None if self.least else self.tidy(aggregate.finalize(aggregate.empty()))


def _tidy(kind: type | None, result: Any) -> Any:
    if type(result) is float:
        return result if result == result else math.nan  # a NaN's sign and payload depend on the order of operands
    if kind in (float, int) and type(result) in (int, bool) and result.bit_length() < 1024 and kind(result) == result:
        return kind(result)
    return result


def _tidy_all(kinds: tuple[type | None, ...], results: Any) -> Any:
    return None if results is None else tuple.__new__(type(results), map(_tidy, kinds, results))

"""Each operator, written once as a function of scalars that the tracer can compile, and the kinds that it takes.

Among scalars a missing float is NaN, any other missing value is None, and a time is its integer nanoseconds.
Two kinds are special: `object` is whatever a user's Python gives, and `NoneType` is never present.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache, partial, reduce
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.functions import STAND_INS
from twostack.compiler.tracing.nodes import Code, Graph, UncompilableError
from twostack.compiler.tracing.paths import FAULT, Outputs, Path, explore, leaves, merge
from twostack.compiler.tracing.symbols import Symbol, is_number
from twostack.compiler.tracing.symbols import kind_of as traced_kind
from twostack.data.column import Column, from_objects, plain
from twostack.data.kinds import NUMBERS, Categories, Kinds, kind_of, wider
from twostack.data.ticks import to_ticks
from twostack.errors import IntegerOverflowError, InvalidTypeError
from twostack.features.nodes import Apply, Constant, Node

Function = Callable[..., Any]
TIMES: Kinds = datetime, timedelta
_FEW_VALUES = 32  # `is_in` compares with each of so many, and looks more up in a set


def _total(exact: Function, ufunc: Function, traced: Function) -> Function:
    """A function of floats that gives infinity or NaN where Python's raises, as the processor and C do.

    NumPy supplies only those: its own logarithms and powers round differently from the C library's.
    """

    def function(*values: float) -> Any:
        try:
            return exact(*values)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                return float(ufunc(*map(float, values)))

    def stand_in(*values: Any) -> Any:
        symbol = next((value for value in values if isinstance(value, Symbol)), None)
        return function(*values) if symbol is None else traced(*[symbol.like(value).as_float() for value in values])

    STAND_INS[function] = stand_in
    return function


def _from_c(name: str, ufunc: Function) -> Function:
    return _total(getattr(math, name), ufunc, lambda x, *others: x.call(name, *others))


_divide = _total(lambda a, b: float(a) / float(b), np.divide, lambda a, b: a.apply("div", b))
_pow, _sqrt = _from_c("pow", np.power), _from_c("sqrt", np.sqrt)


def _power(a: Any, b: Any) -> Any:
    if b == 2:  # as in NumPy
        return float(a) * float(a)
    return _sqrt(a) if b == 0.5 and a > 0 else _pow(a, b)


def _floor_divide(a: Any, b: Any) -> Any:
    if b:
        return a // b
    return _divide(a, b) if isinstance(a, float) or isinstance(b, float) else None


def _lacks(x: Any) -> Any:
    return x is None or x != x


def _where(condition: Any, a: Any, b: Any) -> Any:
    return None if _lacks(condition) else a if condition else b


def _number(*kinds: type) -> type | None:
    if not {*kinds} <= {*NUMBERS, object}:
        return None
    return float if {*kinds} & {float, object} else int


def _real(*kinds: type) -> type | None:
    return _number(*kinds) and float


def _truth(*kinds: type) -> type | None:
    return _number(*kinds) and bool


def _bits(*kinds: type) -> type | None:
    return None if not {*kinds} <= {int, bool} else int if int in kinds else bool


def _common(*kinds: type) -> type | None:
    """The kind that holds them all."""
    given = [kind for kind in kinds if kind is not NoneType] or [NoneType]
    common: type = reduce(wider, given)
    return None if common is object and object not in given else common


def _comparable(*kinds: type) -> type | None:
    return _common(*kinds) and bool


class Operator(NamedTuple):
    function: Function
    gives: Callable[..., type | None] = _number
    """The kind of result for operands of some kinds; None if it does not take them."""
    times: Mapping[Kinds, type] = {}
    """The same for those with times among them, where `gives` has none."""
    sees: str = "present"
    """What its function gets: only "present" values; "nan" too, which it passes on; or "all"."""
    orders: bool = False
    """Whether it depends on the order of categories."""


_D, _T = timedelta, datetime
OPERATORS: dict[str, Operator] = {
    "+": Operator(operator.add, _number, {(_T, _D): _T, (_D, _T): _T, (_D, _D): _D}, "nan"),
    "-": Operator(operator.sub, _number, {(_T, _T): _D, (_T, _D): _T, (_D, _D): _D}, "nan"),
    "*": Operator(operator.mul, _number, {(_D, int): _D, (int, _D): _D}, "nan"),
    "/": Operator(_divide, _real, {(_D, _D): float}, "nan"),
    "//": Operator(_floor_divide, _number, {(_D, _D): int, (_D, int): _D}),
    "%": Operator(lambda a, b: a % b if b else None, _number, {(_D, _D): _D}),
    "**": Operator(_power, _real),
    "negative": Operator(operator.neg, _number, {(_D,): _D}, "nan"),
    "abs": Operator(abs, _number, {(_D,): _D}, "nan"),
    "==": Operator(operator.eq, _comparable),
    "!=": Operator(operator.ne, _comparable),
    "<": Operator(operator.lt, _comparable, orders=True),
    "<=": Operator(operator.le, _comparable, orders=True),
    ">": Operator(operator.gt, _comparable, orders=True),
    ">=": Operator(operator.ge, _comparable, orders=True),
    "&": Operator(operator.and_, _bits),
    "|": Operator(operator.or_, _bits),
    "~": Operator(lambda x: not x if isinstance(x, bool) else ~x, _bits),
    "and": Operator(lambda a, b: bool(a) & bool(b), _truth),
    "or": Operator(lambda a, b: bool(a) | bool(b), _truth),
    "not": Operator(lambda x: x == 0, _truth),
    "log": Operator(_from_c("log", np.log), _real, sees="nan"),
    "log1p": Operator(_from_c("log1p", np.log1p), _real, sees="nan"),
    "exp": Operator(_from_c("exp", np.exp), _real, sees="nan"),
    "sqrt": Operator(_sqrt, _real, sees="nan"),
    "sign": Operator(lambda x: 1 if x > 0 else -1 if x < 0 else 0, _number, {(_D,): int}),
    "minimum": Operator(lambda a, b: min(a, b), _common, orders=True),
    "maximum": Operator(lambda a, b: max(a, b), _common, orders=True),
    "seconds": Operator(lambda x: _divide(x, 1e9), lambda kind: float if kind in TIMES else None),
    "where": Operator(_where, lambda condition, a, b: _common(condition, bool) and _common(a, b), sees="all"),
    "filter": Operator(lambda x, keep: _where(keep, x, None), lambda x, keep: _common(keep, bool) and x, sees="all"),
    "is_missing": Operator(_lacks, lambda kind: bool, sees="all"),
    "fill_missing": Operator(lambda x, value: value if _lacks(x) else x, _common, sees="all"),
}
"""By their spelling in a formula. There are also "is_in" and "apply", whose nodes have a `detail`."""

_WHOLE_POWER = Operator(lambda a, b: a**b)


def _nearest(ticks: float) -> int | None:
    return round(ticks) if math.isfinite(ticks) else None


_SCALED = Operator(lambda a, b: _nearest(float(a) * float(b)), lambda *_: _D)
_DIVIDED = Operator(lambda a, b: _nearest(_divide(a, b)), lambda *_: _D)
_SCALINGS = {("*", _D, float): _SCALED, ("*", float, _D): _SCALED, ("/", _D, float): _DIVIDED, ("/", _D, int): _DIVIDED}


def _of_truths(function: Function) -> Operator:
    """`&`, `|` or `~` of what a user's Python gives, whose True and False have become floats."""

    def logic(*values: Any) -> Any:
        if not all(value in (0, 1) for value in values):
            raise InvalidTypeError(f"{values!r} is not all True or False: for bits, give the function returns=int")
        return function(*map(bool, values))

    return Operator(logic, _truth)


def nanoseconds(time: Any) -> int | None:
    """Of a datetime since the epoch, or of a duration. An integer is that already."""
    if time is None or type(time) is int:
        return time
    ticks, tick = to_ticks(from_objects([time]), None, "a time")
    return int(ticks[0]) * tick


def kind_of_constant(value: Any) -> type:
    return NoneType if value is None else kind_of(type(value))


def _is_in(values: Sequence[Any]) -> Operator:
    kinds = set(map(kind_of_constant, values))
    values = tuple([nanoseconds(value) if kind_of_constant(value) in TIMES else value for value in values])

    def among_few(x: Any) -> Any:
        found = False
        for value in values:
            found = found | (x == value)
        return found

    is_few = len(values) <= _FEW_VALUES and kinds <= {*NUMBERS}
    return Operator(among_few if is_few else frozenset(values).__contains__, lambda kind: _comparable(kind, *kinds))


def _by_rank(name: str, categories: Categories) -> Function:
    function = OPERATORS[name].function

    def ranked(*labels: Any) -> Any:
        if strangers := [label for label in labels if label not in categories.ranks]:
            raise InvalidTypeError(f"{strangers[0]!r} is not one of the ordered categories {categories.labels}")
        result = function(*[categories.ranks[label] for label in labels])
        return result if isinstance(result, bool) else categories.labels[result]

    return ranked


@dataclass(eq=False)
class Operation:
    """An operator for operands of known kinds. It refuses those that it does not take."""

    node: Apply
    kinds: Kinds
    """Of each input, constants too."""
    time_unit: int | None = None
    """The nanoseconds in a unit of times that are plain numbers."""

    def __post_init__(self) -> None:
        name, self._labels = self.node.operator, tuple([getattr(kind, "label_kind", kind) for kind in self.kinds])
        self.counts_ticks = name != "apply" and object not in self.kinds
        """Whether times come and go as nanoseconds, rather than as Python's own."""
        self._reads_ticks = self.counts_ticks and not {*self.kinds}.isdisjoint(TIMES)
        self._operator = self._chosen()
        self.reason = ""
        """Why it has no `code`, once that has been asked for."""
        found = self._operator.times.get(self._labels) or self._operator.gives(*self._labels)
        if NoneType in self.kinds and self._operator.sees != "all":
            found = found or NoneType
        if found is None:
            given = " and ".join("text" if x is str else x.__name__ for x in self._labels if x is not object)
            raise InvalidTypeError(f"{name!r} cannot take {given}{self._hint()}")
        self.kind: type = self._categories(found) or found
        """That of its results."""
        if name == "apply" and not self.node.detail[1] and (code := self.code):
            self.kind = code.nodes[code.outputs[1]].kind

    def _hint(self) -> str:
        name, kinds = self.node.operator, {*self._labels}
        if name == "seconds" and _number(*kinds):
            return ": give the set a time_unit"
        if name == "is_in":
            return f" with the values {list(self.node.detail)}"
        if name in ("&", "|") and float in kinds:
            return f": put each comparison in brackets, as in (x > 0) {name} (y > 0)"
        if str in kinds and not kinds.isdisjoint(TIMES):
            return ': in a formula, write datetime("2025-01-31") or duration("5min")'
        return ""

    def _chosen(self) -> Operator:
        name, detail, last = self.node.operator, self.node.detail, self.node.inputs[-1]
        if name == "apply":
            return Operator(detail[0], lambda *_: kind_of(detail[1] or object))
        if name == "is_in":
            return _is_in(detail)
        if name == "**" and _bits(*self.kinds) and isinstance(last, Constant) and 0 <= last.value < 63:
            return _WHOLE_POWER
        if scaling := _SCALINGS.get((name, *self.kinds)):  # type: ignore[arg-type]
            return scaling
        if name in ("&", "|", "~") and object in self.kinds:
            return _of_truths(OPERATORS[name].function)
        if name == "seconds" and _number(*self._labels) and self.time_unit:
            per_second = 1e9 / self.time_unit
            return Operator(lambda x: _divide(x, per_second), _real)
        categories = next((kind for kind in self.kinds if isinstance(kind, Categories)), None)
        if categories and OPERATORS[name].orders:
            return OPERATORS[name]._replace(function=_by_rank(name, categories))
        return OPERATORS[name]

    def _categories(self, found: type) -> Any:
        """What picks among ordered categories gives the same."""
        picked = [
            (node, kind)
            for node, kind, label in zip(self.node.inputs, self.kinds, self._labels, strict=True)
            if label is found
        ]
        order = next((kind for _, kind in picked if isinstance(kind, Categories)), None)
        is_kept = self.node.operator in ("where", "filter", "fill_missing", "minimum", "maximum") and order
        fits = (kind == order or (isinstance(x, Constant) and x.value in order.ranks) for x, kind in picked)  # type: ignore[union-attr]
        return order if is_kept and all(fits) else None

    def _skips(self, values: Sequence[Any]) -> bool:
        sees = self._operator.sees
        return sees != "all" and any(x is None or (sees == "present" and x != x) for x in values)

    def __call__(self, *values: Any) -> Any:
        """The result for one row. A missing float may also be given as None, and a time as Python's."""
        if self._reads_ticks:
            values = tuple([nanoseconds(x) if kind in TIMES else x for x, kind in zip(values, self.kinds, strict=True)])
        try:
            return self._conformed(None if self._skips(values) else self._operator.function(*values))
        except (TypeError, AttributeError) as error:
            if self.node.operator == "apply" or object not in self.kinds or isinstance(error, InvalidTypeError):
                raise
            raise InvalidTypeError(f"{self.node.operator!r} cannot take {values!r}") from error

    @property
    def needs_every_value(self) -> bool:
        return self._operator.sees != "all"

    def of_rows(self, columns: Mapping[Node, list[Any]]) -> list[Any]:
        """The same for many rows, given each input but the constants. If it `needs_every_value`, they have them."""
        pairs = zip(self.node.inputs, self.kinds, strict=True)
        operands = [repeat(self._value(x, kind)) if isinstance(x, Constant) else columns[x] for x, kind in pairs]
        if (self.node.operator != "apply" and object in self.kinds) or Constant(None) in self.node.inputs:
            return list(map(self, *operands))
        results = list(map(self._operator.function, *operands))
        is_conformed = self.kind in (bool, str, float) and {*map(type, results)} <= {self.kind}
        return results if is_conformed else list(map(self._conformed, results))

    def _value(self, constant: Constant, kind: type) -> Any:
        return nanoseconds(constant.value) if kind in TIMES and self.counts_ticks else constant.value

    def _conformed(self, result: Any) -> Any:
        kind, result = self.kind, result if type(result) in NUMBERS else plain(result)
        if result is None or (type(result) is float and result != result):
            return math.nan if kind is float else None
        if kind is object:  # so that what reads it does not depend on whether its neighbours are whole too
            return float(result) if type(result) in (int, bool) and abs(result) <= 2**53 else result
        if self.node.operator == "apply" and _common(kind, kind_of_constant(result)) is not kind:
            raise InvalidTypeError(f"the function returns={kind.__name__} but gave {result!r}")
        if kind in (float, bool):
            return kind(result)
        is_whole = kind is int or (kind in TIMES and self.counts_ticks)
        if is_whole and not -(2**63) <= (result := int(result)) < 2**63:
            advice = "multiply by 1.0 first" if kind is int else "it is over 292 years"
            raise IntegerOverflowError(f"a result of {self.node.operator!r} does not fit an int64: {advice}")
        return result

    @cached_property
    def code(self) -> Code | None:
        """(the value of each input but the constants, and whether it is present) -> (fault, value, is present).

        A float's presence is not read, as NaN says it. If a row faults, calling the operation gives its result.
        """
        name, detail, inputs = self.node.operator, self.node.detail, self.node.inputs
        key = name, self.kinds, self.time_unit, *[each if isinstance(each, Constant) else None for each in inputs]
        memo = _memo(*key) if detail is None else []
        try:
            memo[:] = memo or [self._traced()]
        except UncompilableError as reason:
            self.reason = str(reason)
            return None
        return memo[0]

    def _traced(self) -> Code:
        kinds = [int if kind in TIMES and self.counts_ticks else kind for kind in (*self.kinds, self.kind)]
        is_open = self.node.operator == "apply" and not self.node.detail[1]
        varying = [k for k, each in enumerate(self.node.inputs) if not isinstance(each, Constant)]
        others = [kind for k, kind in enumerate(kinds[: -1 if is_open else None]) if kind not in NUMBERS]
        if others := [kind for kind in others if kind is not NoneType or any(kinds[k] is kind for k in varying)]:
            raise UncompilableError(f"the values are of type {others[0].__name__}, not numbers")
        graph, function = Graph(), Admission().admit(self._operator.function, "the function")
        inputs = {k: (graph.input(k, kinds[k]), graph.input((k, "present"), bool)) for k in varying}

        def operand(path: Path, k: int) -> Any:
            if isinstance(node := self.node.inputs[k], Constant):
                return self._value(node, self.kinds[k])
            return Symbol(path, inputs[k][0]) if kinds[k] is float or Symbol(path, inputs[k][1]) else None

        def run(path: Path) -> Any:
            values = [operand(path, k) for k in range(len(self.kinds))]
            return None if self._skips(values) else function(*values)

        tree = explore(graph, run)
        results = [leaf.result for leaf in leaves(tree) if leaf.result is not None]
        if not results or not all(map(is_number, results)):
            raise UncompilableError("its result is not a number")
        found = reduce(wider, map(traced_kind, results))
        if wider(kind := found if is_open else kinds[-1], found) is not kind:
            raise UncompilableError(f"it gives a {found.__name__}")
        outputs = merge(tree, partial(_outputs, kind), graph)
        flat = [node for pair in inputs.values() for node in pair]
        return graph.extract(flat, [outputs[FAULT], outputs["value"], outputs["present"]])


def folded(node: Apply) -> Constant:
    """An operator of constants, as a constant."""
    values = [each.value for each in node.inputs if isinstance(each, Constant)]
    operation = Operation(node, tuple(map(kind_of_constant, values)))
    if (value := operation(*values)) is None or value != value:
        return Constant(None)
    if operation.kind in TIMES and operation.counts_ticks:
        zone = next((each.tzinfo for each in values if isinstance(each, datetime)), None)
        (value,) = Column(np.array([value], "M8[ns]" if operation.kind is datetime else "m8[ns]"), None, zone).to_list()
    return Constant(value)


@lru_cache(maxsize=1024)
def _memo(*key: object) -> list[Code]:
    return []


def _outputs(kind: type, path: Path, result: Any) -> Outputs:
    present = path.graph.constant(result is not None)
    if result is None and kind is not float:
        return {"present": present}
    value = Symbol(path, present).like(math.nan if result is None else result)
    return {"value": STAND_INS[kind](value).node, "present": present}

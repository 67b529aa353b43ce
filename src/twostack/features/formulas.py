"""Formulas. Python's parser makes a tree of the text, and we read that tree: nothing is ever evaluated."""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from twostack.aggregates import BUILTINS
from twostack.containers import ewm
from twostack.containers.call import Keywords
from twostack.containers.methods import Rolling
from twostack.containers.source import is_name
from twostack.errors import InvalidTypeError, InvalidValueError, TwostackError, unknown_name
from twostack.features.expressions import METHODS, OF_THE_SET, Expr, across, maximum, minimum, node_of, operate
from twostack.features.nodes import Apply, Name, Node, in_order
from twostack.features.operators import folded
from twostack.features.printing import MOST_CHARACTERS, Place, pointing
from twostack.window import Duration, Span, parse_duration

MOST_DEPTH = 200
_NO_METHODS = "a formula has no methods or attributes: write f(x, ...) for x.f(...)"

_SPELLINGS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Invert: "~",
    ast.USub: "negative",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
_EWMS = {f"ewm_{name}": method for name, method in vars(ewm.Ewm).items() if name[0] != "_"}
_PERCENTILE = r"p[0-9]+(\.[0-9]+)?"
_QUOTED = r"""(["'])(\\.|(?!\1).)*\1?"""


def _col(name: Any) -> Expr:
    if not is_name(name := tuple(name) if isinstance(name, list) else name):
        raise InvalidTypeError('col() takes a name in quotes, as in col("LEQ dB")')
    return Expr(Name(name))


def _duration(text: str) -> Any:
    if not isinstance(length := parse_duration(text, "duration"), Duration) or abs(length.nanoseconds) >= 2**63:
        raise InvalidValueError(f"{text!r} must be a fixed duration of under 292 years")
    return np.timedelta64(length.nanoseconds, "ns")


def _datetime(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise InvalidValueError(f'{text!r} is not a time: write it as "2024-01-31" or "2024-01-31T12:00Z"') from None


def _expr(value: Any) -> Expr:
    return value if isinstance(value, Expr) else Expr(node_of(value))


def _arithmetic(operator: str, *operands: Any) -> Any:
    """That of plain numbers gives one, so that `alpha=1 / 14` is a constant."""
    made = operate(operator, *operands)
    return folded(cast(Apply, made.node)).value if {*map(type, operands)} <= {int, float} else made


_METHODS = {name: method for name, method in METHODS.items() if name not in ("rolling", "expanding", "ewm")}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "col": _col,
    "duration": _duration,
    "datetime": _datetime,
    "Span": Span,
    "minimum": minimum,
    "maximum": maximum,
    "where": lambda condition, a, b: operate("where", condition, a, b),
}


def _checked(name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise InvalidTypeError(f"wrong arguments for {name}(): {error}") from None
    return function(*arguments, **keywords)


def _own_keywords(name: str, method: Any, others: Iterable[str], keywords: dict[str, Any]) -> dict[str, Any]:
    """Take those of a statistic out from among those of its window."""
    _, *parameters = inspect.signature(method).parameters.values()
    own, free = [each.name for each in parameters], [each.name for each in parameters if each.default is each.empty]
    if strangers := [key for key in keywords if key not in own and key not in others]:
        raise unknown_name(f"keyword of {name}(),", strangers[0], [x for x in [*own, *others] if x not in OF_THE_SET])
    if bare := [key for key, value in keywords.items() if isinstance(value, Expr) and key not in ("by", *free)]:
        raise InvalidTypeError(f"{bare[0]}= takes a constant, not {keywords[bare[0]]}: text goes in quotes")
    return {key: keywords.pop(key) for key in own if key in keywords}


def _columns(name: str, given: Sequence[Any]) -> list[Expr]:
    if not given or any(isinstance(column, str) for column in given):
        raise InvalidTypeError(f"{name}() needs a column first: write its name bare, or in col()")
    return list(map(_expr, given))


def _window(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """An aggregate of its columns and then the size."""
    *columns, size = [*arguments, keywords.pop("size")] if "size" in keywords else arguments or (0,)
    if not (columns or isinstance(size, Expr)):
        raise InvalidValueError(f"{name}() needs a column and then a size, as in {name}(x, 20)")
    other = f"; for the {name} of two values, use {name}imum()" if name in ("min", "max") and columns else ""
    if isinstance(size, Expr) or (other and isinstance(size, int | float) and (isinstance(size, float) or size < 1)):
        raise InvalidValueError(f'{name}() needs a size after its columns: 20, "1h", "all" or "across", say{other}')
    if len(columns) > (getattr(BUILTINS.get(name), "arity", 1) or len(columns)):
        raise InvalidTypeError(f"{name}() takes its columns, the size, and then only keywords, as in q=0.9 or k=3")
    method = getattr(Rolling, name, None) or (lambda windows: windows.agg(name))
    own, (first, *others) = _own_keywords(name, method, Keywords.__annotations__, keywords), _columns(name, columns)
    if (word := size if isinstance(size, str) else None) == "across":
        windows = _checked(name, across, first, **keywords)
    else:
        windows = first.expanding(**keywords) if word == "all" else first.rolling(size, **keywords)
    return _checked(name, method, windows, *others, **own)


def _ewm(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    own = _own_keywords(name, _EWMS[name], ewm.Keywords.__annotations__, keywords)
    first, *others = _columns(name, arguments)
    if len(others) != name.endswith(("cov", "corr")):
        raise InvalidTypeError(f"{name}() takes its columns and then only keywords, such as span=12")
    return _checked(name, _EWMS[name], first.ewm(**keywords), *others, **own)


def _method(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if not arguments:
        raise InvalidTypeError(f"{name}() needs a value, as in {name}(x)")
    return _checked(name, _METHODS[name], _expr(arguments[0]), *arguments[1:], **keywords)


def _function(name: str) -> Callable[..., Any]:
    if name in _FUNCTIONS:
        return partial(_checked, name, _FUNCTIONS[name])
    if name in _METHODS:
        return partial(_method, name)
    if name in BUILTINS or re.fullmatch(_PERCENTILE, name):
        return partial(_window, name)
    if name in _EWMS:
        return partial(_ewm, name)
    if "." in name:
        raise InvalidValueError(_NO_METHODS)
    raise unknown_name("function", name, [*BUILTINS, *_EWMS, *_METHODS, *_FUNCTIONS])


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.bytes = text, text.encode()
        self.places: dict[Node, Place] = {}
        self.blamed: ast.AST | None = None
        """The innermost part that was being read when an error was raised."""

    def place(self, tree: Any) -> Place:
        start, stop = (len(self.bytes[:offset].decode()) for offset in (tree.col_offset, tree.end_col_offset))
        return Place(self.text, start, stop)

    def read(self, tree: ast.AST) -> Any:
        """An `Expr`, or a plain value."""
        try:
            value = self._value(tree)
        except TwostackError:
            self.blamed = self.blamed or tree
            raise
        if isinstance(value, Expr):
            self.places |= dict.fromkeys(in_order([value.node], self.places), self.place(tree))
        return value

    def _name(self, tree: ast.AST) -> str:
        """As it was written, since Python's parser changes some letters, such as the micro sign."""
        root = tree
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            raise InvalidValueError(_NO_METHODS)
        text, start, stop = self.place(tree)
        return re.sub(r"[\s()]", "", text[start:stop])

    def _value(self, tree: ast.AST) -> Any:
        match tree:
            case ast.Constant(value) if isinstance(value, int | float | str | None):
                if isinstance(value, int) and value.bit_length() > 1000:
                    raise InvalidValueError("this number is too large")
                return value
            case ast.Name() | ast.Attribute():
                return Expr(Name(self._name(tree)))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return list(map(self.read, items))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float()) as number):
                return -self.read(number) if isinstance(sign, ast.USub) else self.read(number)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(operator, operand):
                return _arithmetic(_SPELLINGS[type(operator)], self.read(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _SPELLINGS:
                return _arithmetic(_SPELLINGS[type(operator)], self.read(left), self.read(right))
            case ast.BoolOp(operator, operands):
                return reduce(partial(operate, _SPELLINGS[type(operator)]), list(map(self.read, operands)))
            case ast.Compare(left, operators, others):
                values = list(map(self.read, [left, *others]))
                return reduce(partial(operate, "and"), map(_compared, operators, values, values[1:]))
            case ast.IfExp(condition, a, b):
                return operate("where", self.read(condition), self.read(a), self.read(b))
            case ast.Subscript(window, field):
                return _expr(self.read(window))[self.read(field)]
            case ast.Call(function, arguments, keywords) if all(each.arg for each in keywords):
                self.blamed = function
                call, self.blamed = _function(self._name(function)), None
                if len({each.arg for each in keywords}) < len(keywords):
                    raise InvalidValueError("a keyword is given twice")
                return call(*list(map(self.read, arguments)), **{str(x.arg): self.read(x.value) for x in keywords})
        hint = ": write ** for a power" if isinstance(getattr(tree, "op", None), ast.BitXor) else ""
        raise InvalidValueError(f"a formula cannot hold this{hint}")


def _compared(operator: ast.cmpop, a: Any, b: Any) -> Expr:
    if isinstance(operator, ast.In | ast.NotIn):
        return _expr(a).is_in(b) if isinstance(operator, ast.In) else ~_expr(a).is_in(b)
    if type(operator) not in _SPELLINGS or a is None or b is None:
        raise InvalidValueError("write == to compare values, and is_missing(x) to find the missing ones")
    return operate(_SPELLINGS[type(operator)], a, b)


def _as_name(found: re.Match[str]) -> str:
    """`p99.9` as a name that Python can parse. What it spells is read from the text."""
    return found[0] if found[1] else found[0].replace(".", "_")


def _parsed(text: str) -> ast.expr:
    too_deep = InvalidValueError(f"a formula can nest at most {MOST_DEPTH} deep: make a feature of some part of it")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(re.sub(rf"{_QUOTED}|\b{_PERCENTILE}", _as_name, text), mode="eval").body
    except SyntaxError as error:
        at = min(error.offset - 1 if error.offset else len(text), len(text))
        hint = ': a duration goes in quotes, as in "5min"' if "invalid decimal literal" in error.msg else ""
        problem = too_deep if "too many nested" in error.msg else InvalidValueError(f"not a formula: {error.msg}{hint}")
        raise pointing(problem, Place(text, max(at, 0), at + 1)) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    except ValueError as error:  # a null, or half of a character
        raise InvalidValueError(f"not a formula: {error}") from None
    level: list[ast.AST] = [tree]
    for _ in range(MOST_DEPTH):
        level = [child for each in level for child in ast.iter_child_nodes(each) if hasattr(child, "col_offset")]
    if level:
        raise too_deep
    return tree


def formula(text: str) -> Expr:
    """The expression that some text spells. It is parsed, and never evaluated.

    >>> formula("x - mean(x, '5min', by='host') if x > 0 else 0")
    where(x > 0, x - mean(x, "5min", by="host"), 0)
    """
    if not isinstance(text, str):
        raise InvalidTypeError(f"a formula is text, not a {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise InvalidValueError(f"a formula can have at most {MOST_CHARACTERS:,} characters, not {len(text):,}")
    text = re.sub(rf"{_QUOTED}|#[^\r\n]*", lambda found: found[0] if found[1] else "", text)
    text = re.sub(r"[\r\n\f]", " ", text).strip()
    tree, reader = _parsed(text), _Reader(text)
    try:
        value = reader.read(tree)
        return Expr(value.node if isinstance(value, Expr) else node_of(value), reader.places)
    except TwostackError as error:
        raise pointing(error, reader.place(reader.blamed or tree)) from None

"""Letting an aggregate's functions be traced.

A trace stands for a function only if the function has no effects, and only while all that it read from outside
stays the same. So its bytecode is vetted, and it runs as a copy whose globals and closure hold admitted things alone.
"""

import builtins
import dis
import inspect
from collections import namedtuple
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate, Intake
from twostack.compiler.tracing.functions import STAND_INS
from twostack.compiler.tracing.nodes import UncompilableError
from twostack.compiler.tracing.symbols import Symbol, kind_of
from twostack.counted import Counted

_EFFECTS = {
    "STORE_GLOBAL": "assigns a global",
    "DELETE_GLOBAL": "deletes a global",
    "STORE_ATTR": "assigns an attribute",
    "DELETE_ATTR": "deletes an attribute",
    "IMPORT_NAME": "imports a module",
    "PUSH_EXC_INFO": "uses try or with",
}
_UNBOUND = object()
_RECORDS_OWN = {*vars(namedtuple("_", ""))}


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


@cache
def _vetted_globals(outermost: CodeType) -> frozenset[str]:
    """The globals that the code reads, once it is seen to do nothing that a trace would miss."""
    names = set()
    for code in _with_nested(outermost):
        follows_singleton = False
        for step in dis.get_instructions(code):
            problem = _EFFECTS.get(step.opname)
            if step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in outermost.co_freevars:
                problem = "assigns a nonlocal"
            if step.opname == "IS_OP" and (step.is_jump_target or not follows_singleton):
                problem = "uses `is` on other than None"
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval.startswith("__"):
                problem = f"reads {step.argval}"
            if problem:
                raise UncompilableError(f"{outermost.co_qualname} {problem}")
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
            follows_singleton = _loads_singleton(step)
    return frozenset(names)


def _loads_singleton(step: dis.Instruction) -> bool:
    """None, or a builtin: from 3.14, Python itself asks whether `all` is the builtin, so as to inline the call."""
    is_constant = step.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
    return is_constant and step.argrepr in ("None", "list", "set", "tuple", repr(all), repr(any))


def _is_plain_record(cls: type) -> bool:
    """Whether it is a named tuple with no code of its own."""
    if cls.__bases__ != (tuple,) or not hasattr(cls, "_fields"):
        return False
    own = (getattr(member, "__func__", getattr(member, "fget", member)) for member in vars(cls).values())
    return all(
        f.__globals__["__name__"].startswith(("collections", "namedtuple", "typing", "twostack."))
        for f in own
        if inspect.isfunction(f)
    )


def _is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("twostack.")


def _added_names(thing: Any) -> list[str]:
    """The attributes that a user gave to a function, a named tuple or an exception."""
    owners = (
        each for each in getattr(thing, "__mro__", [thing]) if each.__module__ != "builtins" and not _is_ours(each)
    )
    names = {name for owner in owners for name in vars(owner) if not name.startswith("__")}
    return sorted(names.difference(_RECORDS_OWN, getattr(thing, "_fields", ())))


def _definition(owner: object, name: str) -> object:
    """What stays the very same for as long as an attribute does: its value, or the code that computes it."""
    shared = getattr(type(owner), name, None)
    if name in (own := vars(owner)) and not isinstance(shared, property):
        return own[name]
    return shared if isinstance(shared, FunctionType | property) else getattr(owner, name, _UNBOUND)


def _cell_contents(cell: CellType) -> object:
    return cell.cell_contents if cell != CellType() else _UNBOUND


class Admission:
    """Makes traceable copies of things, and remembers what they were made from."""

    def __init__(self) -> None:
        self._reads: list[tuple[Callable[[], object], object]] = []
        self._copies: dict[FunctionType, FunctionType] = {}
        self._stand_ins: dict[object, Any] = {}
        self._attributes: dict[tuple[int, str], tuple[object, Any]] = {}
        self.saw_users_class = False
        """Whether it read an aggregate whose `==` we did not write, so that an equal one may yet behave otherwise."""

    def is_current(self) -> bool:
        """Whether all that was read is still the very same."""
        return not self._reads or all(read() is seen for read, seen in self._reads)

    def _watch(self, read: Callable[[], Any], *, can_change: bool) -> Any:
        value = read()
        if can_change:
            self._reads.append((read, value))
        return value

    def admit(self, thing: Any, name: str) -> Any:
        if thing is None or type(thing) in (float, int, bool, str, Symbol, _View):
            return thing
        if isinstance(thing, BuiltinFunctionType | FunctionType | type) and thing in STAND_INS:
            return STAND_INS[thing]
        if type(thing) is tuple or _is_plain_record(type(thing)):
            return tuple.__new__(self.admit(type(thing), name), [self.admit(item, name) for item in thing])
        if isinstance(thing, type) and (_is_plain_record(thing) or issubclass(thing, Exception)):
            return self._class(thing)
        if isinstance(thing, ModuleType | Aggregate | Counted):
            return _View(partial(self._attribute, thing))
        if isinstance(thing, MethodType) and isinstance(thing.__self__, Intake):
            return partial(thing, type_of=kind_of)
        if isinstance(thing, MethodType):
            return partial(self.admit(thing.__func__, name), self.admit(thing.__self__, name))
        if isinstance(thing, FunctionType):  # copied when called, as it may call itself
            return self._standing_in(thing, lambda *arguments, **keywords: self._copy(thing)(*arguments, **keywords))
        if callable(thing) and hasattr(thing, "__name__"):
            raise UncompilableError(f"it uses {thing.__name__}, which is not among the functions that are compiled")
        hint = f": make it a Python number, as {name}.item() does" if isinstance(thing, np.number) else ""
        raise UncompilableError(f"it uses {name}, and a {type(thing).__name__} is not among what is compiled{hint}")

    def _class(self, cls: type) -> Any:
        """The class, or a subclass that holds its attributes and defaults as they now stand."""
        defaults = self._watch(partial(getattr, cls.__new__, "__defaults__", None), can_change=not _is_ours(cls))
        if cls in self._stand_ins or not (defaults or _added_names(cls)):
            return self._stand_ins.get(cls, cls)
        subclass = self._standing_in(cls, type(cls.__name__, (cls,), {"__slots__": ()}))
        if isinstance(new := cls.__new__, FunctionType):
            subclass.__new__ = FunctionType(
                new.__code__, new.__globals__, None, self.admit(defaults, "a default"), new.__closure__
            )
        return subclass

    def _standing_in(self, thing: object, stand_in: Any) -> Any:
        """The one stand-in for a class or a function, with the attributes that it was given."""
        if self._stand_ins.setdefault(thing, stand_in) is stand_in:
            for name in _added_names(thing):
                found = self._watch(partial(inspect.getattr_static, thing, name, _UNBOUND), can_change=True)
                setattr(stand_in, name, self.admit(found, name))
        return self._stand_ins[thing]

    def _attribute(self, owner: Any, name: str) -> Any:
        if (id(owner), name) not in self._attributes:
            is_ours = _is_ours(type(owner))
            is_frozen = is_ours and hasattr(owner, "__dataclass_fields__")
            self.saw_users_class |= not is_ours and isinstance(owner, Aggregate)
            found = self._watch(partial(_definition, owner, name), can_change=not is_frozen)
            if isinstance(found, property):  # ours only describe an aggregate, so they need no tracing
                assert found.fget
                value = found.fget(owner) if _is_ours(found.fget) else self._copy(found.fget)(self.admit(owner, name))  # type: ignore[arg-type]
            else:
                value = getattr(owner, name)
            self._attributes[id(owner), name] = owner, self.admit(value, name)
        return self._attributes[id(owner), name][1]

    def _copy(self, function: FunctionType) -> FunctionType:
        if function not in self._copies:
            watch = partial(self._watch, can_change=not _is_ours(function))

            def admitted(read: Callable[[], object], name: str) -> Any:
                return self.admit(watch(read), name)

            def look_up(name: str) -> object:
                return function.__globals__.get(name, getattr(builtins, name, _UNBOUND))

            code = watch(lambda: function.__code__)
            scope = {name: admitted(partial(look_up, name), name) for name in sorted(_vetted_globals(code))}
            cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
            closure = tuple(CellType(admitted(partial(_cell_contents, cell), name)) for name, cell in cells)
            copy = FunctionType(code, scope, None, admitted(lambda: function.__defaults__, "a default"), closure)
            keywords = watch(lambda: function.__kwdefaults__) or {}
            copy.__kwdefaults__ = {name: admitted(partial(keywords.get, name), name) for name in keywords}
            self._copies[function] = copy
        return self._copies[function]


class _View:
    """A module or an aggregate, whose attributes are admitted as they are read."""

    def __init__(self, attribute: Callable[[str], Any]) -> None:
        self.__attribute = attribute

    def __getattr__(self, name: str) -> Any:
        return self.__attribute(name)

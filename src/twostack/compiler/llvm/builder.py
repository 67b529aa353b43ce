"""Loops, branches, variables and arrays for an emitted function, so that it reads as the code that it emits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from twostack.compiler.llvm.machine import CHECKS_BOUNDS

Value = Any  # an LLVM value
Type = Any

FLAG, BYTE, I32, WORD, DOUBLE = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()


def _arithmetic(name: str) -> Callable[[Word, Word | int], Word]:
    return lambda a, b: Word(a.builder, getattr(a.builder, name)(a.value, _unwrapped(b)))


def _comparison(symbol: str) -> Callable[[Word, Word | int], Value]:
    return lambda a, b: a.builder.icmp_signed(symbol, a.value, _unwrapped(b))


def _unwrapped(word: Word | int) -> Value:
    return word.value if isinstance(word, Word) else WORD(word)


@dataclass(eq=False)
class Word:
    """An int64 in the emitted function. Its operators emit instructions, and its comparisons give LLVM's flags."""

    builder: Any
    value: Value

    __add__, __sub__, __mul__ = map(_arithmetic, ["add", "sub", "mul"])
    __floordiv__, __mod__ = map(_arithmetic, ["udiv", "urem"])  # of words that are not negative
    __and__, __or__, __rshift__ = map(_arithmetic, ["and_", "or_", "ashr"])
    __lt__, __le__, __gt__, __ge__, equals, differs = map(_comparison, ["<", "<=", ">", ">=", "==", "!="])

    def where(self, condition: Value, otherwise: Word | int) -> Word:
        return Word(self.builder, self.builder.select(condition, self.value, _unwrapped(otherwise)))

    def at_most(self, other: Word | int) -> Word:
        return self.where(self < other, other)

    def at_least(self, other: Word | int) -> Word:
        return self.where(self > other, other)


class Variable:
    """Some values that change together, such as the fields of a state. LLVM keeps them in registers."""

    def __init__(self, builder: Any, values: Sequence[Value]) -> None:
        self._builder = builder
        with builder.goto_entry_block():
            self._cells = [builder.alloca(value.type) for value in values]
        self.set(values)

    def get(self) -> list[Value]:
        return [self._builder.load(cell) for cell in self._cells]

    def set(self, values: Sequence[Value]) -> None:
        for cell, value in zip(self._cells, values, strict=True):
            self._builder.store(value, cell)

    @property
    def word(self) -> Word:
        return Word(self._builder, *self.get())

    @word.setter
    def word(self, word: Word) -> None:
        self.set([word.value])


class Function:
    """A C function from some int64s to one."""

    def __init__(self, module: ir.Module, name: str, arity: int) -> None:
        function = ir.Function(module, ir.FunctionType(WORD, [WORD] * arity), name)
        function.attributes.add("nounwind")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = [Word(builder, argument) for argument in function.args]
        builder.branch(body := function.append_basic_block())
        builder.position_at_end(body)

    def at_start(self) -> Any:
        """What is emitted within this runs once, before all else."""
        return self.builder.goto_entry_block()

    def word(self, value: Value) -> Word:
        return Word(self.builder, WORD(value) if isinstance(value, int) else value)

    def variable(self, *values: Value) -> Variable:
        return Variable(self.builder, [_unwrapped(x) if isinstance(x, Word | int) else x for x in values])

    def when(self, condition: Value, *, likely: bool | None = None) -> Any:
        return self.builder.if_then(condition, likely)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A `while` loop."""
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition(), body, after)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def count(self, start: Word | int, stop: Word | int, step: Word | int = 1) -> Iterator[Word]:
        """A `for` loop over a range that goes up."""
        counter = self.variable(start)
        with self.repeat(lambda: counter.word < stop):
            yield (index := counter.word)
            counter.word = index + step

    def call(self, name: str, returns: Type, arguments: Sequence[Value], *attributes: str) -> Value:
        module = self.builder.module
        if name not in module.globals:
            declared = ir.Function(module, ir.FunctionType(returns, [each.type for each in arguments]), name)
            for attribute in attributes:
                declared.attributes.add(attribute)
        return self.builder.call(module.globals[name], arguments)

    def finish(self, result: Word | int = 0) -> None:
        self.builder.ret(_unwrapped(result))


class Memory:
    """An array. With bounds checking on, an access outside its `length` stops the process."""

    def __init__(self, function: Function, address: Word, length: Word | None, item: Type) -> None:
        self._function, self._builder, self._length, self.item = function, function.builder, length, item
        self._first = self._builder.inttoptr(address.value, item.as_pointer())

    def pointer(self, index: Word | int, kind: Type = None) -> Value:
        """To an item, or to a value of another `kind` that begins there: a vector of items, say."""
        index = self._function.word(index) if isinstance(index, int) else index
        if CHECKS_BOUNDS and self._length:
            outside = self._builder.or_(index < 0, index + getattr(kind, "count", 1) > self._length)
            with self._function.when(outside, likely=False):
                self._function.call("llvm.trap", ir.VoidType(), [])
        return self._builder.bitcast(self._builder.gep(self._first, [index.value]), (kind or self.item).as_pointer())

    def load(self, index: Word | int, kind: Type = None) -> Value:
        return self._builder.load(self.pointer(index, kind), align=1)

    def store(self, index: Word | int, value: Value) -> None:
        self._builder.store(value, self.pointer(index, value.type), align=1)

    def __getitem__(self, index: Word | int) -> Word:
        return Word(self._builder, self.load(index))

    def prefetch(self, index: Word) -> None:
        """Outside the array it is harmless."""
        pointer = self._builder.bitcast(self._builder.gep(self._first, [index.value]), BYTE.as_pointer())
        self._function.call("llvm.prefetch.p0", ir.VoidType(), [pointer, I32(0), I32(3), I32(1)])

"""Truth values and bits."""

from twostack.aggregates.registry import Builtin, builtin


class Truth(Builtin[float, bool, bool]):
    returns = bool

    def unit(self, x: float, /) -> bool:
        return x != 0


@builtin("any")
class Any(Truth):
    """Whether some value is true, or not 0.

    >>> ts.rolling([0, 3, 0, 0], 2, masked=True).any().tolist()
    [None, True, True, False]
    """

    def empty(self) -> bool:
        return False

    def combine(self, a: bool, b: bool, /) -> bool:
        return a | b


@builtin("all")
class All(Truth):
    """Whether every value is true, or not 0.

    >>> ts.rolling([1, 3, 0, 2], 2, masked=True).all().tolist()
    [None, True, False, False]
    """

    def empty(self) -> bool:
        return True

    def combine(self, a: bool, b: bool, /) -> bool:
        return a & b


class Bits(Builtin[int, int, int]):
    takes = (int, bool)
    returns = int

    def empty(self) -> int:
        return 0

    def unit(self, x: int, /) -> int:
        return int(x)


@builtin("bit_and")
class BitAnd(Bits):
    """The bits that are set in every integer: x1 & x2 & ...

    >>> ts.rolling([0b110, 0b011, 0b101], 2, masked=True).bit_and().tolist()
    [None, 2, 1]
    """

    def empty(self) -> int:
        return -1

    def combine(self, a: int, b: int, /) -> int:
        return a & b


@builtin("bit_or")
class BitOr(Bits):
    """The bits that are set in some integer: x1 | x2 | ...

    >>> ts.rolling([0b100, 0b001, 0b010], 2, masked=True).bit_or().tolist()
    [None, 5, 3]
    """

    def combine(self, a: int, b: int, /) -> int:
        return a | b


@builtin("bit_xor")
class BitXor(Bits):
    """The bits that are set in an odd number of the integers: x1 ^ x2 ^ ...

    >>> ts.rolling([0b110, 0b011, 0b011], 2, masked=True).bit_xor().tolist()
    [None, 5, 0]
    """

    def combine(self, a: int, b: int, /) -> int:
        return a ^ b

    def inverse(self, whole: int, oldest: int, /) -> int:
        return whole ^ oldest

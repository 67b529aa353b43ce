"""Counting and finding the bits of a signed 64-bit word. Compiled, each is an instruction or two."""

_WORD = 2**64 - 1


def popcount(word: int) -> int:
    return (word & _WORD).bit_count()


def lowest_bit(word: int) -> int:
    """The place of the lowest set bit, of which there must be one."""
    return (word & -word).bit_length() - 1


def highest_bit(word: int) -> int:
    """The place of the highest set bit; -1 if there is none."""
    return (word & _WORD).bit_length() - 1


def nth_bit(word: int, n: int) -> int:
    """The place of the set bit that has `n` set bits below it."""
    place = 0
    for half in (32, 16, 8, 4, 2, 1):
        place += half * (popcount(word & ~(-1 << place + half)) <= n)
    return place


def unsigned(index: int) -> int:
    """An index that is known not to be negative, which spares compiled code the check for one."""
    return index

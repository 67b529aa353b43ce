"""Every registered built-in, through the laws, the queues and the batch paths, against its exact reference."""

import math
import pickle
import random

import numpy as np
import pytest
from references import OF_COLUMNS, OF_ROWS, OF_TIMES, PARAMETERS, reference

import twostack as ts
from twostack.aggregate import tagged
from twostack.aggregates import BUILTINS, resolve
from twostack.batch.fold import PythonFold
from twostack.testing import check_laws, window_rows

DRAWS = {
    "noise": lambda chance: chance.gauss(0, 300),
    "ties": lambda chance: chance.choice([0.0, 0.1, 0.1, 0.1, 0.1, 2.5]),
    "infinities": lambda chance: chance.choices([math.inf, -math.inf, chance.random()], [2, 1, 12])[0],
    "offset": lambda chance: 1e9 + chance.gauss(0, 1e-3),
    "tiny": lambda chance: chance.expovariate(1) * 1e-140,
    "huge": lambda chance: chance.expovariate(1) * 1e140,
    "integers": lambda chance: chance.randint(-2, 12),
    "huge integers": lambda chance: 2**59 + chance.randrange(9),
    "booleans": lambda chance: chance.random() < 0.7,
    "strings": lambda chance: chance.choice(["a", "b", "ab", ""]),
}
EXTREMES = [0.0, -0.0, 5e-324, 1e-160, -1.0, 1.0, 2.0**60, 1e160, 1.7976931348623157e308, -1e308, math.inf, -math.inf]
LENGTH, SIZE = 40, 6

pytestmark = pytest.mark.parametrize("name", BUILTINS)


def built(name):
    return resolve(name, **PARAMETERS.get(name, {}))


def width(aggregate):
    return aggregate.arity or 3


def table(aggregate, draw, length=LENGTH, gaps=0.15):
    """A list for each column that the aggregate reads, with None for a gap."""
    chance = random.Random(draw)
    return [
        [None if chance.random() < gaps else DRAWS[draw](chance) for _ in range(length)]
        for _ in range(width(aggregate))
    ]


def kind_of(draw):
    return type(DRAWS[draw](random.Random(0)))


def draws_for(aggregate):
    return [draw for draw in DRAWS if aggregate.takes is None or kind_of(draw) in aggregate.takes]


def rows_of(columns):
    return columns[0] if len(columns) == 1 else [None if None in row else row for row in zip(*columns, strict=True)]


def seconds(length):
    """Irregular times with ties."""
    return np.random.default_rng(0).choice([0, 1, 1, 2, 9], length, p=[0.2, 0.3, 0.3, 0.18, 0.02]).cumsum()


def stamped(aggregate, rows):
    """The rows with their nanoseconds, if the aggregate is timed."""
    times = (seconds(len(rows)) * 10**9).tolist()
    return [(row, time) if aggregate.timed and row is not None else row for row, time in zip(rows, times, strict=True)]


def axes(aggregate, length):
    """A window by rows, and one by a duration."""
    timed = {"on": seconds(length).astype("M8[s]")}
    return [(SIZE, timed if aggregate.timed else {}), ("7s", timed)]


def roll(aggregate, columns, size, **options):
    return ts.rolling(columns[0], size, min_periods=1, masked=True, **options).agg(aggregate, *columns[1:])


def fields(results):
    return results if isinstance(results, tuple) else [results]


def listed(results):
    """A result for each row. That of several fields is a tuple, or None if they are all missing."""
    if not isinstance(results, tuple):
        return results.tolist()
    return [None if set(row) == {None} else row for row in zip(*map(listed, results), strict=True)]


def bits(results):
    return list(map(repr, listed(results)))  # tells apart any two floats, and the two zeros, but no two NaNs


def test_has_a_reference_an_export_and_an_example(name):
    cls = BUILTINS[name]
    assert name in OF_COLUMNS | OF_ROWS | OF_TIMES
    assert getattr(ts, cls.__name__) is cls
    assert cls.__name__.lower() == name.replace("_", "")
    assert ">>>" in cls.__doc__
    assert pickle.loads(pickle.dumps(built(name))) == built(name)


def test_obeys_the_laws(name):
    aggregate = built(name)
    for draw in draws_for(aggregate)[::2]:
        assert check_laws(aggregate, stamped(aggregate, rows_of(table(aggregate, draw, 12, gaps=0)))) is None


def test_empty_changes_no_bit_of_a_result(name):
    aggregate = built(name)
    for draw in draws_for(aggregate):
        state = empty = aggregate.empty()
        for number, row in enumerate(rows_of(table(aggregate, draw, 12, gaps=0))):
            state = aggregate.combine(state, aggregate.unit(tagged(aggregate, row, number * 10**9, number)))
            ways = state, aggregate.combine(state, empty), aggregate.combine(empty, state)
            assert len(set(map(repr, map(aggregate.finalize, ways)))) == 1, draw


@pytest.mark.parametrize("kind", [ts.TwoStacks, ts.Daba])
def test_is_right_in_a_queue(name, kind):
    aggregate = built(name)
    for draw in draws_for(aggregate):
        queue, window = kind(aggregate), {}
        for number, row in enumerate(stamped(aggregate, rows_of(table(aggregate, draw, 20, gaps=0)))):
            queue.push(row)
            window[number] = row
            if len(queue) > SIZE:
                queue.pop()
                del window[number - SIZE]
            assert reference(name, window, **PARAMETERS.get(name, {})) == queue.eval(), (draw, window)


def test_is_right_in_batch(name):
    aggregate = built(name)
    for draw in draws_for(aggregate):
        columns = table(aggregate, draw)
        rows = stamped(aggregate, rows_of(columns))
        for size, options in axes(aggregate, LENGTH):
            found = listed(roll(aggregate, columns, size, jit=False, **options))
            for result, members in zip(found, window_rows(LENGTH, size, **options), strict=True):
                window = {row: rows[row] for row in members}
                assert reference(name, window, **PARAMETERS.get(name, {})) == result, (draw, size, window)


def test_depends_on_nothing_outside_the_window(name):
    aggregate = built(name)
    draw = draws_for(aggregate)[0]
    columns, spoiled_row = table(aggregate, draw), 15
    for intruder in {"noise": [math.nan, math.inf, 1e300], "integers": [None, 2**62], "strings": [None, "z"]}[draw]:
        spoiled = [[*column[:spoiled_row], intruder, *column[spoiled_row + 1 :]] for column in columns]
        for size, options in axes(aggregate, LENGTH):
            clear = [
                row for row, members in enumerate(window_rows(LENGTH, size, **options)) if spoiled_row not in members
            ]
            before, after = (bits(roll(aggregate, each, size, jit=False, **options)) for each in (columns, spoiled))
            assert [before[row] for row in clear] == [after[row] for row in clear]


@pytest.mark.usefixtures("compiled")
def test_gives_the_same_bits_on_every_path_and_never_falls_back(name, monkeypatch):
    aggregate, chance = built(name), random.Random(0)
    draws = draws_for(aggregate)
    alike = [draw for draw in draws if kind_of(draw) is kind_of(draws[0])]  # each kind would be one more kernel
    tables = [table(aggregate, draw) for draw in alike]
    if "noise" in draws:
        tables.append([chance.choices([*EXTREMES, *[None] * 12], k=600) for _ in range(width(aggregate))])
    columns = [[value for part in parts for value in part] for parts in zip(*tables, strict=True)]
    has_fixed_state = name not in ("concat", "collect") and not aggregate.slides
    windows = axes(aggregate, len(columns[0]))
    in_python = [bits(roll(aggregate, columns, size, jit=False, **options)) for size, options in windows]
    if has_fixed_state:
        monkeypatch.setattr(PythonFold, "__call__", lambda *_: pytest.fail("the work was done in Python"))
    assert [bits(roll(aggregate, columns, size, **options)) for size, options in windows] == in_python

    if has_fixed_state and "noise" in draws:
        long = [np.resize(np.array(column, float), 300_000) for column in columns]
        options = axes(aggregate, 300_000)[0][1]
        one, several = (
            np.ma.stack(fields(roll(aggregate, long, SIZE, threads=threads, **options))) for threads in (1, 3)
        )
        np.testing.assert_array_equal(one.filled(0), several.filled(0))

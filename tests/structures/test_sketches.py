import math
import os
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import twostack as ts
from twostack.data.column import Column, from_objects
from twostack.structures import Slider, digest
from twostack.structures.hashing import mix, word_of, words_of
from twostack.testing.oracle import recompute


def test_the_mixer_is_splitmix64():
    assert mix(0) == 0xE220A8397B1DCDAF


def test_the_hash_is_the_same_in_another_process():
    values = "('é', b'x', 2.5, -7, 10**30, ('a', None))"
    script = f"import twostack as ts; print([ts.ApproxNUnique().key(value) for value in {values}])"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"})
    assert (
        eval(printed)
        == [ts.ApproxNUnique().key(value) for value in eval(values)]
        == [263809, 775105, 111041, 442821, 743234, 203458]
    )


@pytest.mark.parametrize(
    "alike",
    [
        [1, 1.0, True, np.float32(1), np.uint8(1), np.True_, Decimal(1)],
        [0, 0.0, -0.0],
        [2.5, Fraction(5, 2), Decimal("2.5")],
        [2**63, 2.0**63],
        [-math.inf, Decimal("-inf")],
        [int(1e308), 1e308],
        [Fraction(1, 10), Decimal("0.1")],
        [date(2020, 1, 2), datetime(2020, 1, 2), np.datetime64("2020-01-02"), pd.Timestamp("2020-01-02")],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))],
        [date(2020, 3, 1), np.datetime64("2020-03")],
        [timedelta(seconds=-3), np.timedelta64(-3000, "ms"), pd.Timedelta("-3s")],
    ],
    ids=str,
)
def test_equal_values_hash_alike_alone_and_in_columns(alike):
    words = {word_of(value) for value in alike} | {int(words_of(from_objects([value]))[0]) for value in alike}
    assert len(words) == 1


def test_near_values_hash_apart():
    values = [2**53, 2**53 + 1, 2**64, 2**64 + 1, 0, 0.1, Decimal("0.1"), 10**400, math.inf, -math.inf, "1", b"1", 1]
    assert len(set(map(word_of, values))) == len(values)


def estimate_of(values, precision):
    sketch = ts.ApproxNUnique(precision)
    return sketch.of(np.unique(sketch.keys(Column(values))).tolist(), None)


@pytest.mark.parametrize("count", [1, 10, 100, 1000, 2500, 5000, 30_000])
def test_approx_nunique_has_no_bias_and_its_stated_error(count):
    runs, standard = 100, 1.04 / math.sqrt(2**10)
    errors = np.array([estimate_of(np.arange(count) + run * 10**6, 10) / count - 1 for run in range(runs)])
    assert abs(errors.mean()) < 3.5 * standard / math.sqrt(runs)
    assert errors.std() < 1.2 * standard


def test_a_digest_keeps_exactly_the_rows_that_can_matter():
    small = digest(ts.ApproxNUnique(5))
    cells = small.of_column(Column(np.random.default_rng(0).integers(0, 9000, 20_000)))
    best, expected = {}, []
    for register, rank in [divmod(cell, 64) for cell in cells.tolist()][::-1]:
        expected.append(rank > best.get(register, 0))
        best[register] = max(rank, best.get(register, 0))
    assert small.needed(cells).tolist() == expected[::-1]


def test_a_million_values_thin_to_a_small_structure_with_the_same_estimate():
    values, small = np.arange(10**6) * 0.5, digest(ts.ApproxNUnique().map(str))
    cells, slider = small.of_column(Column(values)), Slider(small.aggregate)
    kept = cells[small.needed(cells)].tolist()
    tracemalloc.start()
    held = slider.build(map(slider.key, kept))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert slider.eval(held, None) == str(estimate_of(values, 14))
    assert len(kept) < 80_000
    assert size < 2e6


@pytest.mark.parametrize("accuracy", [0.9, 0.25, 0.01, 2**-10, 1e-6])
def test_a_bucket_is_within_the_accuracy_and_keeps_order(accuracy):
    sketch, draw = ts.ApproxQuantile(0.5, accuracy), np.random.default_rng(1)
    wide = np.ldexp(draw.uniform(-1, 1, 3000), draw.integers(-1074, 1024, 3000))
    edges = [0.0, 5e-324, sys.float_info.max, 2.0**960, math.nextafter(2.0**960, 0)]
    values = sorted([*wide.tolist(), *edges, *range(-600, 600)])
    buckets = [sketch.key(value) for value in values]
    assert buckets == sorted(buckets)
    for value, bucket in zip(map(Fraction, values), map(Fraction, buckets), strict=True):
        assert abs(bucket - value) <= Fraction(accuracy) * abs(value)


def test_buckets_are_few():
    assert len({ts.ApproxQuantile(0.5).key(x) for x in np.geomspace(1, 1024, 20_000).tolist()}) == 641


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: ts.ApproxNUnique(3), ts.InvalidValueError),
        (lambda: ts.ApproxNUnique(0.01), ts.InvalidTypeError),
        (lambda: ts.ApproxQuantile(99), ts.InvalidValueError),
        (lambda: ts.ApproxQuantile(0.5, 0), ts.InvalidValueError),
        (lambda: ts.Quantile(math.nan), ts.InvalidValueError),
        (lambda: ts.Quantile([0.1, 0.9]), ts.InvalidTypeError),
        (lambda: ts.Quantile(0.5, "liner"), ts.UnknownNameError),
    ],
)
def test_bad_parameters_are_refused(make, error):
    with pytest.raises(error):
        make()


def test_few_registers_have_no_bias_either():
    assert np.mean([estimate_of(np.arange(1000) + run * 10**6, 4) for run in range(1000)]) == pytest.approx(1000, 0.03)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_strings_give_one_estimate_in_any_container(container):
    names = [None if k % 7 == 0 else f"user {k * k % 101}" for k in range(200)]
    results = ts.rolling(container(names), 90, min_periods=0).approx_nunique(precision=4)
    assert np.asarray(results).tolist() == recompute(ts.ApproxNUnique(4), names, 90, min_periods=0)

"""The fifth promise: serving equals training, over random graphs."""

import numpy as np
import pytest
from features.graphs import as_set, bits, random_features, random_rows

from twostack.features.serving import extending, store


@pytest.fixture(autouse=True)
def _sweep_often(monkeypatch):
    monkeypatch.setattr(store, "SPARE_ROWS", 4)
    monkeypatch.setattr(extending, "BLOCK_ROWS", 8)


def part(table, rows):
    return {name: column[rows] for name, column in table.items()}


def row_of(table, place):
    return {name: column[place] for name, column in table.items()}


def assert_same(found, expected, where):
    for name, column in expected.items():
        assert bits(found[name]) == bits(column), (name, where)


def as_table(results):
    return {name: [value] for name, value in results.items()}


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_calls_gives_the_bits_of_batch(seed):
    table, features, random = random_rows(seed), as_set(random_features(seed)), np.random.default_rng(seed)
    expected, done, lateness = features.batch(table), random.integers(30), [..., 0][seed % 2]
    served = features.live(part(table, slice(done)) if done else None, lateness=lateness)
    while done < len(table["time"]):
        rows = slice(done, done + random.choice([1, 1, 1, 0, 3, 20]))
        if random.random() < 0.15:
            data, served = served.snapshot(), features.live(lateness=lateness)
            served.restore(data)
        if done and random.random() < 0.15:
            asked = features.batch(part(table, slice(done)), at=part(table, [done]))
            assert_same(as_table(served.peek(row_of(table, done))), asked, ("peek", done))
        is_one = rows.stop == done + 1
        found = as_table(served.update(row_of(table, done))) if is_one else served.extend(part(table, rows))
        assert_same(found, part(expected, rows), rows)
        done = rows.stop


@pytest.mark.parametrize("seed", range(8, 12))
def test_a_late_row_gets_what_batch_gives_over_the_rows_so_far(seed):
    table, features, random = random_rows(seed), as_set(random_features(seed)), np.random.default_rng(seed)
    table = part(table, np.argsort(np.arange(60) + 6 * random.random(60) ** 3))
    lateness = (np.maximum.accumulate(table["time"]) - table["time"]).max()
    served, twin = features.live(lateness=lateness), features.live(lateness=lateness)
    whole = twin.extend(table)
    for place in range(len(table["time"])):
        found = as_table(served.update(row_of(table, place)))
        assert_same(found, part(whole, [place]), place)
        if place % 3 == 0:
            assert_same(found, part(features.batch(part(table, slice(place + 1))), [place]), place)
        if place % 20 == 19:
            served.restore(served.snapshot())


@pytest.mark.parametrize("seed", range(12, 15))
def test_across_takes_whole_times(seed):
    table, features = random_rows(seed), as_set(random_features(seed, across=True))
    expected, served = features.batch(table), features.live()
    cuts = [0, *table["time"].searchsorted(table["time"][[10, 11, 30, 60]]), len(table["time"])]
    for rows in map(slice, cuts, cuts[1:]):
        assert_same(served.extend(part(table, rows)), part(expected, rows), rows)
        served.restore(served.snapshot())

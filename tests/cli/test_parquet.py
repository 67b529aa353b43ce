"""Parquet's types mean what they mean to the library, and a column that is not used never fails a run."""

import io
import json
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LONG = [Decimal(1234567890123456781 + step) for step in (0, 1, 0)]
UUIDS = [UUID(int=number) for number in (1, 2**120, 1)]


def ordered(indices, levels=("low", "medium", "high", "=top")):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), list(levels), ordered=True)


def parquet(*pairs, **columns):
    names, arrays = zip(*pairs, *columns.items(), ("x", [1, 10, 100]), strict=True)
    pq.write_table(pa.table(list(arrays), names=list(names)), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


@pytest.fixture(params=["whole", "streamed"], autouse=True)
def route(request, chunk_bytes, monkeypatch):
    if request.param == "streamed":
        chunk_bytes(64)
        monkeypatch.setattr("twostack.cli.reading.parquet.BLOCK_ROWS", 2)


@pytest.mark.parametrize("more", ["", "--by same"])
@pytest.mark.parametrize(
    ("keys", "written"),
    [
        (pa.array(LONG, pa.decimal128(38, 0)), LONG),
        (pa.array(LONG, pa.decimal256(60, 0)), LONG),
        (pa.array([each.bytes for each in UUIDS], pa.uuid()), UUIDS),
        (pa.array([b"a", b"a\0", b"a"]), ["a", "0x6100", "a"]),
        (pa.array([b"\xff", None, b"\xff"], pa.binary(1)), ["0xff", "", "0xff"]),
        (pa.array([time(9, 0, 0, us) for us in (0, 1, 0)]), ["09:00:00", "09:00:00.000001", "09:00:00"]),
        (pa.array(["007", "7", "007"]).dictionary_encode(), ["007", "7", "007"]),
        (pa.array(["1", "2", "1"], pa.json_()), [1, 2, 1]),
        (ordered([2, 0, 2]), ["high", "low", "high"]),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_keys_stay_apart(command, keys, written, more):
    outcome = command(parquet(k=keys, same=[0] * 3), "--window 3 --min-periods 1 --by k --agg sum:x", more)
    assert outcome.column() == ["1", "10", "101"]
    assert outcome.column(0) == list(map(str, written))


def test_decimals_are_floats_only_to_arithmetic(command):
    outcome = command(parquet(d=LONG), "--window 2 --agg mean:d --agg max:d --agg nunique:d")
    assert float(outcome.rows[-1][0]) == float(LONG[0])
    assert outcome.rows[-1][1:] == [str(LONG[1]), "2"]


def test_decimals_are_written_as_numbers(command, tmp_path):
    data, job = parquet(d=LONG), "--window 2 --agg max:d --agg collect:d"
    assert command(data, job).column() == ["", f"[{LONG[0]},{LONG[1]}]", f"[{LONG[1]},{LONG[2]}]"]
    command(data, job, "--output o.jsonl")
    records = list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()))
    assert records[:2] == [{"d_max": None, "d_collect": None}, {"d_max": LONG[1], "d_collect": LONG[:2]}]


def test_decimals_keep_their_sign_and_scale(command):
    data = parquet(d=[Decimal("-0.05"), Decimal("12.50"), Decimal("12.50")])
    outcome = command(data, "--window 2 --agg min:d --agg collect:d --agg most_common(k=1):d")
    assert outcome.rows[2][:2] == ["-0.05", "[-0.05,12.50]"] and "12.50" in outcome.rows[3][2]


def test_missing_marks_in_decimals_and_categories(command):
    data = parquet(d=[Decimal("1.5"), Decimal("-9.0"), Decimal("2.0")], level=ordered([0, 3, 1]))
    marks = "--missing -9 --missing 1.51 --missing =top"
    outcome = command(data, "--window 3 --min-periods 1 --agg sum:d --agg count:level", marks)
    assert outcome.rows[-1] == ["3.5", "2"]


def test_ordered_categories(command):
    data = parquet(level=ordered([2, 1, 3]))
    outcome = command(data, "--window 2 --agg max:level --agg min:level --agg mode:level --agg max_by:x,level")
    assert outcome.rows[2:] == [["high", "medium", "medium", "1"], ["'=top", "medium", "medium", "100"]]
    assert command(data, "--window 2 --agg max:level --text level").column() == ["", "medium", "medium"]


def test_a_state_keeps_the_order_of_categories_and_exact_keys(command):
    job = "--window 2 --by k --agg max:level --agg min:k --state saved"
    command(parquet(k=LONG, level=ordered([0, 2, 2])), job)
    outcome = command(parquet(k=LONG, level=ordered([1, 0, 0])), job)
    assert outcome.column(1) == ["high", "high", "medium"] and outcome.column() == list(map(str, LONG))


def test_categories_whose_order_changes_are_refused(command):
    levels = pa.chunked_array([ordered([0, 1], "ab"), ordered([0], "ba")])
    assert command(parquet(level=levels), "--window 2 --agg max:level").says("row 3", "other ordered categories")


@pytest.mark.parametrize("day", [date(2024, 1, 1), datetime(2024, 1, 1)])
def test_a_time_of_day_keeps_its_fraction(command, day):
    clocks = [time(9, 0, 0, 100_000), time(9, 0, 0, 900_000), time(9, 0, 1, 200_000)]
    assert command(parquet(date=[day] * 3, time=clocks), "--window 500ms --agg sum:x").column() == ["1", "10", "110"]


@pytest.mark.parametrize(
    ("zone", "first"),
    [
        ("+05:30", "05:30:00+05:30"),
        ("+01:00", "01:00:00+01:00"),
        ("+05:45", "00:00:00+00:00"),
        ("-03:30", "00:00:00+00:00"),
        ("Z", "00:00:00+00:00"),
    ],
)
def test_a_zone_that_is_an_offset(command, zone, first):
    """Nepal had another offset in 1970."""
    outcome = command(parquet(t=pa.array([0, 1000, 2000], pa.timestamp("ms", zone))), "--window 2s --agg sum:x")
    assert outcome.column() == ["1", "11", "110"] and outcome.column(0)[0] == f"1970-01-01 {first}"


def test_days_are_those_of_an_offset(command):
    data = parquet(t=pa.array([hour * 3_600_000 for hour in (1, 18, 19)], pa.timestamp("ms", "+05:30")))
    assert command(data, "--window 1d --step 1d --agg sum:x").rows[1:] == [
        ["1970-01-02 00:00:00+05:30", "11"],
        ["1970-01-03 00:00:00+05:30", "100"],
    ]


def test_repeated_names(command):
    data = parquet(("a", [5, 6, 7]), ("a", [date(2024, 1, day) for day in (1, 2, 4)]))
    assert command(data, "--window 2d --agg sum:x").column() == ["1", "11", "100"]
    assert command(data, "--window 2 --agg sum:a").says("ambiguous between columns 1")


def test_nested_columns_fail_only_if_they_are_used(command):
    records = pa.array([{"t": 0}] * 3, pa.struct([("t", pa.timestamp("ms", "+05:30"))]))
    data = parquet(("r.t", [1, 2, 3]), r=records, tags=[[1], [], None])
    assert command(data, "--window 2 --agg sum:r.t").column() == ["", "3", "5"]
    assert command(data, "--window 2 --by tags --agg sum:x").says("'tags' holds lists or records")


def test_integers_of_128_bits(command):
    pl.DataFrame({"id": pl.Series([2**100] * 2, dtype=pl.Int128), "x": [1, 2]}).write_parquet(file := io.BytesIO())
    assert command(file.getvalue(), "--window 2 --agg sum:x").column() == ["", "3"]


def test_no_rows(command):
    pl.DataFrame(schema={"t": pl.Datetime, "x": pl.Int64}).write_parquet(file := io.BytesIO())
    assert command(file.getvalue(), "--window 1h --on t --agg sum:x").out == "t,x_sum\n"

import gzip
import json
import os
import sys
from datetime import UTC, datetime

import matplotlib
import numpy as np
import polars as pl
import pytest
import tqdm

from twostack.cli import plot

TABLE = "t,k,x\n2025-01-01T00:00:00Z,007,1\n2025-01-01T00:00:01Z,=1+1,2.5\n2025-01-01T00:00:02Z,007,inf\n"
JOB = "--window 2 --by k --agg max:x"


@pytest.mark.parametrize("stdin", [False, True])
def test_formats(command, chunk_bytes, tmp_path, stdin):
    chunk_bytes(34)
    for name in ("o.csv", "o.tsv.gz", "o.jsonl", "o.PARQUET"):
        assert command(TABLE, JOB, "--output", name, stdin=stdin).rows == []
    printed = command(TABLE, JOB).out
    assert (tmp_path / "o.csv").read_text() == printed
    assert gzip.decompress((tmp_path / "o.tsv.gz").read_bytes()).decode() == printed.replace(",", "\t")
    times = [datetime(2025, 1, 1, 0, 0, second, tzinfo=UTC) for second in range(3)]
    expected = list(zip(times, ["007", "=1+1", "007"], [None, None, float("inf")], strict=True))
    assert pl.read_parquet(tmp_path / "o.PARQUET").rows() == expected
    records = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert [(datetime.fromisoformat(each["t"]), each["k"], each["x_max"]) for each in records] == expected


def test_parquet_is_made_of_parts_whose_types_widen(command, chunk_bytes, monkeypatch, tmp_path):
    chunk_bytes(4)
    monkeypatch.setattr("twostack.cli.output._FEWEST_IN_A_PART", 2)
    command("x\n1\n2\n3\n4\n5\n6\n7\n8.5\n9\n", "--window 1 --agg max:x --output o.parquet", stdin=True)
    assert pl.read_parquet(tmp_path / "o.parquet")["x_max"].to_list() == [1, 2, 3, 4, 5, 6, 7, 8.5, 9]


def test_json_lines_keep_any_text_and_no_rows(command, tmp_path):
    table, job = 'k,x\n"a""\n\\}",-inf\n', "--window 1 --by k --agg max:x --output o.jsonl"
    command(table, job)
    assert json.loads((tmp_path / "o.jsonl").read_text()) == {"k": 'a"\n\\}', "x_max": float("-inf")}
    command(table, job, "--above 0")
    assert (tmp_path / "o.jsonl").read_text() == ""


def test_output_is_whole_or_not_at_all(command, chunk_bytes, tmp_path):
    chunk_bytes(34)
    (tmp_path / "o.csv").write_text("earlier")
    (tmp_path / "o.csv").chmod(0o600)
    mode = (tmp_path / "o.csv").stat().st_mode
    assert command(TABLE + "oops,a,1\n", JOB, "--output o.csv --plot o.png").says("line 5")
    assert (tmp_path / "o.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["in.csv", "o.csv"]
    command(TABLE, JOB, "--output o.csv")
    assert (tmp_path / "o.csv").stat().st_mode == mode


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
@pytest.mark.parametrize("full", ["o.csv", "o.parquet"])
def test_a_failed_output_leaves_the_earlier_plot(command, tmp_path, full):
    (tmp_path / full).symlink_to("/dev/full")
    (tmp_path / "o.svg").write_text("earlier")
    assert command(TABLE, JOB, "--output", full, "--plot o.svg").says(f"cannot write '{full}'")
    assert (tmp_path / "o.svg").read_text() == "earlier"


def test_a_spreadsheet_finds_no_formula(command):
    keys = ["=1+1", "+A1", "-2+3", "@SUM(1)", "007", "-5", "-", "a=b"]
    table = "=k,@x\n" + "".join(f"{key},-1\n" for key in keys)
    rows = command(table, "--window 1 --by =k --agg sum:@x").rows
    assert rows == [["'=k", "'@x_sum"], *([key, "-1"] for key in ["'" + key for key in keys[:4]] + keys[4:])]
    assert command(table, "--window 1 --by =k --agg sum:@x --verbatim").column(0) == keys


def test_a_terminal_gets_no_control_characters(command, monkeypatch):
    table, job = "k,x\na\x1b[2J,1\n", "--window 1 --by k --agg sum:x"
    assert command(table, job).column(0) == ["a\x1b[2J"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command(table, job).column(0) == ["a\\x1b[2J"]


def test_a_list_is_json_in_a_cell(command):
    assert command("x\n1\n2\n", "--window 2 --agg collect:x").column() == ["", "[1, 2]"]
    assert command("x\n1\n2\n", "--window 2 --agg collect:x --closed left --min-periods 0").column() == ["[]", "[1]"]


def test_names_in_a_plot_stay_text(command, tmp_path):
    table = "k,_$a^$\n" + "".join(f"$\\bad{key}$,1\n" for key in range(10))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert command(table, "--window 1 --by k --agg max:_$a^$ --plot o.svg").status == 0
    picture = (tmp_path / "o.svg").read_text()
    assert all(text in picture for text in (">_$a^$_max<", ">$\\bad7$<", "the first 8 keys")) and "bad8" not in picture


@pytest.mark.parametrize("table", ["t,x\n", "t,x\n2025-01-01,NA\n", "t,x\n2025-01-01,a\n", TABLE])
def test_a_plot_of_little_or_nothing(command, tmp_path, table):
    assert command(table, "--window 1d --agg max:x --agg count:x --plot o.png").status == 0
    assert (tmp_path / "o.png").read_bytes().startswith(b"\x89PNG")


def test_a_terminal_sees_progress(command, chunk_bytes, monkeypatch):
    chunk_bytes(34)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(tqdm, "tqdm", lambda **given: tqdm.std.tqdm(**given | {"delay": 0, "mininterval": 0}))
    assert "%|" in command(TABLE, JOB).err


def test_thinning_keeps_spikes_and_gaps():
    y = np.random.default_rng(0).random(100_000)
    y[[17, 70_001]] = 9, -9
    y[40_000:41_000] = np.nan
    thin = plot._thinned(pl.DataFrame({"key": 0, "x": np.arange(len(y)), "y": y}).fill_nan(None))
    assert thin.height < 5_000 and thin["y"].has_nulls()
    assert thin.filter(pl.col("y").abs() > 1)["x"].to_list() == [17, 70_001]

"""The results: whole files, streamed files and pipes agree with each other and with recomputation."""

import math
import random
from datetime import datetime, timedelta

import pytest
from cli.samples import TICKS, brief, log

from twostack.aggregates import BUILTINS
from twostack.cli import pipeline


def request(name):
    parameters = {"ewma": "(alpha=0.5)", "quantile": "(q=0.9)", "approx_quantile": "(q=0.9)"}.get(name, "")
    parameters += {"top_k": "(k=2)", "most_common": "(k=2)", "rank": "(pct=True)"}.get(name, "")
    columns = (
        "user" if name == "concat" else "n" if name.startswith("bit") else "x,n" if BUILTINS[name].arity != 1 else "x"
    )
    return f"--agg {name}{parameters}:{columns}"


@pytest.mark.parametrize("window", ["--window 4 --min-periods 2", "--window 20s", "--window 20s --closed left"])
@pytest.mark.parametrize("by", ["", "--by key", "--by key,user"])
def test_every_aggregate_gives_the_same_text_by_every_route(command, chunk_bytes, monkeypatch, window, by):
    names = [name for name in BUILTINS if "20s" in window or not (name.startswith("arg") or BUILTINS[name].timed)]
    job = [window, by, *map(request, names), "--agg max:user --agg max:time --agg sum:n --agg nunique:user"]
    whole = command(log(100), *job).rows
    assert len(whole) == 101
    chunk_bytes(1500)
    monkeypatch.delattr(pipeline, "answer_whole")  # a file in time order is never held whole
    assert command(log(100), *job).rows == whole
    assert command(log(100), *job, stdin=True).rows == whole


def test_each_field_is_a_column(command):
    found = command("y,x\n1,0\n3,1\n5,2\n", "--window 3 --agg trend:y --agg ols:y,x --above 1").rows
    assert found[0][:4] == ["y_trend_slope", "y_trend_r2", "y_trend_residual", "y_x_ols_intercept"]
    assert [list(map(float, row)) for row in found[1:]] == [[2, 1, 0, 1, 2, 1, 0, 0]]


def test_a_rate_over_rows_reads_the_times(command, chunk_bytes):
    chunk_bytes(16)
    found = command("t,n\n0,1\n2,5\n6,7\n", "--on t --time-unit s --window 2 --agg rate:n")
    assert found.column() == ["", "2.0", "0.5"]


def test_positions_count_the_rows_that_have_no_time(command, chunk_bytes):
    chunk_bytes(16)
    assert command("t,x\n2025-01-01,1\n,9\n2025-01-02,2\n", "--window 2 --agg argmax:x").column() == ["", "", "2"]


def test_compiled_results_match_recomputation(command, chunk_bytes, compiled):
    text = log(400)
    rows = [line.split(",") for line in text.splitlines()[1:]]

    def expected(index):
        time, key = rows[index][:2]
        start = time and str(datetime.fromisoformat(time) - timedelta(minutes=1))
        inside = [float(x) for t, k, x, *_ in rows[: index + 1] if k == key and x and start < t <= time]
        return max(inside, default=math.nan)

    job = "--window 1min --by key --agg max:x"
    outcomes = [command(text, job)]
    chunk_bytes(8000)
    for outcome in [*outcomes, command(text, job), command(text, job, stdin=True)]:
        found = [float(cell or "nan") for cell in outcome.column()]
        assert found == pytest.approx(list(map(expected, range(400))), rel=0, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--window 2", "t,x_sum 01, 02,3 03,6 09,12 11,24"),
        ("--window 3 --center", "t,x_sum 01, 02,7 03,14 09,28 11,"),
        ("--window 2s --shift -1s", "t,x_sum 01, 02,1 03,3 09, 11,8"),
        ("--window 1 --by k --step 2", "t,k,x_sum 01,a,1 02,b,2 09,a,8"),
        ("--window 5s --step 5s", "t,x_sum 05,7 10,8 15,16"),
        ("--window all --by k", "t,k,x_sum 01,a,1 02,b,2 03,a,5 09,a,13 11,b,18"),
        ("--window 1mo", "t,x_sum 01,1 02,3 03,7 09,15 11,31"),
        ("--window 1 --window 3s", "t,x_sum_1,x_sum_3s 01,1,1 02,2,3 03,4,7 09,8,8 11,16,24"),
        ("--window 5s --by k --at at.csv", "t,k,x_sum 04,a,5 12,b,16 00,a,"),
        ("--window 2 --above 3 --below 24", "t,x_sum 03,6 09,12"),
        ("--span 2.5 --on x", "x,x_sum 1,1 2,3 4,6 8,8 16,16"),
        ("--window 3s --on x --time-unit s", "x,x_sum 1,1 2,3 4,6 8,8 16,16"),
    ],
)
def test_window_options(command, tmp_path, flags, expected):
    (tmp_path / "at.csv").write_text("K;T\na;2025-01-01 00:00:04\nb;2025-01-01 00:00:12\na;2025-01-01 00:00:00\n")
    assert brief(command(TICKS, "--agg sum:x", flags)) == expected


@pytest.mark.parametrize("stdin", [False, True])
def test_a_resolution_moves_the_older_edge(command, stdin):
    assert command(TICKS, "--window 8s --resolution 2s --agg sum:x", stdin=stdin).column() == [
        "1",
        "3",
        "7",
        "15",
        "30",
    ]


def test_parameters_tell_twin_columns_apart(command):
    outcome = command(TICKS, "--window 2 --agg var(ddof=0):x --agg var:x --agg concat(sep=':'):k")
    assert outcome.rows[0][1:] == ["x_var_0", "x_var", "k_concat"] and outcome.rows[2][1:] == ["0.25", "0.5", "a:b"]


LATE = "t,k,x\n" + "".join(f"2025-01-01 00:00:{row}\n" for row in ["10,a,1", "20,b,2", "09,a,4", "15,a,8", "21,b,16"])


def test_a_late_row_prints_its_own_time_and_result(command):
    outcome = command(LATE, "--window 30s --by k --agg sum:x", stdin=True)
    assert brief(outcome) == "t,k,x_sum 10,a,1 20,b,2 09,a,4 15,a,13 21,b,18"


def test_a_row_that_is_too_late_stops_a_pipe_after_the_rows_above_it(command):
    outcome = command(LATE, "--window 8s --agg sum:x", stdin=True)
    assert outcome.says("stdin, line 4", "--on-late drop") and outcome.out.count("\n") == 3
    assert command(LATE, "--window 8s --agg sum:x --lateness any", stdin=True).column() == ["1", "2", "4", "13", "26"]
    assert command(LATE, "--window 8s --agg sum:x --max-ahead 5s", stdin=True).says("line 3", "--max-ahead")


def test_dropped_rows_are_counted(command):
    outcome = command(LATE, "--window 8s --agg sum:x --agg max:x --on-late drop", stdin=True)
    assert brief(outcome) == "t,x_sum,x_max 10,1,1 20,2,2 09,, 15,9,8 21,26,16"
    assert outcome.err.splitlines() == [
        "twostack: dropping stdin, line 4: it came too late (1 so far)",
        "twostack: dropped 1 row that came too late",
    ]


def test_a_bad_cell_stops_a_pipe_after_the_rows_above_it(command):
    outcome = command("a,b\n1,1\n2,oops\nbad,3\n", "--window 1 --agg sum:a --agg sum:b", stdin=True)
    assert outcome.says("line 3", "'oops'") and outcome.out == "a_sum,b_sum\n1,1\n"


def test_a_pipe_widens(command, chunk_bytes):
    chunk_bytes(12)
    text = "t,x\n2025-01-01,NA\n2025-01-02,1\n2025-01-02 12:00,0.5\n"
    assert command(text, "--window 2d --agg sum:x", stdin=True).column() == ["", "1", "1.5"]


@pytest.mark.parametrize("stdin", [False, True])
@pytest.mark.parametrize("window", ["5", "20s"])
def test_state_resumes_where_the_last_run_stopped(command, stdin, window):
    header, *lines = log(60).splitlines(True)
    job = f"--window {window} --by key --agg mean:x --agg nunique:user --min-periods 1"
    parts = [command(header + "".join(lines[at : at + 20]), job, "--state s", stdin=stdin) for at in (0, 20, 40)]
    assert [row for part in parts for row in part.rows[1:]] == command(log(60), job).rows[1:]


def test_state_is_kept_when_a_run_is_refused(command, tmp_path):
    job = "--window 5s --agg sum:x --state s"
    assert command(TICKS, job).status == 0
    saved = (tmp_path / "s").read_bytes()
    assert command("t,x\n2024-01-01,1\n", job).says("line 2", "too late")
    assert command("t,x\n2025-01-02,1\n2025-01-03,oops\n", job).says("line 3")
    assert command(TICKS, job.replace("5s", "1h")).says("does not fit")
    assert command(TICKS.replace("x", "y"), job.replace("x", "y")).says("does not fit", "y_sum")
    assert (tmp_path / "s").read_bytes() == saved
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "s"]


def test_a_damaged_state_is_refused_or_harmless(command, tmp_path):
    job, later = "--window 5s --agg sum:x --state s", "t,x\n2025-01-01 00:00:12,100\n"
    command(TICKS, job)
    saved, chance = (tmp_path / "s").read_bytes(), random.Random(0)
    for at in chance.sample(range(len(saved)), 100):
        (tmp_path / "s").write_bytes(saved[:at] + chance.randbytes(1) + saved[chance.choice([at + 1, len(saved)]) :])
        outcome = command(later, job)
        assert outcome.says("--state") if outcome.status else outcome.column() == ["124"]


@pytest.mark.parametrize("job", ["--window 20s --agg median:x", "--window 20s --resolution 5s --agg mean:x"])
def test_a_pipe_has_the_same_bits_before_and_after_its_first_late_row(command, chunk_bytes, job):
    lines = log(200).splitlines(True)
    late = next(at for at in range(150, 200) if "2025" < lines[at][:19] < lines[at + 1][:19])
    lines[late : late + 2] = lines[late + 1], lines[late]
    chunk_bytes(300)
    found = [command("".join(lines), job, "--by key --lateness 10s", flags, stdin=True) for flags in ("", "--state s")]
    assert found[0].rows == found[1].rows

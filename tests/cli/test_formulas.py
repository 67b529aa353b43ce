"""--feature, --where, --alert and --step, on files and pipes alike."""

import json
import random

import pytest
from cli.samples import TICKS, brief, log

either = pytest.mark.parametrize("stdin", [False, True])


def features(*texts):
    return [word for text in texts for word in ("--feature", text)]


@either
def test_features_build_on_each_other_and_on_aggs(command, stdin):
    asked = features(
        "_before=lag(x)", "rise = x - _before", "share=x / x_sum", 'a=sum(k == "a", "all")', "gap=seconds(diff(T))"
    )
    outcome = command(TICKS, "--window 2 --agg sum:x", asked, ["--where", "rise > 1 and k != 'b'"], stdin=stdin)
    assert brief(outcome) == f"t,x_sum,rise,share,a,gap 03,6,2,{4 / 6},2,1.0 09,12,4,{8 / 12},3,6.0"


def test_formulas_give_the_same_text_by_every_route(command, chunk_bytes):
    asked = features(
        'z=(x - mean(x, "30s")) / std(x, "30s")',
        'big=count(filter(x, n > 4), "1min", by="user")',
        "smooth=ewm_mean(z, span=4)",
        "fit=trend(x, 4)",
        'who=last(user, "9s", closed="left")',
    )
    whole = command(log(100), "--by key", asked).rows
    assert whole[0] == ["time", "key", "z", "big", "smooth", "fit_slope", "fit_r2", "fit_residual", "who"]
    chunk_bytes(1500)
    assert command(log(100), "--by key", asked).rows == command(log(100), "--by key", asked, stdin=True).rows == whole


def test_the_flags_of_windows_are_defaults_in_formulas(command):
    asked = features("a=sum(x, 3)", "b=sum(x, 3, min_periods=2)")
    assert command(TICKS, "--min-periods 1", asked).rows[1][1:] == ["1", ""]


def test_arguments_from_a_file(command, tmp_path):
    (tmp_path / "job").write_text("# sums\n--feature 'total=sum(x, \"5s\")'\n--by k\n")
    assert command(TICKS.replace("t,", "@t,", 1), "@job --on @t").column() == ["1", "2", "5", "8", "16"]


def test_a_row_of_at_has_its_own_columns(command, tmp_path):
    (tmp_path / "at.csv").write_text("t,x\n2025-01-01 00:00:04,70\n")
    assert command(TICKS, "--at at.csv", features('r=x / sum(x, "5s")')).column() == ["10.0"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (features("mean(x, 2)"), ["NAME=FORMULA"]),
        (features("m=1 + maen(x, 2)"), ["feature 'm'", "did you mean 'mean'", "at maen in"]),
        (features("m=mean(y, 2)"), ["column 'y'"]),
        (features("m=mean(k, 2)"), ["line 2", "not a number"]),
        (features("t=x"), ["two columns named 't'"]),
        (["--where", "x >"], ["--where", "not a formula"]),
        (["--alert", "k"], ["--alert must be true or false"]),
        (["--window", "2", *features("m=x")], ["size in its formula"]),
        (["--step", "5s", *features('m=x / sum(x, "5s")')], ["a step is no row", "'x'"]),
        (["--state", "s", *features('m=sum(x, "1mo")')], ["feature 'm' needs all the rows"]),
    ],
)
def test_refusals(command, flags, words):
    assert command(TICKS, flags).says(*words)


@either
@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("size", [3, 25])
def test_a_key_is_reported_up_to_its_first_empty_window(command, chunk_bytes, stdin, closed, size):
    chance, rows = random.Random(size), [(1000, "a")]
    for _ in range(80):
        rows.append((rows[-1][0] + chance.choice([0, 1, 5, 10, 45]), chance.choice("aab")))
    has_start, has_end = closed in ("left", "both"), closed in ("right", "both")
    expected = []
    for key in "ab":
        was_filled = False
        for step in range(1000, rows[-1][0] + 10 + (not has_end), 10):
            own = [(t, n) for n, (t, k) in enumerate(rows) if k == key and t < step + has_end]
            inside = [n for t, n in own if t > step - size - has_start]
            if inside or was_filled or any(t >= step - 10 + has_end for t, _ in own):
                expected.append([str(step), key, str(len(inside)), str(inside[0]) if inside else ""])
            was_filled = bool(inside)
    chunk_bytes(200)
    text = "t,k,n\n" + "".join(f"{t},{k},{n}\n" for n, (t, k) in enumerate(rows))
    job = f"--on t --time-unit s --by k --step 10s --window {size}s --closed {closed} --agg count:n --agg first:n"
    assert command(text, job, stdin=stdin).rows[1:] == (sorted(expected) if stdin else expected)


@pytest.mark.parametrize(
    "flags",
    [
        "--window 20s --step 7s",
        "--window 3 --by key --step 10s",
        "--window all --by key,user --step 1min",
        "--window 20s --by key --step 3",
        "--window 1h --step 1d --tz Asia/Kolkata",
        "--window 20s --resolution 10s --by key --step 5s",
    ],
)
def test_steps_on_a_pipe_are_those_of_a_file(command, chunk_bytes, flags):
    job = [flags, "--agg mean:x --agg max:user --agg sum:n --agg max:time"]
    whole = command(log(60), *job).rows
    chunk_bytes(700)
    assert sorted(command(log(60), *job, stdin=True).rows) == sorted(whole) and len(whole) > 1


@pytest.mark.parametrize("flags", ["", "--lateness 12s --on-late drop", "--lateness 12s --on-error skip"])
def test_a_row_that_comes_after_its_step_is_only_in_later_ones(command, flags):
    chance = random.Random(0)
    rows = [(1000 + n // 2 - (chance.random() < 0.1) * chance.randrange(20), chance.choice("ab")) for n in range(300)]
    taken, expected, clock = [], [], 0
    for time, key in [*rows, (max(rows)[0] // 5 * 5 + 6, "")]:
        for step in range(-(-clock // 5) * 5, time, 5) if taken else ():
            inside = {k: sum(step - 60 < t <= step for t, own in taken if own == k) for k in "ab"}
            expected += [[str(step), k, str(count)] for k, count in inside.items() if count]
        taken += [(time, key)] * (not flags or time >= clock - 12)
        clock = max(clock, time)
    text = "t,k\n" + "".join(f"{time},{key}\n" for time, key in rows)
    job = "--on t --time-unit s --by k --step 5s --window 1min --agg count:k"
    assert command(text, job, flags, stdin=True).rows[1:] == expected


@either
def test_a_span_of_numbers_with_a_unit_is_as_long_as_that_duration(command, stdin):
    text, job = "t,k,x\n1,a,1\n50,b,1\n90,a,1\n", "--on t --time-unit s --by k --step 5s --agg sum:x --alert x_sum>0"
    assert command(text, job, "--span 20", stdin=stdin).rows == command(text, job, "--window 20s", stdin=stdin).rows


def test_a_row_below_a_skipped_one_is_still_after_its_step(command):
    job = "--on t --time-unit s --window 1min --step 5s --agg sum:x --max-ahead 20s --on-error skip"
    for skipped in 40, 999:
        outcome = command(f"t,x\n1,1\n12,2\n{skipped},4\n7,8\n", job, stdin=True)
        assert outcome.rows[1:] == [["5", "1"], ["10", "1"], ["15", "11"]]


def test_a_wrong_year_takes_no_steps(command):
    text = "t,x\n2025-01-01 00:00:01,1\n2152-01-01 00:00:00,2\n2025-01-01 00:00:06,4\n"
    assert command(text, "--window 9s --step 5s --agg sum:x", stdin=True).says("line 3", "--max-ahead")
    assert command(text, "--window 9s --step 5s --agg sum:x --on-error skip", stdin=True).column() == ["1", "4"]


@either
def test_an_error_rate_fires_and_resolves(command, stdin):
    def status(second, host):
        return 503 if host == "a" and (second < 20 or 400 <= second < 450) else 200

    rows = [{"ts": 1700000000.5 + s, "request": {"host": h}, "status": status(s, h)} for s in range(900) for h in "ab"]
    job = "--on ts --time-unit s --by request.host --step 10s"
    asked = [*features('errors=mean(status >= 500, "5min")'), "--alert", "errors > 0.05"]
    assert command("\n".join(map(json.dumps, rows)), job, asked, stdin=stdin).rows == [
        ["ts", "request.host", "errors", "alert"],
        ["1700000420.0", "a", str(20 / 300), "firing"],
        ["1700000740.0", "a", str(10 / 300), "resolved"],
    ]


@pytest.mark.parametrize("first", [1659, 1700])
def test_an_alert_over_centuries(command, first):
    text = f"t,x\n{first}-01-01,9\n{first + 1}-01-01,9\n2020-01-01,1\n2300-01-01,9\n"
    assert command(text, ["--alert", 'max(x, "7d") > 5']).column(0) == [
        f"{first + 1}-01-01",
        "2020-01-01",
        "2300-01-01",
    ]


def test_an_alert_on_a_file_is_judged_in_the_order_of_time(command):
    header, *lines = TICKS.splitlines(True)
    assert brief(command(header + "".join(lines[::-1]), ["--alert", "2 <= x <= 4"])) == "t,alert 02,firing 09,resolved"


def test_the_steps_above_a_late_row_are_printed(command):
    text = "t,x\n1,1\n12,2\n2,4\n"
    outcome = command(text, "--on t --time-unit s --window 5s --step 5s --agg sum:x", stdin=True)
    assert outcome.says("line 4", "too late") and outcome.out == "t,x_sum\n5,1\n10,\n"

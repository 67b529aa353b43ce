"""`--state` loses and repeats nothing."""

import random
import shutil
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from cli.samples import log

from twostack.cli import files, output, seen
from twostack.cli.journal import open_journal

JOB = "--window 7d --agg sum:amount --state saved"
either = pytest.mark.parametrize("stdin", [False, True])


def ticks(numbers):
    start = datetime(2025, 1, 1)
    return "t,amount\n" + "".join(f"{start + timedelta(seconds=n)},{n}\n" for n in numbers)


@either
def test_the_same_file_twice_counts_once(command, stdin):
    text = "date,amount\n2025-06-02,10\n2025-06-02,5\n2025-06-02,5\n"
    assert command(text, JOB, stdin=stdin).column() == ["10", "15", "20"]
    again = command(text, JOB, stdin=stdin)
    assert again.column() == [] and "passed over 3 rows" in again.err
    assert command(text + "2025-06-02,5\n", JOB, stdin=stdin).column() == ["25"]
    assert command("date,amount\n2025-06-03,1\n", JOB, stdin=stdin).column() == ["26"]


@pytest.mark.parametrize("flags", ["", "--on-late drop"])
def test_a_slightly_late_row_after_a_restart(command, flags):
    command("time,amount\n2025-06-02 10:10:00,2\n", JOB)
    assert command("time,amount\n2025-06-02 10:09:59,4\n", JOB, flags).rows[1:] == [["2025-06-02 10:09:59", "4"]]
    assert command("time,amount\n2025-06-02 10:10:01,1\n", JOB).column() == ["7"]


def test_the_advice_of_an_error_can_be_followed(command):
    command("time,amount\n2025-06-20,2\n", JOB)
    late = "time,amount\n2025-06-01,4\n2025-06-21,1\n"
    assert command(late, JOB).says("line 2", "--on-late drop")
    assert command(late, JOB, "--on-late drop").column() == ["", "3"]


def test_an_empty_name_is_not_taken_for_no_state(command):
    assert command(ticks([1]), "--window 1 --agg sum:amount", ["--state", ""]).says("--state is empty")


def test_a_twin_below_a_new_row_is_new(command):
    command("date,amount\n2025-06-02,5\n", JOB)
    assert command("date,amount\n2025-06-02,7\n2025-06-02,5\n", JOB).column() == ["12", "17"]


def test_rows_differ_in_fields_that_are_not_used(command):
    row = '{{"t": "2025-06-02", "amount": 1, "request": {{"id": {}}}}}\n'.format
    command(row(1), JOB)
    assert command(row(1) + row(2), JOB).column() == ["2"]
    assert command(row(3), JOB).column() == ["3"]


@either
@pytest.mark.parametrize("window", ["20s", "7"])
def test_inputs_that_grow_overlap_or_come_again(command, chunk_bytes, monkeypatch, stdin, window):
    monkeypatch.setattr(seen, "_FEWEST_ROWS", 16)
    monkeypatch.setattr("twostack.cli.state._FEWEST_BYTES", 0)
    job = f"--window {window} --agg sum:amount --agg collect:amount"
    whole = command(ticks(range(200)), job).rows[1:]
    chunk_bytes(1000)
    spans = [(0, 60), (0, 90), (80, 150), (0, 60), (0, 90), (149, 170), (80, 150), (170, 200)]
    runs = [command(ticks(range(*span)), job, "--state s", stdin=stdin) for span in spans]
    assert [row for each in runs for row in each.rows[1:]] == whole


def test_rows_with_spaces_after_commas_are_known_wherever_they_stand(command):
    command(ticks(range(40)).replace(",", ", "), JOB)
    assert command(ticks(range(30, 41)).replace(",", ", "), JOB).column() == [str(sum(range(41)))]


def test_with_no_time_a_file_is_known_only_by_the_whole_of_an_earlier_one(command):
    job = "--window all --agg sum:x --state s"
    assert command("x\n1\n2\n", job).column() == ["1", "3"]
    assert command("x\n1\n2\n4\n", job).column() == ["7"]
    assert command("x\n1\n2\n", job).column() == []
    assert command("x\n1\n8\n", job).column() == ["8", "16"]
    assert command("x\n1\n8\n", job, stdin=True).column() == ["17", "25"]


def test_a_run_with_nothing_new_keeps_the_output(command, tmp_path):
    for _ in range(2):
        assert command(ticks([1, 2]), JOB, "--output out.csv").status == 0
        assert (tmp_path / "out.csv").read_text().count("\n") == 3


def test_saving_writes_only_the_new_rows(command, tmp_path):
    command(ticks(range(5000)), JOB)
    before, inode = (tmp_path / "saved").read_bytes(), (tmp_path / "saved").stat().st_ino
    assert command(ticks(range(5000, 5040)), JOB, stdin=True).column()[-1] == str(sum(range(5040)))
    after = (tmp_path / "saved").read_bytes()
    assert (tmp_path / "saved").stat().st_ino == inode
    assert after[32 : len(before)] == before[32:] and len(after) - len(before) < 4000


def test_what_a_killed_run_left_is_cleared_away(command, tmp_path):
    command(ticks([1]), JOB)
    with (tmp_path / "saved").open("ab") as file:
        file.write(b"half a record")
    for name in "saved", "out.parquet":
        files.draft_of(name).write_text("half a file")
    files.draft_of("out.parquet").with_suffix(".parts").mkdir()
    assert command(ticks([2]), JOB, "--output out.parquet").status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.parquet", "saved"]
    assert command(ticks([4]), JOB).column() == ["7"]


@pytest.mark.parametrize("is_new", [True, False])
def test_one_run_has_a_state_at_a_time(command, is_new):
    if not is_new:
        command(ticks([1]), JOB)
    with open_journal("saved") as journal:
        assert command(ticks([2]), JOB).says("another run is writing 'saved'")
        journal.begin_with((b"", b"", b""))
        assert command(ticks([2]), JOB).says("another run is writing 'saved'")


@pytest.mark.parametrize("flags", ["", "--output out.csv"])
def test_results_that_a_kill_kept_from_stdout_come_with_the_next_run(command, monkeypatch, flags):
    command(ticks([1]), JOB)
    put, moments = output._put, []
    with monkeypatch.context() as patch:
        patch.setattr(output, "_put", lambda *given: (moments.append(Path("saved").read_bytes()), put(*given)))
        assert command(ticks([2]), JOB, stdin=True).column() == ["3"]
    Path("saved").write_bytes(moments[-1])
    assert command(ticks([4]), JOB, "--agg min:amount", stdin=True).says("killed run", "t, amount_sum")
    outcome = command(ticks([2, 4]), JOB, flags, stdin=not flags)
    assert (Path("out.csv").read_text() if flags else outcome.out).splitlines()[1:] == [
        "2025-01-01 00:00:02,3",
        "2025-01-01 00:00:04,7",
    ]
    assert command(ticks([8]), JOB, stdin=True).column() == ["15"]


def test_a_feature_can_be_added(command):
    command(ticks([1, 2]), JOB)
    command(ticks([3]), JOB)
    assert command(ticks([4]), JOB, "--agg min:amount").rows[1][1:] == ["10", "1"]


def test_the_repeated_hour_is_remembered(command):
    job = "--window 1h --tz America/New_York --agg sum:q --state s"
    command("t,q\n2023-11-05 00:30,1\n2023-11-05 01:00,2\n2023-11-05 01:30,4\n", job)
    assert command("t,q\n2023-11-05 01:00,8\n", job).rows[1] == ["2023-11-05 01:00:00-05:00", "12"]


def test_steps_and_alerts_go_on_wherever_the_input_is_cut(command):
    header, *lines = log(120).splitlines(True)
    job = ["--by", "key", "--step", "10s", "--feature", 'm=mean(x, "15s")', "--alert", "m > 50"]
    cuts = [0, *sorted(random.Random(0).sample(range(1, 120), 5)), 120]
    runs = [command(header + "".join(lines[a:b]), job, "--state s") for a, b in pairwise(cuts)]
    runs.append(command(header + "2025-01-02 00:00:00,a,1,1,u\n", job, "--state s"))
    whole = command(log(120) + "2025-01-02 00:00:00,a,1,1,u\n", job).rows[1:]
    assert [row for each in runs for row in each.rows[1:]] == whole and len(whole) > 10


FIRST_FORMAT = {
    "durations": "--window 20s --window 1min --by key --agg mean:x --agg nunique:user --agg corr:x,n",
    "rows": "--window 7 --by key,user --min-periods 1 --agg std:x --agg concat:user --agg argmax:x",
    "no keys": "--window 30s --agg max:x --agg p90:n --agg argmin:x",
    "mixed": "--window 3s --window 20 --by key --lateness any --agg sum:n",
}


@pytest.mark.parametrize("name", FIRST_FORMAT)
def test_a_state_in_the_first_format_opens(command, name):
    """Each was written by the release that had that format, from the first 100 rows."""
    shutil.copy(Path(__file__).parent / "states" / f"{name}.state".replace(" ", "_"), "s")
    header, *lines = log(160).splitlines(True)
    runs = [command(header + "".join(lines[at : at + 30]), FIRST_FORMAT[name], "--state s") for at in (100, 130)]
    assert runs[0].rows[1:] + runs[1].rows[1:] == command(log(160), FIRST_FORMAT[name], stdin=True).rows[101:]


def test_a_state_in_the_second_format_opens(command):
    """It was written by two runs, of 60 and 40 rows, so it has a snapshot and rows after it."""
    shutil.copy(Path(__file__).parent / "states" / "journal.state", "s")
    job = FIRST_FORMAT["durations"]
    assert command(log(160), job, "--state s").rows[1:] == command(log(160), job, stdin=True).rows[101:]


JOURNALS = {
    "order": "--window 5min --by key --agg approx_nunique:user --agg approx_quantile(q=0.9):x --agg mad:x --agg mode:n"
    " --agg top_k(k=2):n",
    "resolution": "--window 10min --resolution 1min --by key --agg mean:x --agg max:n --agg approx_nunique:user"
    " --agg std:x",
    "alerts": '--by key --step 10s --feature m=mean(x,"1min") --feature u=approx_nunique(user,"5min",resolution="1min")'
    " --alert m>50",
}


@pytest.mark.parametrize("name", JOURNALS)
def test_a_state_with_the_first_snapshots_of_sets_opens(command, name):
    """Each was written by two runs, of 1,500 and 100 rows."""
    shutil.copy(Path(__file__).parent / "states" / f"journal_of_{name}.state", "s")
    header, *lines = log(1900).splitlines(True)
    command(header + "".join(lines[:1600]), JOURNALS[name], "--state new")
    old, new = (command(header + "".join(lines[1600:]), JOURNALS[name], "--state", each).rows for each in ("s", "new"))
    assert old == new and len(old) > 20


SKETCHES = {
    "sketches": "--window 5h --window 1min --agg approx_nunique:user --agg approx_nunique:n --agg sum:n",
    "sketch_of_rows": "--window 5000 --min-periods 1 --no-skipna --agg approx_nunique:user",
    "sketch_by_key": "--window 1d --by key --no-skipna --agg approx_nunique:user --agg approx_nunique:x",
    "sketch_and_rows": "--window 5h --window 400 --lateness any --agg approx_nunique:user",
}


def visits(rows):
    """Most users come seldom, so that a sketch leaves rows out and yet each that it keeps matters."""
    chance, (header, *lines) = random.Random(1), log(rows).splitlines()
    lines = [f"{line.rpartition(',')[0]},u{chance.randint(1, chance.choice([3, 300]))}" for line in lines]
    return [line + "\n" for line in (header, *lines)]


@pytest.mark.parametrize("name", SKETCHES)
def test_a_sketch_in_the_first_format_goes_on_without_its_values(command, name):
    """Each was written by the release that had that format, from the first 15,000 rows."""
    shutil.copy(Path(__file__).parent / "states" / f"{name}.state", "s")
    header, *lines = visits(21_000)
    parts = [header + "".join(lines[a:b]) for a, b in pairwise([15_000, 15_100, 21_000])]
    found = [row for part in parts for row in command(part, SKETCHES[name], "--state s").rows[1:]]
    assert found == command(header + "".join(lines), SKETCHES[name], stdin=True).rows[15_001:]


def test_the_rows_in_a_state_of_the_first_format_are_not_counted_again(command):
    shutil.copy(Path(__file__).parent / "states" / "durations.state", "s")
    job = FIRST_FORMAT["durations"]
    assert command(log(100), job, "--state s").says("--on-late drop")
    assert command(log(130), job, "--state s --on-late drop").rows[1:] == command(log(130), job).rows[101:]

"""`--step` by the calendar, and over a stray time."""

import io

import pandas as pd
import pytest


def test_days_are_those_of_the_files_zone(command):
    hours = pd.date_range("2024-10-26 01:00", periods=49, freq="h", tz="Europe/Berlin")
    pd.DataFrame({"t": hours, "x": 1}).to_parquet(file := io.BytesIO())
    assert command(file.getvalue(), "--window 1d --step 1d --agg sum:x").rows[1:] == [
        ["2024-10-27 00:00:00+02:00", "24"],
        ["2024-10-28 00:00:00+01:00", "25"],
    ]


@pytest.mark.parametrize("step", ["1d", "1w", "2mo"])
@pytest.mark.parametrize("closed", ["right", "left"])
def test_a_pipe_has_the_calendar_of_a_file(command, step, closed):
    text = "t,x\n" + "".join(f"{time},1\n" for time in pd.date_range("2024-10-01", "2024-11-04", freq="12h"))
    job = f"--tz Europe/Berlin --window 30h --step {step} --closed {closed} --agg sum:x"
    assert command(text, job, stdin=True).rows == command(text, job).rows


def test_weeks_start_on_monday_and_hold_the_last_row(command):
    done = command("t,x\n2024-01-01,1\n2024-01-07,2\n2024-01-08,4\n", "--window 1w --step 1w --closed left --agg sum:x")
    assert done.rows[1:] == [["2024-01-08", "3"], ["2024-01-15", "4"]]


@pytest.mark.parametrize("step", ["1000y", "9000000h"])
def test_a_step_beyond_the_last_year_is_refused(command, step):
    assert command("t,x\n2025-01-01 09:00,1\n", "--window 1h --agg sum:x --step", step, stdin=True).says("2261")


def test_steps_go_on_below_a_first_time_that_is_skipped(command):
    job = "--on t --time-unit s --window 2s --step 2s --agg sum:x --on-error skip"
    assert command("t,x\n99999999999999,1\n1,2\n3,4\n", job, stdin=True).rows[1:] == [["2", "2"], ["4", "4"]]


def test_steps_along_numbers_need_their_unit(command):
    assert command("t,x\n1,2\n", "--on t --span 3 --step 2s --agg sum:x", stdin=True).says("--time-unit")


def test_a_stray_time_is_named(command):
    text = "t,x\n2025-03-03 09:00:00,1\n1970-01-01 00:00:00,2\n2025-03-03 09:00:01,3\n"
    assert command(text, "--window 1min --step 1s --agg sum:x").says("drop 1970-01-01", "stray")

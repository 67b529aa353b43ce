"""A wrong time stops a live run and spoils no state. A file is taken as it is."""

import pytest

JOB = "--window 7d --by card --agg sum:amount"
WRONG_YEAR = "time,card,amount\n2025-03-04 09:00,B,1\n2152-03-04 10:00,C,2\n"


@pytest.mark.parametrize("stdin", [False, True])
def test_a_wrong_year_does_not_spoil_the_state(command, stdin):
    command("time,card,amount\n2025-03-03 09:00,A,10\n", JOB, "--state s", stdin=stdin)
    assert command(WRONG_YEAR, JOB, "--state s", stdin=stdin).says("line 3", "future", "--max-ahead")
    assert command("time,card,amount\n2025-03-05 09:00,A,7\n", JOB, "--state s", stdin=stdin).column() == ["17"]


@pytest.mark.parametrize("wrong", ["1700000001000", "1700000001000.5"])
def test_a_pipe_stops_at_milliseconds_after_the_rows_above(command, wrong):
    outcome = command(
        f"t,x\n1700000000,1\n{wrong},2\n", "--window 1h --window 1s --on t --time-unit s --agg sum:x", stdin=True
    )
    assert outcome.says("line 3") and outcome.out.count("\n") == 2


def test_a_file_and_max_ahead_any_take_every_time(command, chunk_bytes):
    chunk_bytes(24)
    assert command(WRONG_YEAR, JOB).column() == ["1", "2"]
    assert command(WRONG_YEAR, JOB, "--max-ahead any", stdin=True).column() == ["1", "2"]


@pytest.mark.parametrize("stdin", [True, False])
@pytest.mark.parametrize("size", ["--window 300ms --time-unit s", "--span 0.3"])
def test_tenths_of_a_second_lie_on_the_edge(command, size, stdin):
    text = "t,x\n" + "".join(f"1700000000.{tenth},1\n" for tenth in range(10))
    assert command(text, size, "--on t --agg sum:x", stdin=stdin).column() == ["1", "2"] + ["3"] * 8

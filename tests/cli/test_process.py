"""The command as a process: open pipes, signals, and what a first run loads."""

import os
import random
import runpy
import signal
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
from cli.samples import say, start

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")


def test_an_open_pipe_is_answered_line_by_line_and_resumed_after_ctrl_c(tmp_path):
    flags = ["--window", "1h", "--agg", "sum:x", "--state", str(tmp_path / "state")]
    with start(*flags) as process:
        for line in ("A title", "t,x", "2025-01-01 00:00:00,1"):
            say(process, line)
        assert process.stdout.readline() == "t,x_sum\n"
        assert process.stdout.readline() == "2025-01-01 00:00:00,1\n"
        say(process, "2025-01-01 00:00:01,2")
        assert process.stdout.readline() == "2025-01-01 00:00:01,3\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and process.stderr.read() == ""
    assert start(*flags).communicate("t,x\n2025-01-01 00:00:02,4\n") == ("t,x_sum\n2025-01-01 00:00:02,7\n", "")


def test_gzip_on_an_open_pipe_is_answered_line_by_line():
    packer = zlib.compressobj(wbits=31)
    with start("--window", "1", "--agg", "sum:x") as process:
        for line, answers in [(b"x\n1\n", ["x_sum\n", "1\n"]), (b"2\n", ["2\n"])]:
            os.write(process.stdin.fileno(), packer.compress(line) + packer.flush(zlib.Z_SYNC_FLUSH))
            assert [process.stdout.readline() for _ in answers] == answers
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and process.stderr.read() == ""


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--output o.csv.gz", "'o.csv.gz'"),
        ("--output o.parquet", "'o.parquet'"),
        ("--output o.jsonl --state s", "'o.jsonl'"),
        ("", "stdout"),
    ],
)
def test_a_failed_write_is_named_and_loses_nothing(tmp_path, flags, named):
    import resource

    chance = random.Random(0)
    before = dict.fromkeys(["o.csv.gz", "o.parquet", "o.jsonl"], "earlier")
    before["in.csv"] = "x\n" + "".join(f"{chance.random()}\n" for _ in range(5_000))
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    with tempfile.TemporaryFile() as stdout:
        done = subprocess.run(
            [sys.executable, "-Bu", "-m", "twostack", *f"in.csv --window 2 --agg sum:x --no-jit {flags}".split()],
            cwd=tmp_path,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        )
    assert done.returncode == 2 and done.stderr.count("\n") == 1, done.stderr
    assert "cannot write" in done.stderr and named in done.stderr and "File too large" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_mistyped_column_is_refused_while_the_pipe_is_open():
    with start("--window", "1", "--agg", "sum:levl") as process:
        say(process, "t,level\n2025-01-01,1")
        assert process.wait() == 2 and "did you mean 'level'" in process.stderr.read()


def test_a_closed_output_ends_it_quietly():
    with start("--window", "1", "--agg", "sum:x") as process:
        process.stdout.close()
        say(process, "x\n1")
        assert process.wait() == 0 and process.stderr.read() == ""


def test_the_first_example_loads_no_compiler():
    flags = [str(EXAMPLES / "noise.csv"), "--window", "15min", "--agg", "max:db", "--agg", "leq:db"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "twostack", *flags], capture_output=True, text=True
    )
    assert (
        done.stdout.startswith("time,db_max,db_leq\n2025-06-02 00:00:00,41.4,41.4") and done.stdout.count("\n") == 1441
    )
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "numba",
        "matplotlib",
        "pandas",
    }


def test_the_example_is_what_its_script_writes():
    assert runpy.run_path(str(EXAMPLES / "make_noise.py"))["log"]() == (EXAMPLES / "noise.csv").read_text()

"""`--follow`: a log that grows, is rotated and is emptied, and a command that is killed meanwhile."""

import gzip
import json
import os
import random
import shutil
import signal
import sys
import time

import pytest
from cli.samples import say, start

from twostack.cli import main
from twostack.cli.reading import follow

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals, and renaming an open file")


def rows(numbers):
    return "".join(f"{1700000000 + n // 2},{n}\n" for n in numbers)


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


@pytest.fixture
def watch(tmp_path, monkeypatch, capsys):
    """Follow "log", doing the next thing each time that it has nothing to read, and pressing Ctrl-C after the last."""
    monkeypatch.chdir(tmp_path)

    def run(*events, flags=""):
        waiting = list(events)

        def sleep(_):
            if not waiting:
                raise KeyboardInterrupt
            waiting.pop(0)()

        monkeypatch.setattr(follow, "sleep", sleep)
        status = main(f"log --follow --on t --time-unit s --window 1h --agg count:n --agg last:n {flags}".split())
        out, err = capsys.readouterr()
        assert status == 130, err
        return out

    return run


def each_once(count):
    return "t,n_count,n_last\n" + "".join(f"{1700000000 + n // 2},{n + 1},{n}\n" for n in range(count))


def test_growth_rotation_and_truncation(watch, tmp_path):
    log = tmp_path / "log"
    log.write_text("t,n\n" + rows([0]) + rows([1])[:5])
    out = watch(
        lambda: append(log, rows([1])[5:]),
        lambda: (log.rename("log.1"), log.touch()),
        lambda: append("log.1", rows([2])),  # its writer has yet to open the new one
        lambda: (append("log.1", rows([3])), append(log, "n,t\n4,1700000002\n")),
        lambda: log.write_text("t,n\n" + rows([5, 6, 7])),  # emptied, and longer already
        lambda: (append(log, rows([8])), shutil.copy(log, "log.copy"), log.write_text(rows([9]))),
    )
    assert out == each_once(10)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_rotations_while_it_was_down(watch, tmp_path, name):
    log, flags = tmp_path / "log", f"--state s --output {name}"
    log.write_text("t,n\n" + rows([0, 1]))
    watch(flags=flags)
    append(name, "half a row")
    append(log, rows([2]))
    log.rename("log.2")
    append("log.1", rows([3, 4]))
    watch(flags=flags)
    append(log, rows([5]))
    watch(flags=flags)
    watch(lambda: append(log, rows([6])), flags=flags)
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if "gz" in name else data).decode() == each_once(7)


@pytest.mark.parametrize("zipped", [["log.2"], ["log.2", "log.1"]])
def test_logs_that_were_zipped_while_it_was_down(watch, tmp_path, zipped):
    (log := tmp_path / "log").write_text("t,n\n" + rows(range(400)))
    first = watch(flags="--state s")
    append("log.3", "t,n\n" + rows(range(-500, 0)))
    append(log, rows([400]))
    log.rename("log.2")
    append("log.1", rows([401, 402]))
    append(log, rows([403]))
    for age, name in enumerate(["log.3", "log.2", "log.1"]):
        if name in ["log.3", *zipped]:
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
            os.remove(name)
        os.utime(next(tmp_path.glob(f"{name}*")), (age, age))
    assert first + watch(flags="--state s").partition("\n")[2] == each_once(404)


def test_a_log_that_is_replaced_by_a_copy_is_not_counted_again(watch, tmp_path):
    (log := tmp_path / "log").write_text("t,n\n" + rows(range(4)))
    first = watch(flags="--state s")
    log.unlink()
    log.write_text("t;n\n" + rows(range(6)).replace(",", ";"))
    assert first + watch(flags="--state s").partition("\n")[2] == each_once(6)


def test_kills_at_random_moments_lose_and_repeat_nothing(tmp_path, command):
    chance, log, out = random.Random(0), tmp_path / "access.log", tmp_path / "out.csv"
    lines = [
        json.dumps({"ts": 1700000000 + n // 3, "request": {"host": chance.choice("ab")}, "n": n}) + "\n"
        for n in range(1800)
    ]
    job = ["--on", "ts", "--time-unit", "s", "--by", "request.host", "--no-jit"]
    job += ["--feature", 'count=count(n, "1min")', "--feature", 'oldest=first(n, "1min")']
    expected, text, written = command("".join(lines), job).out, "".join(lines), 0

    def write(count):
        nonlocal written
        append(log, text[written : (written := written + count)])

    write(200)
    for turn in range(6):
        size = out.stat().st_size if out.exists() else 0
        with start(*job, "--follow", "--state", "s", "--output", str(out), source=str(log)) as process:
            write(300)
            while process.poll() is None and not (out.exists() and out.stat().st_size > size):
                time.sleep(0.002)
            for moment in range(chance.randrange(1, 40)):
                if turn in (1, 3) and not moment:
                    write(text.index("\n", written) + 1 - written)
                    log.rename(f"{log}.{5 - turn}")
                write(chance.randrange(1, 400))
                time.sleep(chance.random() / 100)
            if turn == 5:
                write(len(text))
                while process.poll() is None and out.read_text().count("\n") <= len(lines):
                    time.sleep(0.01)
            process.kill()
            assert process.wait() == -signal.SIGKILL and process.stderr.read() == ""
    assert out.read_text() == expected


def test_silence_shows_and_what_was_printed_outlives_a_kill(tmp_path):
    job = ["--on", "t", "--time-unit", "s", "--step", "200ms", "--state", str(tmp_path / "s")]
    job += ["--feature", 'n=count(x, "400ms")', "--alert", "n == 0"]
    with start(*job) as process:
        say(process, f"t,x\n{time.time()},1")
        assert process.stdout.readline() == "t,n,alert\n"
        assert process.stdout.readline().endswith(",0,firing\n")
        assert start(*job).communicate("t,x\n")[1].startswith("twostack: another run is writing")
        process.kill()
    with start(*job) as process:
        say(process, f"t,x\n{time.time()},1")
        assert process.stdout.readline() == "t,n,alert\n"
        while (line := process.stdout.readline()).endswith(",0,firing\n"):
            pass  # the kill came before it could note that this was printed
        assert line.endswith(",1,resolved\n")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and process.stderr.read() == ""

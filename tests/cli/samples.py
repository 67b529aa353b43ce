"""Inputs, and ways to run the command, that several files of tests share."""

import random
import signal
import subprocess
import sys
from datetime import datetime, timedelta


def log(rows, seed=0):
    chance, time, lines = random.Random(seed), datetime(2025, 1, 1), ["time,key,x,n,user\n"]
    for _ in range(rows):
        time += timedelta(seconds=chance.choice([0, 1, 2, 9]))
        x = "" if chance.random() < 0.1 else repr(1 + 99 * chance.random())
        stamp = "" if chance.random() < 0.03 else time
        lines.append(f"{stamp},{chance.choice(['a', 'b', ''])},{x},{chance.randint(1, 9)},u{chance.randint(1, 5)}\n")
    return "".join(lines)


TICKS = "t,k,x\n" + "".join(
    f"2025-01-01 00:00:{s:02},{k},{2**i}\n" for i, (s, k) in enumerate(zip([1, 2, 3, 9, 11], "abaab", strict=True))
)


def brief(outcome):
    return " ".join(",".join(row).replace("2025-01-01 00:00:", "") for row in outcome.rows)


def start(*flags, source="-"):
    return subprocess.Popen(
        [sys.executable, "-m", "twostack", source, *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: (signal.signal(signal.SIGINT, signal.SIG_DFL), signal.alarm(120)),  # rather than hang
    )


def say(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()

import runpy
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return names, capsys.readouterr().out.splitlines()


def test_noise_nuisance(monkeypatch, capsys, tmp_path):
    names, lines = run("noise_nuisance.py", monkeypatch, capsys)
    starts = ["23:10:00 nuisance: peak 8", "23:10:30 quiet", "23:30:0", "23:40:"]  # the car is neither loud nor long
    assert len(lines) == 4 and all(map(str.startswith, lines, starts))
    (log := tmp_path / "levels.csv").write_text(
        "time,db\n" + "".join(f"{t},{x}\n" for t, x in names["made_up_night"]())
    )
    assert run("noise_nuisance.py", monkeypatch, capsys, log)[1] == lines


def test_endpoint_health_survives_restarts(monkeypatch, capsys, tmp_path):
    for _ in range(3):
        names, lines = run("endpoint_health.py", monkeypatch, capsys, tmp_path / "state")
    requests = list(names["made_up_requests"](0, 360))
    now = max(time for time, *_ in requests)
    for line, endpoint in zip(lines, names["USUAL_MS"], strict=True):
        latencies, users = zip(*[r[2:] for r in requests if r[1] == endpoint and r[0] > now - 300], strict=True)
        assert line.startswith(f"{endpoint}: p99 {np.quantile(latencies, 0.99):.1f} ms")
        assert abs(int(line.split()[-2]) / len(set(users)) - 1) < 0.03

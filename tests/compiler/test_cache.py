"""Starting up, and the kernels on disk. Each run here is a new process."""

import os
import subprocess
import sys

import pytest
from llvmlite.binding import get_host_cpu_features

PROGRAM = """
import numpy as np, twostack as ts
from twostack.batch.lanes import _walk_series
scaled = ts.Aggregate(lambda: 0.0, lambda x: x * {factor}, lambda a, b: a + b)
print(ts.expanding(np.ones(60_000)).agg(scaled)[-1], "loaded" if _walk_series.native.stats.cache_hits else "compiled")
"""


def start(source, folder):
    environment = os.environ | {"TWOSTACK_CACHE_DIR": str(folder)}
    return subprocess.Popen([sys.executable, "-c", source], env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.split()


def run(folder, factor=1):
    return output(start(PROGRAM.format(factor=factor), folder))


def test_kernels_are_kept_and_never_stale_nor_damaged(tmp_path):
    racing = [start(PROGRAM.format(factor=factor), tmp_path) for factor in (1, 1, 2)]
    assert [output(process)[0] for process in racing] == ["60000.0", "60000.0", "120000.0"]
    assert run(tmp_path) == ["60000.0", "loaded"]
    kept = sorted(tmp_path.glob("*/*"))
    assert run(tmp_path, factor=3) == ["180000.0", "loaded"]
    assert sorted(tmp_path.glob("*/*")) == kept  # an aggregate leaves nothing on disk
    for path in tmp_path.glob("*/*"):
        stored = bytearray(path.read_bytes())
        stored[len(stored) // 2] ^= 1
        path.write_bytes(stored)
    assert run(tmp_path) == ["60000.0", "compiled"]


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert run(tmp_path / "file" / "cache") == ["60000.0", "compiled"]


@pytest.mark.parametrize("call", ["", "ts.rolling(list(range(1000)), 10).std()", "ts.rolling([1.0] * 999, 9).median()"])
def test_small_work_loads_no_heavy_library(call, tmp_path):
    heavy = "{'numba', 'llvmlite', 'polars', 'pandas', 'pyarrow', 'xarray', 'matplotlib'}"
    assert output(start(f"import sys, twostack as ts\n{call}\nprint(*{heavy} & set(sys.modules))", tmp_path)) == []


DIGEST = """
import hashlib, numpy as np, twostack as ts
x = np.random.default_rng(0).integers(-10**9, 10**9, 70_000) / 7
gaps, times = np.where(x > 10**8, np.nan, x), np.arange(70_000).view("M8[s]")
results = ts.rolling(x, 100).std(), ts.rolling(gaps, 100, min_periods=1).std(), ts.rolling(gaps, "9s", on=times).std()
print(hashlib.sha256(np.concatenate(results)).hexdigest())
"""


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="it needs a processor with AVX2")
def test_narrower_processors_give_the_same_bits(tmp_path, monkeypatch):
    processes = [start(DIGEST, tmp_path)]
    for name, features in ("haswell", "+avx2,+fma"), ("x86-64", ""):
        monkeypatch.setenv("NUMBA_CPU_NAME", name)
        monkeypatch.setenv("NUMBA_CPU_FEATURES", features)
        processes.append(start(DIGEST, tmp_path))
    here, avx2, sse2 = map(output, processes)
    assert here == avx2 == sse2
    assert len(here[0]) == 64

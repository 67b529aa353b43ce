"""KunQuant's Alpha158 in float64. It is slow to compile, so what it builds is kept in the temporary folder."""

import tempfile
from importlib.metadata import version
from pathlib import Path

from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined.Alpha158 import AllData
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

BUILDS = Path(tempfile.gettempdir()) / f"twostack-kunquant-{version('KunQuant')}"
BLOCK = 4  # symbols in a vector
MODES = {
    "fastest": {"input_layout": "STs", "output_layout": "STs", "options": {"no_fast_stat": "no_warn"}},
    "careful": {"input_layout": "TS", "output_layout": "TS", "options": {"no_fast_stat": True, "opt_reduce": False}},
    "stream": {"input_layout": "STREAM", "output_layout": "STREAM"},
}


def _graph(quantiles):
    with (builder := Builder()):
        bars = AllData(**{name: Input(name) for name in ["open", "high", "low", "close", "volume", "amount"]})
        prices = [(name, getattr(bars, name)) for name in ["open", "high", "low", "vwap"]]
        left_out = [] if quantiles else ["QTLU", "QTLD"]
        config = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {"exclude": left_out}}
        for factor, name in zip(*bars.build(config), strict=True):
            Output(factor, name)
    return Function(builder.ops)


def module(mode, quantiles=True):
    name = f"{mode}_{'all' if quantiles else 'no_quantiles'}"
    compiler = cfake.CppCompilerConfig()
    library = BUILDS / name / f"{name}.{compiler.dll_ext}"
    if not library.exists():
        config = KunCompilerConfig(dtype="double", blocking_len=BLOCK, **MODES[mode])
        cfake.compileit([(name, _graph(quantiles), config)], name, compiler, str(BUILDS), keep_files=True, load=False)
    return KunRunner.Library.load(str(library)).getModule(name)


def backfill(mode, bars, quantiles=True, threads=2):
    """A call that gives a dict of every factor. The fastest mode gets its input in blocks of symbols beforehand."""
    compiled, pool, days = module(mode, quantiles), KunRunner.createMultiThreadExecutor(threads), len(bars["close"])
    if mode == "fastest":
        bars = {name: panel.reshape(days, -1, BLOCK).swapaxes(0, 1).copy() for name, panel in bars.items()}
    return lambda: KunRunner.runGraph(pool, compiled, bars, 0, days)

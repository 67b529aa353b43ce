"""Results keep their bits from release to release. `python tests/test_same_bits.py` records those of new built-ins."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import pytest

import twostack as ts
from twostack.aggregates import BUILTINS, resolve

RECORDED = Path(__file__).parent / "data" / "digests.json"
PARAMETERS = {"ewma": {"alpha": 0.3}, "quantile": {"q": 0.3}, "approx_quantile": {"q": 0.7}}
PARAMETERS |= {"top_k": {"k": 3}, "most_common": {"k": 3}}
OF_THE_PLATFORM = {"logsumexp", "leq", "geomean", "circmean"}  # they call its `exp`, `log` or `sin`
ROWS = 6000


def draws(seed, limit):
    """Integers by a formula, as NumPy's generators may change theirs."""
    words = (np.arange(ROWS, dtype=np.uint64) + np.uint64(seed * ROWS)) * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return (words >> np.uint64(20)).astype(np.int64) % limit


def digest(results):
    results = [field for each in results for field in (each if isinstance(each, tuple) else [each])]
    return hashlib.sha256(repr([(str(each.dtype), each.tolist()) for each in results]).encode()).hexdigest()[:16]


def libm():
    return digest([np.array([(math.exp(x), math.log(x)) for x in (draws(0, 10**9) / 1e7 + 1).tolist()])])


def digests(name):
    aggregate, times = resolve(name, **PARAMETERS.get(name, {})), draws(1, 3).cumsum().astype("M8[s]")
    keys, ends = draws(2, 7), np.arange(ROWS) + 1
    tables = {"integers": [draws(seed, 2000) - 200 for seed in range(3, 3 + (aggregate.arity or 3))]}
    if aggregate.takes is None or float in aggregate.takes:
        tables["floats"] = [draws(seed, 10**9) / 7e6 + 1e-3 for seed in range(3, 3 + (aggregate.arity or 3))]
        tables["gaps"] = [np.where(draws(9, 20) == 0, np.nan, x + 1e9) for x in tables["floats"]]
    found = {}
    for kind, (x, *others) in tables.items():
        on = times if aggregate.timed else None
        calls = [
            ts.rolling(x, 37, masked=True, on=on),
            ts.rolling(x, 200, masked=True, on=on, min_periods=2, by=keys, center=True),
            ts.rolling(x, "90s", masked=True, on=times, by=keys, closed="left"),
            *[ts.rolling(x, ts.Bounds(np.maximum(ends - draws(8, 300), 0), ends), masked=True)] * (on is None),
            ts.expanding(x, masked=True, on=on, step=100),
        ]
        results = [call.agg(aggregate, *others) for call in calls]
        panel = ts.rolling(x.reshape(-1, 10), 14, on=None if on is None else on[::10])
        results.append(panel.agg(aggregate, *(y.reshape(-1, 10) for y in others)))
        live = ts.KeyedWindow(aggregate, "90s")
        results.append(live.extend(keys, (x, *others) if others else x, times, masked=True))
        found[kind] = digest(results)
    return found


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("name", [name for name in BUILTINS if name not in ("concat", "collect")])
def test_results_have_the_recorded_bits(name):
    recorded = json.loads(RECORDED.read_text())
    if name in OF_THE_PLATFORM and libm() != recorded["libm"]:
        pytest.skip("this platform's exp and log round differently")
    assert digests(name) == recorded[name]


if __name__ == "__main__":
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {"libm": libm()}
    recorded |= {name: digests(name) for name in BUILTINS if name not in (*recorded, "concat", "collect")}
    RECORDED.write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in recorded.items()) + "\n}\n")

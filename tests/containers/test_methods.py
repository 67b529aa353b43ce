"""The typed methods of `Rolling`."""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import twostack as ts
from twostack.aggregates import BUILTINS

PARAMETERS = {"ddof": 0, "q": 0.3, "interpolation": "higher", "alpha": 0.2, "sep": "-", "precision": 8, "accuracy": 0.1}
PARAMETERS |= {"pct": True, "k": 2, "intercept": False, "period": 24, "method": "linear"}


@pytest.mark.parametrize("name", BUILTINS)
def test_each_builtin_has_a_method_with_its_parameters(name):
    cls, times = BUILTINS[name], np.arange(5).astype("M8[s]")
    window = ts.rolling(list("abcde") if name == "concat" else [3, 1, 4, 1, 5], 4, on=times)
    fields, others = dataclasses.fields(cls), [[2, 7, 1, 8, 2]] * (cls.arity != 1)
    signature = list(inspect.signature(getattr(ts.Rolling, name)).parameters.values())[1 + len(others) :]
    defaults = [inspect.Parameter.empty if f.default is dataclasses.MISSING else f.default for f in fields]
    assert [(p.name, p.default) for p in signature] == list(zip([f.name for f in fields], defaults, strict=True))
    given = {field.name: PARAMETERS[field.name] for field in fields}
    np.testing.assert_array_equal(getattr(window, name)(*others, **given), window.agg(cls(**given), *others))


def test_any_percentile_is_a_method():
    window = ts.rolling([0, 1000], 2)
    assert [window.p99()[1], window.p42()[1], getattr(window, "p99.9")()[1]] == [990, 420, 999]


def test_explain_takes_what_agg_takes():
    window = ts.rolling([1.0, 2.0], [1, 2], jit=False)
    assert window.explain().splitlines()[0] == "1 = Mean(): runs in Python, because jit=False"
    assert window.explain(top="max").splitlines()[1].startswith("top_2 = Max()")


def test_a_type_checker_knows_the_results(tmp_path):
    api = pytest.importorskip("mypy.api")
    sample = Path(__file__).with_name("typed_sample.py")
    report, _, status = api.run([str(sample), "--follow-imports=silent", f"--cache-dir={tmp_path}"])
    assert status == 0, report


@pytest.mark.parametrize(
    "data", [[1.0], pl.DataFrame({"x": [1.0]}), pl.col("x"), ts.col("x")], ids=["list", "table", "Polars", "ours"]
)
def test_only_the_public_methods_show(data):
    def shown(window):
        return {name for name in dir(window) if not name.startswith("_") and not name[1:].isdigit()}

    methods = {"agg", "explain", "grid", "cov_matrix", "corr_matrix", *BUILTINS}
    assert shown(ts.rolling(data, 2)) == shown(ts.expanding(data)) == methods
    assert shown(ts.ewm(data, span=2)) == {"mean", "sum", "var", "std", "cov", "corr"}

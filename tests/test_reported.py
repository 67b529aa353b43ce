"""Small inputs of the kinds behind public bug reports in other libraries, with their exact answers."""

import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import twostack as ts
from twostack.aggregates import resolve

CASES = json.loads((Path(__file__).parent / "data" / "reported.json").read_text())
OPTIONS = {"min_periods": "min_periods", "closed": "closed", "center": "center", "step": "step", "groups": "by"}


def column(case, key):
    values = np.array([float(value) if isinstance(value, str) else value for value in case[key]], case["dtype"])
    return values.repeat(2)[::2] if case.get("layout") == "strided" else values


def times(case):
    if "tz" in case:
        return [datetime.fromisoformat(time).astimezone(ZoneInfo(case["tz"])) for time in case["times"]]
    return np.array(case["times"], f"M8[{case['time_unit']}]") if "times" in case else None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_gives_the_exact_answer(case):
    integers = np.dtype(case["dtype"]).kind == "i"
    options = {argument: case[key] for key, argument in OPTIONS.items() if key in case}
    window = ts.rolling(column(case, "values"), case["window"], on=times(case), masked=integers, **options)
    others = [column(case, "values2")] if "values2" in case else []
    found = window.agg(resolve(case["agg"], **case["params"]), *others)
    if integers:
        assert found.tolist() == case["expected"]
    else:
        expected = [float("nan" if value is None else value) for value in case["expected"]]
        np.testing.assert_allclose(found, expected, rtol=1e-7 if case["dtype"] == "float32" else 1e-14, atol=0)

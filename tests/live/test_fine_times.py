"""Values that are times may be Python's, NumPy's or pandas', of which only the last two hold nanoseconds."""

import numpy as np
import pandas as pd
import pytest

import twostack as ts

TICKS = [2000, 1500, 1700, 1000, 2001, 3000, 1500, 2000, 2000]


@pytest.mark.parametrize("aggregate", ["min", "max", "mode", ts.MostCommon(2)])
@pytest.mark.parametrize("dtype, in_pandas", [("M8[ns]", pd.Timestamp), ("m8[ns]", pd.Timedelta)])
def test_they_have_the_order_of_their_nanoseconds(aggregate, dtype, in_pandas):
    def ticks(result):
        return tuple((ticks(x), n) for x, n in result) if type(result) is tuple else in_pandas(result).value

    times = [
        in_pandas(time) if tick == 1500 else time for tick, time in zip(TICKS, np.array(TICKS, dtype), strict=True)
    ]
    window, numbers = (ts.Window(aggregate, 3, min_periods=1, jit=False) for _ in range(2))
    assert [ticks(window.update(time)) for time in times] == list(map(numbers.update, TICKS))

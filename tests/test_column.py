"""Lists of Python values as columns."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import twostack as ts
from twostack.data.column import from_objects

OSLO = ZoneInfo("Europe/Oslo")


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([1, None, 2.5, np.float64(3)], "f8"),
        ([1, None, -(2**63)], "i8"),
        ([1, None, 2**63], "u8"),
        ([-1, None, 2**63], "O"),
        ([True, None], "?"),
        ([date.min, None, date(1969, 12, 31), date.max], "M8[D]"),
        ([datetime.min, None, datetime(1969, 12, 31, 1, 2, 3, 4), datetime.max], "M8[us]"),
    ],
)
def test_a_list_gets_the_narrowest_array_and_comes_back_the_same(items, dtype):
    column = from_objects(items)
    assert (column.values.dtype, column.to_list()) == (dtype, items)


def test_the_two_runs_of_a_repeated_hour_stay_apart():
    column = from_objects([datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=fold) for fold in (0, 1)])
    assert column.values.tolist() == [datetime(2024, 10, 27, 0, 30), datetime(2024, 10, 27, 1, 30)]
    assert column.zone is OSLO


def test_an_integer_that_no_float_holds_is_refused_among_floats():
    with pytest.raises(ts.TwostackError, match="beyond float64"):
        from_objects([10**400, 1.5])

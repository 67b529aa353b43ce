"""A mistyped name is answered with a suggestion only if that cannot mean something else."""

import pytest

from twostack.aggregates import BUILTINS
from twostack.errors import unknown_name

NAMES = [*BUILTINS, "temp1", "LAeq_fast", "wind_speed"]


@pytest.mark.parametrize(
    ("typed", "meant"), [("maen", "mean"), ("meen", "mean"), ("medin", "median"), ("Wind Speed", "wind_speed")]
)
def test_a_slip_is_put_right(typed, meant):
    assert f"did you mean {meant!r}" in str(unknown_name("name", typed, NAMES))


@pytest.mark.parametrize("typed", ["sma", "hmean", "range", "mae", "cumsum", "avg", "temp2", "temp12", "LCeq_fast"])
def test_another_meaning_is_not_suggested(typed):
    assert "choose from" in str(unknown_name("name", typed, NAMES))

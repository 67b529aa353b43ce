"""The values that an aggregate's functions are given."""

from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """NumPy's numbers, alone or in a tuple, as Python's, which neither wrap around nor round to float32."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    if isinstance(value, np.generic) and value.dtype.kind in "fiub":
        return float(value) if isinstance(value, np.floating) else value.item()
    return value

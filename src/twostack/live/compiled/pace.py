"""When live work has earned its kernels: `update` at once, and blocks only if Python holds their stream back."""

import time
from collections.abc import Hashable

from twostack.jit import kernel

ENOUGH = 2**62
UPDATE_WORTH = ENOUGH
"""How many events an `update` counts as. Its pause must come with the first value, and never in a later burst."""
BUSY_RATE = 20_000
"""Events a second. Python takes a few microseconds over each, so a slower stream would gain nothing."""

_EARNED = (0.0, -1)
_bursts: dict[Hashable, tuple[float, int]] = {}


def has_earned(work: Hashable, events: int) -> bool:
    """Count the events. True, for good, once the process has had a warm-up's worth of this work at a busy rate."""
    if (burst := _bursts.get(work)) is not _EARNED:
        now = time.monotonic()
        began, before = burst if burst and now - burst[0] < kernel.WARM_UP_ROWS / BUSY_RATE else (now, 0)
        burst = _bursts[work] = _EARNED if before + events >= kernel.WARM_UP_ROWS else (began, before + events)
    return burst is _EARNED

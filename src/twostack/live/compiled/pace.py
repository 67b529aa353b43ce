"""When live work has earned its kernels. Compiling is a pause, so only a stream that Python holds back gets one."""

import time
from collections.abc import Hashable

from twostack.jit import kernel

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

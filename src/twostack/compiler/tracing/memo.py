"""An aggregate's program, traced once for as long as all that it read from outside stays the same."""

from functools import lru_cache
from typing import Any, NamedTuple

from twostack.aggregate import Aggregate
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.nodes import UncompilableError
from twostack.compiler.tracing.program import Program, trace
from twostack.counted import Counted
from twostack.data.kinds import NUMBERS, Kinds


class Traced(NamedTuple):
    program: Program | str
    """Or why there is none."""
    admission: Admission
    """What it read."""


def traced(aggregate: Aggregate[Any, Any, Any], kinds: Kinds, skipna: bool, result: type | None = None) -> Traced:
    """The aggregate as its globals now stand, for columns of these kinds. Tracing loads no compiler.

    It reads one more column of integers for each of its `tags`. `result` overrides the type of the results.
    """
    try:
        memo = _memo(aggregate, kinds, skipna, result)
    except TypeError:  # it cannot be hashed
        memo = []
    known, source = memo or (None, None)
    if not known or not known.admission.is_current() or (known.admission.saw_users_class and source is not aggregate):
        memo[:] = trace_admitted(Admission(), aggregate, kinds, skipna, result), aggregate
    return memo[0]  # type: ignore[no-any-return]


@lru_cache(maxsize=128)
def _memo(*key: object) -> list[Any]:
    return []


def trace_admitted(
    admission: Admission,
    aggregate: Aggregate[Any, Any, Any],
    kinds: Kinds,
    skipna: bool,
    result: type | None = None,
    whole: bool = False,
) -> Traced:
    """The same with the globals that an admission has already read."""
    if other := next((kind for kind in kinds if kind not in NUMBERS), None):
        return Traced(f"the values are of type {other.__name__}, not numbers", admission)
    counted, tags = admission.admit(Counted(aggregate, skipna), "the aggregate"), aggregate.tags
    try:
        program = trace(counted, kinds + (int,) * len(tags), tags, result or aggregate.result_type(kinds), whole)
    except UncompilableError as reason:
        return Traced(str(reason), admission)
    return Traced(program, admission)

"""Going on from a snapshot, which may be that of another set."""

import hashlib
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from twostack.errors import InvalidValueError
from twostack.features.nodes import Input, Node, in_order
from twostack.features.serving import snapshot
from twostack.features.serving.assembly import Assembly
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.plan import Plan, is_vague
from twostack.features.serving.rows import Form, Rows
from twostack.features.serving.snapshot import Saved
from twostack.features.serving.store import Store
from twostack.features.serving.sweeping import Needs, derive
from twostack.features.serving.timing import Timing
from twostack.live.clock import Clock

_WITNESSES = 16
_ADVICE = "restore it into the set it came from, or start from a history"


def restored(saved: Saved, timing: Timing, clock: Clock, threads: int | None) -> Store:
    """If the set would take late rows that the snapshot holds too little for, the clock is told to refuse them."""
    rows = snapshot.rows_for(saved, timing)
    forms = {name: saved.forms.get(name) or Form().widened(x, name) for name, x in rows.values.items()}
    assembly = Assembly(plan := Plan(timing.lowered, forms, timing), threads)
    wanted, held = timing.horizon(replace(clock, whole_from=None)), timing.word(saved.horizon)
    reaches, outputs = (plan.reaches(thinned=True), plan.reaches(thinned=False)), plan.lowered.outputs
    alike = {name for name, node in outputs.items() if any(x[node] <= saved.reaches for x in reaches)}
    horizons = dict.fromkeys([wanted, max(held, wanted), wanted if clock.now is None else timing.word(clock.now)])
    choices = [rows, replace(rows, settled={})] if rows.settled else [rows]  # states may hide rows that would serve
    problems = []
    for horizon, chosen in product(horizons, choices):
        store, vouched = Store.of(assembly, chosen), alike if chosen is rows and horizon >= held else ()
        lacks = (_lack(store, chosen, name, horizon, held, name in vouched) for name in outputs)
        problems.append(next(filter(None, lacks), None))
        if not problems[-1]:
            break
    else:
        raise InvalidValueError(f"{problems[-len(choices)]}: {_ADVICE}")
    derive(store, horizon)
    for node, witness in witnesses(store).items():
        if (settled := chosen.settled.get(plan.identities[node])) and settled.witness not in (None, witness):
            feature = plan.lowered.origins[node].feature
            raise InvalidValueError(
                f"feature {feature!r} has another function than made the snapshot's states: {_ADVICE}"
            )
    clock.whole_from = timing.positions(np.array([horizon])).item() if horizon > wanted else None
    return store


def _lack(store: Store, rows: Rows, name: str, horizon: int, held: int, is_vouched_for: bool) -> str | None:
    """What a feature needs from that horizon on, that a snapshot with the horizon `held` lacks."""
    plan, node = store.plan, store.plan.lowered.outputs[name]
    absent = [x for x in in_order([node]) if isinstance(x, Input) and x.name not in rows.values]
    if is_vouched_for and not absent:
        return None
    needs = Needs(store, horizon, [node], held)
    if column := next((x for x in absent if x in plan.inner and (needs.rows[x].any() or needs.lacks)), None):
        return f"feature {name!r} needs the column {column.name!r}, which the snapshot does not hold"
    return f"feature {name!r} needs older rows than the snapshot holds" if needs.lacks and not is_vouched_for else None


def witnesses(store: Store) -> dict[Node, bytes]:
    """For states that a user's function made, a digest of what it makes of the newest rows. Another's would differ."""
    plan, found = store.plan, {}
    for step in [step for step in plan.steps if step.nodes and step.nodes[0] in plan.stateful]:
        if not is_vague(node := step.nodes[0]):
            continue
        times, extent = store.pool[: store.size, at.TIME], plan.extents[node]
        is_read = store.pool[: store.size, plan.note_of(node)] == 0
        if extent.resolution and store.size:
            is_read &= times > int(times[-1]) - extent.length
        twin: Any = store.twin(step, node)
        results = twin.results_of(np.flatnonzero(is_read)[-_WITNESSES:].tolist())
        found[node] = hashlib.sha256(repr([float(x) for x in results if isinstance(x, Real)]).encode()).digest()[:8]
    return found

"""A set of features in rounds. Each round is a smaller set, which reads earlier rounds' windows as columns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from twostack.aggregates import BUILTINS
from twostack.batch.plan import Plan, make_plan
from twostack.cluster.calls import PLACE, Places
from twostack.cluster.job import reach, tuple_of
from twostack.cluster.parcel import NUMBER
from twostack.cluster.rounds import PIECE, Itinerary, Round, Rows, covering, measure, refuse_bounds, regridded, result
from twostack.containers.source import Source
from twostack.features.batch import Batch
from twostack.features.expressions import Expr
from twostack.features.lowering import Lowered
from twostack.features.nodes import Input, Lag, Node, Window, in_order
from twostack.features.tables import PLAIN, Table
from twostack.features.values import Held, kind_of, normal
from twostack.features.windows import planned
from twostack.query.options import Options


class Declared(NamedTuple):
    """What is known of a node's values before any row is seen."""

    kind: Any
    empty: Source
    """Its values for no rows, which tell the unit and the zone of a time."""
    is_nullable: bool


def declared(lowered: Lowered, data: Any, at: Any, kind_by_type: Callable[[Any], Any]) -> dict[Node, Declared]:
    """For every node, from tables with no rows. It refuses what the same set would in memory.

    `kind_by_type` gives the kind of a column that holds neither numbers nor times, and otherwise None.
    """
    every = replace(lowered, outputs={str(k): node for k, node in enumerate(lowered.nodes)})
    table = Table(every, data, at)
    found = dict(zip(lowered.nodes, Batch(every, table, 1).results().values(), strict=True))

    def kind(node: Input) -> Any:
        source = (table.at if node.at and table.at else table).column(node.name)
        return source.categories or kind_by_type(source.native) or kind_of(normal(source))

    kinds = lowered.typed(kind).kinds
    return {node: Declared(kinds[node], *found[node]) for node in lowered.nodes}


def picked(node: Node) -> Node:
    """The node whose values this one's are, if it only picks among them."""
    while isinstance(node, Lag) or (isinstance(node, Window) and node.aggregate.picks):
        node = node.inputs[0]
    return node


def gives_floats(window: Window, declared: Mapping[Node, Declared]) -> bool:
    """As for `rolling`, a user's aggregate of no known type is taken to."""
    is_unknown = window.aggregate.returns is None and type(window.aggregate) not in BUILTINS.values()
    return is_unknown and not tuple_of(window.aggregate, [declared[each].kind for each in window.inputs])


@dataclass
class _Gathering:
    """The windows and lags of a round, and how far from its own row each node reads within it."""

    keys: tuple[Hashable, ...]
    cut_by: type | None
    is_across: bool
    reaches: dict[Node, tuple[Any, Any]] = field(default_factory=dict)

    def admits(self, other: "_Gathering") -> bool:
        """The rows of a card are all the rows of that card at each merchant too. But a round with no keys may be one
        task, which should do no more than it must."""
        is_nested = set(self.keys) <= set(other.keys) or set(other.keys) <= set(self.keys)
        is_alike = (self.cut_by, self.is_across) == (other.cut_by, other.is_across)
        return is_nested and is_alike and bool(self.keys) == bool(other.keys)


def _gathered(lowered: Lowered, time: Hashable) -> tuple[list[_Gathering], dict[Node, int]]:
    """The rounds, and the first in which each node can be had; -1 if it reads no window."""
    rounds: list[_Gathering] = []
    places: dict[Node, int] = {}
    for node in lowered.nodes:
        place = max([places[each] for each in node.inputs], default=-1)
        own: Sequence[Any] = (node.rows if isinstance(node, Lag) else 0), 0
        if isinstance(node, Window | Lag):
            is_across = isinstance(node, Window) and node.frame.is_across
            keys = (time,) * is_across + lowered.keys_of(node)
            options = lowered.options(node) if isinstance(node, Window) else Options(1)
            with lowered.blaming(node):
                refuse_bounds([options])
            wanted = _Gathering(keys, measure(options, keys), is_across)
            place = next((k for k in range(max(place, 0), len(rounds)) if rounds[k].admits(wanted)), len(rounds))
            rounds += [wanted] * (place == len(rounds))
            rounds[place].keys = min(rounds[place].keys, keys, key=len)
            own = reach(options) if isinstance(node, Window) and wanted.cut_by else own
        places[node] = place
        if place >= 0:
            reaches = rounds[place].reaches
            before, after = map(max, zip(*[reaches.get(each, (0, 0)) for each in node.inputs], strict=True))
            reaches[node] = before + own[0], after + own[1]
    return rounds, places


def itinerary(lowered: Lowered, time: Hashable, threads: int | None) -> tuple[Itinerary, dict[str, Node]]:
    """The rounds, and the node of each column that they make. `time` names the column that `across` goes by."""
    gatherings, places = _gathered(lowered, time)
    threads = threads or 1  # an engine already runs a task on each core
    unit: Any = lowered.time_unit
    call = PLAIN._replace(on=lowered.on, by=[], tiebreak=lowered.tiebreak, time_unit=unit, threads=threads)
    names: dict[Node, str] = {
        node: f"twostack:node {k}" for k, node in enumerate(lowered.nodes) if isinstance(node, Window | Lag)
    }
    results = {result(k): node for k, node in enumerate(lowered.outputs.values())}
    columns, outputs, rounds = dict(results), results, list[Round]()
    for number, each in reversed(list(enumerate(gatherings or [_Gathering((), None, False)]))):
        if rounds:
            read = {name for later in rounds for name in later.works[0].reads}
            outputs = {name: node for node, name in names.items() if places[node] == number and name in read}
            columns |= outputs
        earlier = {node: name for node, name in names.items() if places[node] < number}
        part = _part(replace(lowered, on=time if each.is_across else lowered.on), outputs, earlier, bool(each.cut_by))
        reaches = map(max, zip(*each.reaches.values(), strict=True))
        window = None if each.cut_by is None else covering(each.cut_by, *reaches)
        answers = any(node in names and node in lowered.theirs for node in each.reaches)
        rounds.insert(0, Round([Part(part, threads, not rounds)], each.keys, window, answers, not gatherings))
    if any(PLACE in each.works[0].reads for each in rounds):
        rounds.insert(0, Round([Places(call._replace(by=[PIECE]))], (), covering(int, 0, 0)))
    is_numbered = any(isinstance(node, Window) and node.aggregate.numbered for node in names)
    return Itinerary(call, rounds, list(results), is_numbered), columns


def _part(lowered: Lowered, outputs: Mapping[str, Node], earlier: Mapping[Node, str], is_cut: bool) -> Lowered:
    """The set that gives these outputs. If the series is cut, its pieces are the keys."""
    made: dict[Node, Node] = {node: Input(name, node in lowered.theirs) for node, name in earlier.items()}
    origins = {made[node]: lowered.origins[node] for node in made}
    for node in in_order(outputs.values(), earlier):
        new = node.over(map(made.__getitem__, node.inputs))
        if is_cut and isinstance(new, Window):
            step, new = new.frame.step, replace(new, frame=new.frame._replace(by=None, step=None))
            new = new if step is None else Expr(new).filter(Expr(Input(PLACE)) % step == 0).node
        made[node] = new
        origins |= dict.fromkeys(in_order([new], origins), lowered.origins[node])
    by = (PIECE,) if is_cut else lowered.by
    return replace(lowered, outputs={name: made[node] for name, node in outputs.items()}, origins=origins, by=by)


@dataclass(frozen=True)
class Part:
    """Adds the outputs of a set: some to the data, and some to the labels."""

    lowered: Lowered
    threads: int
    is_last: bool

    @property
    def reads(self) -> list[Hashable]:
        return [*self.lowered.columns, NUMBER]

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        lowered, (data, labels) = self.lowered, rows
        is_asked = labels is not None and (self.is_last or bool(lowered.theirs))
        table = Table(lowered, data.table(), labels.table() if labels is not None and is_asked else None)
        table.numbers = data.columns.get(NUMBER)
        found = Batch(lowered, table, self.threads, partial(_planned, skipped) if skipped else planned).results()
        theirs = [
            name for name, node in lowered.outputs.items() if is_asked and (self.is_last or node in lowered.theirs)
        ]
        if theirs and labels is not None and table.at is not None:
            labels = labels.with_columns(_written(table.at, {name: found.pop(name) for name in theirs}))
        return Rows(data.with_columns(_written(Table(lowered, table.data), found)) if found else data, labels)


def _planned(skipped: int, options: Options, tile: Any, wanted: Any) -> Plan:
    return make_plan(options, *regridded(options, skipped, tile.data, wanted))


def _written(table: Table, found: Mapping[str, tuple[Source, bool]]) -> dict[Hashable, Any]:
    """Integers stay integers, as they would between two windows in memory."""
    exact = {name: (x, isinstance(x, Held) and x.column.values.dtype.kind in "iub") for name, (x, _) in found.items()}
    written = table.written(exact)
    return {name: written[name] for name in found}

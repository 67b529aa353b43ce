"""What each column is wanted for, which decides how its text is read."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto

from twostack.aggregate import Need
from twostack.aggregates import AnyAggregate
from twostack.cli.settings import Settings
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, Window, in_order


class Use(Enum):
    NUMBER = auto()
    TIME = auto()
    TEXT = auto()
    ORDER = auto()
    """Compared: numbers, dates or text, but a mixture is a fault."""
    LABEL = auto()
    """Passed on: numbers if all are, or else text."""
    IDENTITY = auto()
    """Only told apart: text, in which NA is missing if all else are numbers."""
    COPY = auto()
    """Written out as it came."""


def uses_of(results: Iterable[Node]) -> dict[Node, list[Use]]:
    """The uses of each node behind these, with every node after its inputs."""
    found: dict[Node, list[Use]] = defaultdict(list, {node: [Use.LABEL] for node in results})
    nodes = in_order(found)
    for node in reversed(nodes):
        for use in found[node]:
            for each, its_use in zip(node.inputs, passed_on(node, use), strict=True):
                found[each] += [its_use] * (its_use not in found[each])
    return {node: found[node] for node in nodes}


def passed_on(node: Node, use: Use) -> list[Use]:
    """The uses of a node's inputs, given its own."""
    count = len(node.inputs)
    match node:
        case Window(aggregate):
            needed = [_for_aggregate(aggregate, place) for place in range(count)]
            return [use, *needed[1:]] if aggregate.picks and use in (Use.NUMBER, Use.TEXT) else needed
        case Lag() | Apply("filter"):
            return [use, Use.NUMBER][:count]
        case Apply("where"):
            return [Use.NUMBER, *[_alike(node.inputs[1:], use)] * 2]
        case Apply("fill_missing"):
            return [_alike(node.inputs, use)] * count
        case Apply("is_missing"):
            return [Use.IDENTITY]
        case Apply("is_in", values):
            return [Use.TEXT if str in map(type, values) else Use.NUMBER]
        case Apply("==" | "!="):
            return [_alike(node.inputs, Use.LABEL)] * count
        case Apply("<" | "<=" | ">" | ">=" | "minimum" | "maximum"):
            return [_alike(node.inputs, Use.ORDER)] * count
    return [Use.NUMBER] * count


def _alike(operands: Iterable[Node], otherwise: Use) -> Use:
    """Beside a constant, a column is read as the same kind of thing."""
    values = [each.value for each in operands if isinstance(each, Constant) and each.value is not None]
    return otherwise if not values else Use.TEXT if isinstance(values[0], str) else Use.NUMBER


def _for_aggregate(aggregate: AnyAggregate, place: int) -> Use:
    if aggregate.takes:
        return Use.TEXT if str in aggregate.takes else Use.NUMBER
    need = aggregate.need_of(min(place, (aggregate.arity or place + 1) - 1))
    if need is Need.ORDER and not aggregate.slides:  # `mode` compares only to break a tie
        return Use.ORDER
    return Use.LABEL if aggregate.picks or need is Need.VALUE else Use.IDENTITY


def reads_figures(settings: Settings, *, compared: bool = True) -> bool:
    """Whether some column must be numbers or, if that counts, is `compared` and so most likely is."""
    found = uses_of(settings.outline.outputs.values())
    needed = {use for node, uses in found.items() if isinstance(node, Input) for use in uses}
    return Use.NUMBER in needed or (compared and Use.ORDER in needed)

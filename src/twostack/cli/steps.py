"""What --step means, on files and pipes alike."""

from functools import partial

from twostack.aggregates import resolve
from twostack.cli.axis import length
from twostack.cli.layout import Layout
from twostack.features.nodes import Constant, Frame, Node, Window
from twostack.window import Expanding, parse_closed

INSIDE, SO_FAR = "inside", "so_far"
"""Results that count a key's rows: those in its longest window, and all of them."""


def frames(layout: Layout) -> list[Frame]:
    """Of the windows that end at a step."""
    lowered = layout.features(layout.time).lowered.at
    return [node.frame for node in lowered.nodes if isinstance(node, Window) and node.at]


def is_open(layout: Layout) -> bool:
    """Whether a row that lies on a step belongs to the next."""
    return not any(parse_closed(frame.options().closed)[1] for frame in frames(layout) or [Frame()])


def longest(layout: Layout) -> Frame | None:
    """The window whose emptiness ends a key's steps. Without one, or without keys, they never end."""
    its_length = partial(length, layout=layout)
    return max(filter(its_length, frames(layout)), key=its_length, default=None) if layout.keys else None


def count(frame: Frame | None = None, closed: str = "right") -> Node:
    """Of a key's rows in such a window, or of all so far."""
    frame = frame or Frame(Expanding(), settings=(("closed", closed),) * (closed != "right"))
    edges = tuple([each for each in frame.settings if each[0] not in ("min_periods", "skipna")])
    return Window(resolve("count"), Frame(frame.size, None, edges), inputs=(Constant(1),))

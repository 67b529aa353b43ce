"""What --agg, --feature, --where and --alert ask for, as one set of features over the columns that they name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from twostack.cli.agg_flag import AggFlag
from twostack.cli.faults import Refusal, quoted
from twostack.features.expressions import Expr
from twostack.features.fields import flattened
from twostack.features.lowering import Lowered, lower
from twostack.features.nodes import Frame, Input, Window
from twostack.features.printing import Place
from twostack.window import Size

WHERE, ALERT = "--where", "--alert"
SHOWN = " "
"""It goes before the title of an --agg, which is returned even if it starts with "_"."""


class FeatureFlag(NamedTuple):
    name: str
    formula: str | Expr


def parse_feature(text: str) -> FeatureFlag:
    if not (match := re.fullmatch(r"\s*([^=<>!(]*[^=<>!(\s])\s*=(?!=)(.*)", text, re.DOTALL)):
        raise Refusal(f"--feature {quoted(text)} is not NAME=FORMULA: write it as in 'slow=p99(ms, \"5min\")'")
    return FeatureFlag(match[1], match[2])


def as_set(
    asked: Sequence[AggFlag | FeatureFlag],
    sizes: Mapping[str, Size],
    split: Callable[[str], list[str]],
    keywords: dict[str, Any],
) -> Lowered:
    """`split` gives the columns in the text of an --agg, whose windows have these `keywords`."""
    stems = {id(each): "_".join([*split(each.columns), each.name]) for each in asked if isinstance(each, AggFlag)}
    features: dict[str, Any] = {}

    def spelt_out(agg: AggFlag) -> Iterator[tuple[str, Expr]]:
        stem, inputs = stems[id(agg)], tuple(map(Input, split(agg.columns)))
        stem = "_".join([stem, *map(str, agg.parameters.values())]) if [*stems.values()].count(stem) > 1 else stem
        text = f"{agg.name}:{agg.columns}"
        for label, size in sizes.items():
            window = Window(agg.aggregate, Frame(size, settings=tuple(keywords.items())), inputs=inputs)
            for name, node in flattened(stem, window):
                title = f"{name}_{label}" if len(sizes) > 1 else name
                expression = Expr(node, {node: Place(text, 0, len(text))})
                yield from [(title, expression), (SHOWN + title, expression)]

    for each in asked:
        for name, given in spelt_out(each) if isinstance(each, AggFlag) else [each]:
            if name in features:
                raise twice(name)
            features[name] = given
    return lower(features, None, (), None, None)


def twice(title: str) -> Refusal:
    return Refusal(f"the output would have two columns named {quoted(title)}: ask for each once")

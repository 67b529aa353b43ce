"""Which columns of the input are read, the features over them, and which columns the output has."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from twostack.cli.asked import ALERT, SHOWN, WHERE, twice
from twostack.cli.faults import Refusal, quoted
from twostack.cli.settings import Settings
from twostack.cli.uses import Use, passed_on, uses_of
from twostack.features.expressions import Expr
from twostack.features.lowering import Lowered
from twostack.features.nodes import Frame, Input, Node, Window
from twostack.features.printing import Place
from twostack.features.sets import Features
from twostack.window import Duration, Expanding

TIME = "time"


class Field(NamedTuple):
    """A column that is read: one of the input's, or the parts of a time joined."""

    title: str
    places: tuple[int, ...]
    use: Use


class Layout(NamedTuple):
    """Columns by the names that they go by on the way: TIME, "key0", "copy0", "number:level", "result0", `ALERT`."""

    fields: dict[str, Field]
    results: dict[str, tuple[str, Expr]]
    """Each with the name that errors give it. Those of `WHERE` and `ALERT` are among them."""
    titles: dict[str, str]
    """Of the output's columns."""
    time_unit: str | None

    @property
    def time(self) -> str | None:
        return TIME if TIME in self.fields else None

    @property
    def keys(self) -> list[str]:
        return [name for name in self.fields if name.startswith("key")]

    @property
    def labels(self) -> list[str]:
        """The columns that say what a result belongs to."""
        return [name for name in self.titles if name in self.fields]

    def features(self, on: str | None) -> Features:
        return Features(dict(self.results.values()), on=on, by=self.keys or None, time_unit=self.time_unit)  # type: ignore[arg-type]

    def named(self, results: pl.DataFrame) -> list[pl.Series]:
        """What `features` gave, by the names that go with the layout."""
        return [column.alias(name) for name, column in zip(self.results, results, strict=True)]

    def adding(self, **results: Node) -> "Layout":
        """With more results, which are not written."""
        return self._replace(results=self.results | {name: (f"--{name}", Expr(node)) for name, node in results.items()})

    def fields_of_rows(self) -> dict[str, Field]:
        """Those that a row which joins no window must have, besides its time and keys."""
        lowered = self.features(self.time).lowered.at
        names = [node.name for node in lowered.theirs if isinstance(node, Input)]
        names += [name for node in lowered.theirs for name in lowered.keys_of(node)]
        return {name: field for name, field in self.fields.items() if name in names and name not in self.labels}


def lay_out(
    settings: Settings, labels: dict[str, Field], asked: Lowered, find: Callable[[str, Use, bool], Field]
) -> Layout:
    """`find` gives the field for a name, a use, and whether that is in a formula.

    A column that anything needs as numbers is numbers for all.
    """
    values, places = dict[str, Field](), dict[Node, Place]()
    columns = [(str(x.name), uses) for x, uses in uses_of(asked.outputs.values()).items() if isinstance(x, Input)]
    numbers = {find(name, Use.NUMBER, True)[1:] for name, uses in columns if Use.NUMBER in uses}

    def column(name: Hashable, use: Use, in_formula: bool) -> str:
        field = find(str(name), use, in_formula)
        if in_formula and field.use not in (Use.TEXT, Use.IDENTITY) and field.places == labels.get(TIME, ("", ()))[1]:
            return TIME
        if (field.places, Use.NUMBER) in numbers and field.use is not Use.TEXT:
            field = field._replace(use=Use.NUMBER)
        same = (name for name, other in values.items() if other[1:] == field[1:])
        values.setdefault(known := next(same, f"{field.use.name.lower()}:{field.title}"), field)
        return known

    def key(name: Hashable) -> str:
        wanted = find(str(name), Use.TEXT, True).places, Use.TEXT
        return next((own for own, field in labels.items() if field[1:] == wanted), None) or column(
            name, Use.TEXT, False
        )

    def on_fields(results: list[Node], in_formula: bool) -> dict[Node, Node]:
        made: dict[tuple[Node, Use], Node] = {}
        for node, uses in uses_of(results).items():
            for use in uses:
                new = node.over(made[each] for each in zip(node.inputs, passed_on(node, use), strict=True))
                if isinstance(new, Input):
                    new = Input(column(new.name, use, in_formula))
                elif isinstance(new, Window):
                    by = new.frame.by and tuple(map(key, new.frame.by))
                    new = replace(new, frame=_with_flags(new.frame, settings)._replace(by=by))
                made[node, use] = new
                places.update({new: place} if (place := asked.origins[node].place) else {})
        return {node: made[node, Use.LABEL] for node in results}

    outputs = {name: node for name, node in asked.outputs.items() if SHOWN + name not in asked.outputs}
    plain = on_fields([node for name, node in outputs.items() if name.startswith(SHOWN)], in_formula=False)
    formulas = on_fields([node for name, node in outputs.items() if not name.startswith(SHOWN)], in_formula=True)
    titles, results = {name: field.title for name, field in labels.items()}, dict[str, tuple[str, Expr]]()
    for name, node in outputs.items():
        title = name.removeprefix(SHOWN)
        titles[own := name if name in (WHERE, ALERT) else f"result{len(results)}"] = title.removeprefix("--")
        results[own] = name if title[0] == "_" else title, Expr((formulas if name == title else plain)[node], places)
    titles.pop(WHERE, None)
    for title in (title for title, count in Counter(titles.values()).items() if count > 1):
        raise twice(title)
    layout = Layout(labels | values, results, titles, settings.time_unit)
    for field in layout.fields_of_rows().values() if settings.steps_in_time and layout.time else ():
        raise Refusal(f"a step is no row, and so has no {quoted(field.title)}: use it in a window, such as last()")
    return layout


def _with_flags(frame: Frame, settings: Settings) -> Frame:
    """The flags of windows are the defaults of those in formulas, where they can apply."""
    flags = settings.given("jit") if isinstance(frame.size, Expanding) else settings.window_keywords
    if not isinstance(frame.size, Duration):
        flags.pop("resolution", None)
    return frame._replace(settings=tuple((flags | dict(frame.settings)).items()))

"""Which columns of the input are read, and which the output has."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from twostack.aggregate import Joined, Need
from twostack.aggregates import AnyAggregate
from twostack.cli.faults import Refusal, quoted
from twostack.cli.settings import Settings
from twostack.query.graph import Aggregation
from twostack.query.options import Options

TIME = "time"


class Use(Enum):
    """What a column is wanted for, which decides how its text is read."""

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


def uses(aggregate: AnyAggregate, given: int = 1) -> list[Use]:
    """One for each column that it reads, which is as many as are `given` if it takes any number."""
    return [_use(aggregate, place) for place in range(aggregate.arity or given)]


def reads_figures(settings: Settings, *, compared: bool = True) -> bool:
    """Whether some column must be numbers or, if that counts, is `compared` and so most likely is."""
    needed = {use for each in settings.agg for use in uses(each.aggregate)}
    return Use.NUMBER in needed or (compared and Use.ORDER in needed)


def _use(aggregate: AnyAggregate, place: int) -> Use:
    if aggregate.takes:
        return Use.TEXT if str in aggregate.takes else Use.NUMBER
    need = aggregate.need_of(place)
    if need is Need.ORDER and not aggregate.slides:  # `mode` compares only to break a tie
        return Use.ORDER
    return Use.LABEL if aggregate.picks or need is Need.VALUE else Use.IDENTITY


class Field(NamedTuple):
    """A column that is read: one of the input's, or the parts of a time joined."""

    title: str
    places: tuple[int, ...]
    use: Use


class Layout(NamedTuple):
    """Columns by the names that they go by on the way: TIME, "key0", "copy0", "value0", "result0"."""

    fields: dict[str, Field]
    windows: dict[str, Options]
    query: dict[str, Aggregation]
    titles: dict[str, str]
    """Of the output's columns."""

    @property
    def time(self) -> str | None:
        return TIME if TIME in self.fields else None

    @property
    def keys(self) -> list[str]:
        return [name for name in self.fields if name.startswith("key")]

    @property
    def results(self) -> dict[str, Aggregation]:
        """The columns of results, each with what gives it."""
        return {column: each for name, each in self.query.items() for column in _columns(name, each.aggregate)}

    @property
    def labels(self) -> list[str]:
        """The columns that say what a result belongs to."""
        return [name for name in self.titles if name in self.fields]


def _columns(name: str, aggregate: AnyAggregate) -> dict[str, list[str]]:
    """The name of each column of a result, and what its title gains."""
    return {f"{name}_{field}": [field] for field in aggregate.names} if isinstance(aggregate, Joined) else {name: []}


def lay_out(settings: Settings, labels: dict[str, Field], inputs: list[list[Field]]) -> Layout:
    """`inputs` has the fields of each --agg. A column that one needs as numbers is numbers for all."""
    titles, query = {name: field.title for name, field in labels.items()}, dict[str, Aggregation]()
    values: dict[tuple[tuple[int, ...], Use], tuple[str, Field]] = {}
    numbers = {field.places for each in inputs for field in each if field.use is Use.NUMBER}
    stems = ["_".join([*(f.title for f in each), agg.name]) for agg, each in zip(settings.agg, inputs, strict=True)]
    for agg, fields, stem in zip(settings.agg, inputs, stems, strict=True):
        fields = [f._replace(use=Use.NUMBER) if f.places in numbers and f.use is not Use.TEXT else f for f in fields]
        names = [values.setdefault((f.places, f.use), (f"value{len(values)}", f))[0] for f in fields]
        parts = [stem, *map(str, agg.parameters.values())] if stems.count(stem) > 1 else [stem]
        aggregate = agg.aggregate.for_columns(len(names))
        for size, window in settings.windows.items():
            query[name := f"result{len(query)}"] = Aggregation(aggregate, names, window)
            for column, field in _columns(name, aggregate).items():
                titles[column] = "_".join(parts + field + [size] * (len(settings.windows) > 1))
    [(title, count)] = Counter(titles.values()).most_common(1)
    if count > 1:
        raise Refusal(f"the output would have two columns named {quoted(title)}: ask for each once")
    return Layout(labels | dict(values.values()), settings.windows, query, titles)

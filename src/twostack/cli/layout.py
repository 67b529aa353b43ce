"""Which columns of the input are read, and which the output has."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum, auto

from twostack.aggregate import Need
from twostack.aggregates import AnyAggregate
from twostack.cli.faults import Refusal, quoted
from twostack.cli.options import Options, Request, Size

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


def uses(request: Request) -> tuple[Use, ...]:
    """One for each column that the aggregate reads."""
    return tuple([_use(request.aggregate, place) for place in range(request.aggregate.arity or 1)])


def _use(aggregate: AnyAggregate, place: int) -> Use:
    if aggregate.takes:
        return Use.TEXT if str in aggregate.takes else Use.NUMBER
    need = aggregate.need_of(place)
    if need is Need.ORDER and not aggregate.slides:  # `mode` compares only to break a tie
        return Use.ORDER
    return Use.LABEL if aggregate.picks or need is Need.VALUE else Use.IDENTITY


@dataclass(frozen=True)
class Field:
    """A column that is read: one of the input's, or a date and a time of day joined."""

    title: str
    places: tuple[int, ...]
    use: Use


@dataclass(frozen=True)
class Measure:
    """A column of results."""

    title: str
    aggregate: AnyAggregate
    size: Size
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """Columns by the names that they go by on the way: TIME, "key0", "value0", "result0". Titles are the user's."""

    fields: dict[str, Field]
    measures: dict[str, Measure]

    @property
    def time(self) -> str | None:
        return TIME if TIME in self.fields else None

    @property
    def keys(self) -> list[str]:
        return [name for name in self.fields if name.startswith("key")]

    @property
    def labels(self) -> list[str]:
        """The columns that say what a result belongs to."""
        return [TIME] * (TIME in self.fields) + self.keys

    @property
    def titles(self) -> dict[str, str]:
        """The output's columns."""
        titles = {name: self.fields[name].title for name in self.labels}
        return titles | {name: measure.title for name, measure in self.measures.items()}


def lay_out(options: Options, time: Field | None, keys: list[Field], inputs: list[list[Field]]) -> Layout:
    """`inputs` has the fields of each request."""
    values: dict[tuple[tuple[int, ...], Use], tuple[str, Field]] = {}
    measures: dict[str, Measure] = {}
    numbers = {field.places for each in inputs for field in each if field.use is Use.NUMBER}
    inputs = [[_shared(field, numbers) for field in each] for each in inputs]
    stems = [
        "_".join([*(field.title for field in each), r.name]) for r, each in zip(options.requests, inputs, strict=True)
    ]
    for request, fields, stem in zip(options.requests, inputs, stems, strict=True):
        names = tuple(values.setdefault((f.places, f.use), (f"value{len(values)}", f))[0] for f in fields)
        for size in options.sizes:
            parts = [stem, *request.parameters.values()] if stems.count(stem) > 1 else [stem]
            title = "_".join(map(str, parts + [size.text] * (len(options.sizes) > 1)))
            measures[f"result{len(measures)}"] = Measure(title, request.aggregate, size, names)
    labels = ({TIME: time} if time else {}) | {f"key{index}": key for index, key in enumerate(keys)}
    layout = Layout(labels | dict(values.values()), measures)
    [(title, count)] = Counter(layout.titles.values()).most_common(1)
    if count > 1:
        raise Refusal(f"the output would have two columns named {quoted(title)}: ask for each once")
    return layout


def _shared(field: Field, numbers: set[tuple[int, ...]]) -> Field:
    """A column that one aggregate needs as numbers is numbers for all."""
    return replace(field, use=Use.NUMBER) if field.places in numbers and field.use is not Use.TEXT else field

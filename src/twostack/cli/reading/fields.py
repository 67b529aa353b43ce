"""Finding the columns that the options name, and the time if they do not."""

from collections.abc import Sequence

import polars as pl

from twostack.cli.agg_flag import AggFlag
from twostack.cli.faults import Refusal, quoted
from twostack.cli.layout import TIME, Field, Layout, lay_out
from twostack.cli.reading.cells import Cells
from twostack.cli.reading.columns import holds_dates
from twostack.cli.reading.dates import MIDNIGHT, is_clock, spelling
from twostack.cli.reading.header import LINE, Header, unmarked
from twostack.cli.reading.numbers import LOOKS_NUMERIC
from twostack.cli.settings import Settings
from twostack.cli.uses import Use
from twostack.window import Span


def find_layout(settings: Settings, header: Header, sample: pl.DataFrame) -> Layout:
    """`sample` is the first rows, if there are any."""
    texts = {header.find(name) for name in header.split(*settings.text)}
    texts |= {place for place, dtype in enumerate(sample.dtypes) if dtype.is_decimal()}  # exact, even beside a sum
    for agg in settings.agg:
        _check_columns(agg, len(header.split(agg.columns)))
    labels = {TIME: time} if (time := _time(settings, header, sample)) else {}
    for k, name in enumerate(header.split(*settings.by)):
        labels[f"key{k}"] = Field(name, (header.find(name),), Use.TEXT)
    if settings.keeps_all:
        kept = {place: _title(header, place) or f"column_{place + 1}" for place in range(header.reach)}
    else:
        kept = {header.find(name): name for name in header.split(*settings.keep)}
    shown = {field.places for field in labels.values()}
    labels |= {f"copy{at}": Field(title, (at,), Use.COPY) for at, title in kept.items() if (at,) not in shown}

    def find(name: str, use: Use, in_formula: bool) -> Field:
        place = header.find(name)
        if in_formula and use not in (Use.TEXT, Use.IDENTITY):
            if sample.dtypes[place].is_decimal():
                use = Use.NUMBER
            elif place not in texts and holds_dates(_present(sample, place), settings.time_format):
                use = Use.TIME
        return Field(name, (place,), Use.TEXT if place in texts and use is not Use.NUMBER else use)

    return lay_out(settings, labels, settings.features(header.split), find)


def find_places(layout: Layout, first: Header, header: Header) -> dict[str, Sequence[int]]:
    """Where the fields that were found under the `first` header are under another. A copy may be nowhere."""

    def moved(place: int, use: Use) -> list[int]:
        name = _title(first, place)
        if header.names == first.names or not (name or "".join(header.names[place : place + 1] or "?").strip()):
            return [place]
        return [] if use is Use.COPY and not header.has(name) else [header.find(name)]

    return {
        name: [at for place in each.places for at in moved(place, each.use)] for name, each in layout.fields.items()
    }


def _title(header: Header, place: int) -> str:
    name = header.names[place].strip()
    return name if place else unmarked(name) or name


def _check_columns(agg: AggFlag, count: int) -> None:
    if (arity := agg.aggregate.arity) is None:
        agg.aggregate.check((float,) * count)
    elif count != arity:
        usage = f"{agg.name}:{','.join(['COLUMN'] * arity)}"
        raise Refusal(f"--agg {agg.name} is given {quoted(agg.columns)}: write {usage}, an --agg for each")


def _time(settings: Settings, header: Header, sample: pl.DataFrame) -> Field | None:
    if settings.on is not None:
        names = header.split(settings.on) if settings.on else []
        places = [header.find(name) for name in names]
    else:
        columns = [_present(sample, place) for place in range(len(header.names))]
        places = _dated(header, columns, settings.time_format)
        names = [_title(header, place) or "time" for place in places]
    if len(places) > 6:
        raise Refusal(f"--on {quoted(settings.on)} names too many columns: give the time, date,time or Y,M,D,h,m,s")
    if len(places) > 2:
        return Field("_".join(map(unmarked, names)), tuple(places), Use.TIME)
    if places:
        return Field("_".join(names), tuple(places), _time_use(settings, names[0], _present(sample, places[0])))
    if settings.needs_time and sample.height:
        raise Refusal(
            "no column holds dates in a known spelling: name the time with --on,"
            " and add --time-format, or --time-unit for numbers"
        )
    return None


def _present(sample: pl.DataFrame, place: int) -> pl.Series:
    return Cells("", sample[str(place)], sample[LINE]).present().text.drop_nulls()


def _dated(header: Header, columns: list[pl.Series], time_format: str | None) -> list[int]:
    """The only column of dates, and its times of day if they stand apart."""
    dates = [place for place, cells in enumerate(columns) if holds_dates(cells, time_format)]
    names = [name.strip() for name in header.names]
    if len(dates) > 1:
        listed = " and ".join(quoted(names[place]) for place in dates[:5])
        raise Refusal(f"{listed} hold dates: choose one with --on, or give --on '' to take the rows as they come")
    if not dates or (_has_clock(days := columns[dates[0]]) and not days.cast(pl.String).str.contains(MIDNIGHT).all()):
        return dates
    clocks = [place for place, cells in enumerate(columns) if len(cells) and is_clock(str(cells[0]))]
    if len(clocks) == 1 and names[clocks[0]].lower() == "time":
        return dates + clocks
    if clocks and not _has_clock(days):
        date, both = names[dates[0]], f"{names[dates[0]]},{names[clocks[0]]}"
        raise Refusal(f"{quoted(names[clocks[0]])} may be the time of day: give --on {both!r}, or --on {date!r}")
    return dates


def _has_clock(dates: pl.Series) -> bool:
    return ":" in str(dates[0]) or "%H" in (spelling(str(dates[0])) or "")


def _time_use(settings: Settings, name: str, cells: pl.Series) -> Use:
    """Times are dates, or else numbers: of a unit, along an axis, or just in order."""
    if settings.time_format:
        return Use.TIME
    if settings.time_unit or (settings.has_size(Span) and not settings.steps_in_time):
        return Use.TIME if holds_dates(cells) else Use.NUMBER
    if cells.is_empty() or holds_dates(cells) or not pl.Series([str(cells[0])]).str.contains(LOOKS_NUMERIC)[0]:
        return Use.TIME
    if not settings.needs_duration:
        return Use.NUMBER
    if spelling(str(cells[0])):
        return Use.TIME
    raise Refusal(
        f"column {quoted(name)} holds numbers such as {cells[0]}: give --time-unit s, ms, us or ns if they count from"
        " 1970, or format them as dates if they are a spreadsheet's days"
    )

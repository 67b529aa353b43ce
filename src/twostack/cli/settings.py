"""What the user asked for."""

from argparse import Namespace
from typing import Any

from twostack.cli.agg_flag import AggFlag
from twostack.query.options import Options
from twostack.window import Calendar, Duration, Expanding, Span


class Settings(Namespace):
    """Each flag's value, by its name."""

    agg: list[AggFlag]
    windows: dict[str, Options]
    """By their sizes as they were typed."""

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these flags that were used, as keywords."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def live_rules(self) -> dict[str, Any]:
        limits = {name: limit for name in ("lateness", "max_ahead") if (limit := getattr(self, name)) is not ...}
        return self.given("on_late", "algorithm") | limits

    @property
    def keeps_all(self) -> bool:
        return "all" in self.keep

    @property
    def wanted(self) -> list[str]:
        """The names that the header must have."""
        kept = [] if self.keeps_all else self.keep
        return [*(each.columns for each in self.agg), *self.by, *filter(None, [self.on]), *kept]

    @property
    def looks_around(self) -> str | None:
        """The flag, if any, that needs all the rows at once."""
        sizes = [f"--window {text}" for text, each in self.windows.items() if type(each.size) in (Calendar, Expanding)]
        if self.has_size(int, Span):  # a live window knows its rows' times only if its size is a duration
            sizes += [f"--agg {each.name} with no duration as --window" for each in self.agg if each.aggregate.timed]
        return next(iter([f"--{name}" for name in self.given("center", "shift", "step", "at")] + sizes), None)

    def has_size(self, *kinds: type) -> bool:
        return any(isinstance(each.size, kinds) for each in self.windows.values())

    @property
    def needs_duration(self) -> bool:
        """Whether numbers as times would need a unit."""
        is_timed = any(each.aggregate.timed for each in self.agg)
        return is_timed or self.has_size(Duration, Calendar) or str in (type(self.step), type(self.shift))

    @property
    def needs_time(self) -> bool:
        return self.needs_duration or self.has_size(Span) or self.at is not None

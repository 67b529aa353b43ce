"""What the user asked for."""

from argparse import Namespace
from collections.abc import Callable
from functools import cached_property
from typing import Any

from twostack.cli.agg_flag import AggFlag
from twostack.cli.asked import ALERT, WHERE, FeatureFlag, as_set
from twostack.features.lowering import Lowered
from twostack.features.nodes import Window
from twostack.window import Calendar, Duration, Size, Span


class Settings(Namespace):
    """Each flag's value, by its name."""

    asked: list[AggFlag | FeatureFlag]
    sizes: dict[str, Size]
    """Of --window or --span, by how they were typed."""

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these flags that were used, as keywords."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def of_table(self, asked: list[FeatureFlag], text: list[str]) -> "Settings":
        """For reading another table, whose times are like the input's."""
        own = {name: value for name, value in vars(self).items() if name not in ("outline", "wanted")}
        return Settings(**own | {"asked": asked, "text": text, "names": None, "where": None, "alert": None})

    @property
    def agg(self) -> list[AggFlag]:
        return [each for each in self.asked if isinstance(each, AggFlag)]

    @property
    def window_keywords(self) -> dict[str, Any]:
        return self.given("min_periods", "closed", "center", "shift", "skipna", "jit", "resolution")

    def features(self, split: Callable[[str], list[str]]) -> Lowered:
        conditions = [FeatureFlag(name, text) for name, text in ((WHERE, self.where), (ALERT, self.alert)) if text]
        return as_set([*self.asked, *conditions], self.sizes, split, self.window_keywords)

    @cached_property
    def outline(self) -> Lowered:
        """The features, until the header shows whether a comma is part of a name."""
        return self.features(_split)

    @cached_property
    def windows(self) -> list[Window]:
        return [node for node in self.outline.nodes if isinstance(node, Window)]

    @property
    def live_rules(self) -> dict[str, Any]:
        limits = {name: limit for name in ("lateness", "max_ahead") if (limit := getattr(self, name)) is not ...}
        return self.given("on_late", "algorithm") | limits

    @property
    def keeps_all(self) -> bool:
        return "all" in self.keep

    @cached_property
    def wanted(self) -> list[str]:
        """The names that the header must have."""
        lists = [each.columns for each in self.agg]
        others = [str(name) for name in self.outline.columns if name not in _split(",".join(lists))]
        return [*lists, *others, *self.by, *filter(None, [self.on]), *([] if self.keeps_all else self.keep)]

    @property
    def steps_in_time(self) -> bool:
        return isinstance(self.step, str)

    @property
    def looks_around(self) -> str | None:
        """What, if anything, needs all the rows at once."""
        flags = [f"--{name}" for name in self.given("center", "shift", "at")]
        flags += [f"--window {text}" for text, size in self.sizes.items() if isinstance(size, Calendar)]
        for node in self.windows:
            frame = node.frame
            if frame.is_across or frame.step or type(frame.size) is Calendar or self.outline.reaches[node].looks_ahead:
                flags.append(f"feature {self.outline.origins[node].feature!r}")
        return next(iter(flags), None)

    def has_size(self, *kinds: type) -> bool:
        return any(isinstance(each.frame.size, kinds) for each in self.windows)

    @property
    def needs_duration(self) -> bool:
        """Whether numbers as times would need a unit."""
        is_timed = any(each.aggregate.timed for each in self.windows)
        return is_timed or self.has_size(Duration, Calendar) or str in (type(self.step), type(self.shift))

    @property
    def needs_time(self) -> bool:
        is_across = any(each.frame.is_across for each in self.windows)
        return self.needs_duration or self.has_size(Span) or self.at is not None or is_across


def _split(columns: str) -> list[str]:
    return [name.strip() for name in columns.split(",")]

"""What --state keeps. Its journal has a snapshot, and then the rows that were added to that.

A record has three parts: facts as JSON, the snapshot if it is the first, and rows in Arrow's format. While results
are on their way to stdout, one more record holds those.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from twostack import TwostackError
from twostack.cli import migration
from twostack.cli.faults import Refusal, worded
from twostack.cli.feed import Feed
from twostack.cli.journal import Journal, Record
from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.header import FINGERPRINT
from twostack.cli.seen import Seen
from twostack.cli.selection import Selection
from twostack.cli.settings import Settings
from twostack.cli.stepper import Stepper

_UNPRINTED = b'{"unprinted"'
_FEWEST_BYTES = 1 << 18
"""A journal is not begun again before it has gained this much, or as much as it began with."""


class State:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._settings, self._journal = settings, journal
        self._unlike: set[Any] = set()
        self.facts: dict[str, Any] = {}
        """What the last record says. The reader and the output keep their places here."""
        data = journal.read()
        self._first_format = data if data and data.startswith(b"PK") else None
        with self._blaming():
            self._records = [] if data is None or self._first_format else list(journal.records(data))
            self._unprinted = [record for record in self._records[-1:] if record[0].startswith(_UNPRINTED)]
            self._records = [record for record in self._records if not record[0].startswith(_UNPRINTED)]
            self.facts = json.loads(self._records[-1][0]) if self._records else {}
        if self._first_format:
            self.facts["reader"] = {"tidies": False}

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        path, fix = self._settings.state, "name another file, or delete this one to start afresh"
        try:
            yield
        except TwostackError as error:
            raise Refusal(f"--state {path} does not fit these options ({worded(error)}): {fix}") from None
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError):
            raise Refusal(f"--state {path} is damaged, or is no state: {fix}") from None

    def resume(self, layout: Layout, feed: Feed, selection: Selection, *, rereads: bool) -> None:
        """Put them as they were when the last run ended."""
        self._titles = layout.titles
        self._feed, self.seen = feed, Seen(layout, self._settings, feed, self._unlike, rereads=rereads)
        self._columns = [*map(str, feed.features.lowered.columns), *[TIME] * bool(layout.time), FINGERPRINT]
        self._rows: list[pl.DataFrame] | None = []
        """Those since the last record; None if a snapshot would be smaller."""
        self._keys = [layout.fields[name].title.lower() for name in layout.keys]
        self._job = repr([feed.features, feed.rules])
        self._values = {"clock": feed, "floor": self.seen, "began": selection}
        self._sets = {"inputs": self.seen.inputs, "firing": selection.firing}
        if isinstance(feed, Stepper):
            self._values |= {"due": feed, "lag": feed}
            self._sets["active"] = feed.active
        with self._blaming():
            if self._first_format:
                migration.restore(self._first_format, layout, feed, self.seen)
            elif self._records:
                self._replay()
        self._saved_sets = {name: set(keys) for name, keys in self._sets.items()}
        self._base = sum(map(len, self._records[0])) if self._records else 0
        self.is_current = bool(self._records) and self.facts["job"] == self._job
        """Whether records can be added to the journal as it is."""
        self.seen.resume()

    def _replay(self) -> None:
        feed, facts = self._feed, self.facts
        if facts["keys"] != self._keys:
            raise Refusal(f"it was saved with the keys {', '.join(facts['keys']) or '(none)'}")
        is_same = facts["job"] == self._job or len(self._records) == 1 or feed.on != TIME
        live = feed.live if is_same else feed.features.live(lateness=None, max_ahead=None, on_late="drop")
        live.restore(self._records[0][1])
        for name, owner in self._values.items():
            setattr(owner, name, facts.get(name))
        for text, snapshot, table in self._records:
            for name, (gone, come) in json.loads(text)["changes"].items():
                keys = self._sets.get(name, {})
                for key in gone:
                    del keys[key]
                keys.update(dict.fromkeys(come))
            if (rows := pl.read_ipc(table)).height:
                self.seen.add(rows)
                if not snapshot:
                    feed.replay(live, rows)
        if live is not feed.live:
            feed.live.restore(live.snapshot())
        if isinstance(feed, Stepper):
            feed.resume(is_following=self._settings.follow)

    def add(self, rows: pl.DataFrame, dropped: pl.Series | None) -> None:
        """Rows that the feed has answered."""
        rows = rows.select(*dict.fromkeys(self._columns))
        self.seen.add(rows := rows if dropped is None else rows.filter(~dropped))
        if self._rows is not None:
            self._rows.append(rows)

    def spare_memory(self) -> None:
        if self._rows and sum(each.estimated_size() for each in self._rows) > max(self._base, _FEWEST_BYTES):
            self._rows = None

    def unprinted(self) -> Iterator[pl.DataFrame]:
        """The results that a killed run had counted, and may not have printed."""
        for facts, _, table in self._unprinted:
            if list((titles := json.loads(facts)["unprinted"]).items()) != list(self._titles.items()):
                columns = ", ".join(titles.values())
                raise Refusal(
                    f"--state holds results that a killed run may not have printed: ask once more for {columns}"
                )
            yield pl.read_ipc(table)

    def save(self) -> None:
        if self._rows is None or not self.is_current:
            self._begin_again()
        else:
            self._journal.append(self._news())
            self._keep_news()

    @contextmanager
    def printing(self, results: pl.DataFrame) -> Iterator[None]:
        """Save it all before the block, which prints these. If that fails, so does the saving."""
        facts = json.dumps({"unprinted": self._titles}).encode()
        self._journal.append(self._news(), (facts, b"", _arrow(results.select(*self._titles))))
        self._journal.keep(2)
        try:
            yield
        except Exception:
            self._journal.keep(0)
            raise
        self._keep_news()

    def _news(self) -> Record:
        rows, self._rows = pl.concat(self._rows or [pl.DataFrame()], how="vertical_relaxed"), []
        return self._record(b"", rows)

    def _keep_news(self) -> None:
        self._journal.keep(1)
        if self._journal.size - self._base > max(self._base, _FEWEST_BYTES):
            self._begin_again()

    def _begin_again(self) -> None:
        self._saved_sets = {name: set() for name in self._sets}
        self._journal.begin_with(self._record(self._feed.live.snapshot(), self.seen.recent()))
        self._base, self._rows, self.is_current = self._journal.size, [], True
        self._records, self._first_format = [], None

    def _record(self, snapshot: bytes, rows: pl.DataFrame) -> Record:
        changes = {}
        for name, keys in self._sets.items():
            saved, self._saved_sets[name] = self._saved_sets[name], set(keys)
            changes[name] = list(saved.difference(keys)), [key for key in keys if key not in saved]
        self.facts |= {name: getattr(owner, name) for name, owner in self._values.items()}
        self.facts |= {"job": self._job, "keys": self._keys, "changes": changes}
        return json.dumps(self.facts).encode(), snapshot, _arrow(rows)


def _arrow(rows: pl.DataFrame) -> bytes:
    rows.write_ipc(file := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
    return file.getvalue()

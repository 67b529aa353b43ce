"""What the user should know of a run that goes on."""

import time

from twostack.cli.faults import BadRow, tell


class Notes:
    """Each is told once, though a file may be read again."""

    def __init__(self, *, skips: bool) -> None:
        self.skips = skips
        self._told: set[object] = set()
        self.quiet_until = 0.0
        self.reset()

    def reset(self) -> None:
        self.dropped = self.skipped = self.seen = self.taken = 0

    def tell(self, subject: object, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            tell(text)

    def close(self) -> None:
        for count, text in (
            (self.skipped, "skipped {} bad row{}"),
            (self.dropped, "dropped {} row{} that came too late"),
            (self.seen, "passed over {} row{} that --state had counted already"),
        ):
            if count:
                tell(text.format(count, "s" * (count > 1)))


class Remarks:
    """The notes on one input."""

    def __init__(self, notes: Notes, name: str, *, is_pipe: bool, lines_done: int = 0) -> None:
        self._notes, self.name, self.is_pipe, self.unit = notes, name, is_pipe, "line"
        self._lines_done = lines_done

    def note(self, subject: str, line: int, text: str) -> None:
        self._notes.tell((self.name, subject), f"{self.name}, {self.unit} {line}: {text}")

    def located(self, fault: BadRow) -> str:
        return f"{self.name}, {self.unit} {fault}"

    def refuse(self, fault: BadRow) -> None:
        """Raise it, unless bad rows are skipped. Then the first is told, and one more with each power of ten."""
        count = sum(line > self._lines_done for line in fault.bad_lines)
        if fault.bad_lines and not count:
            return
        if not (self._notes.skips and count):
            raise fault from None
        self._notes.skipped += count
        self._notes.tell(len(str(self._notes.skipped)), f"skipping {self.located(fault)}")

    def drop(self, lines: list[int]) -> None:
        """The first is told, and one more with each power of ten or, on a feed that runs long, each minute."""
        notes = self._notes
        notes.dropped += len(lines)
        if len(str(notes.dropped)) > len(str(notes.dropped - len(lines) or "")) or time.monotonic() > notes.quiet_until:
            tell(f"dropping {self.name}, {self.unit} {lines[-1]}: it came too late ({notes.dropped:,} so far)")
            notes.quiet_until = time.monotonic() + 60

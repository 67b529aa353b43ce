"""What the user should know of a run that goes on."""

from twostack.cli.faults import BadRow, tell


class Notes:
    """Each is told once, though a file may be read again."""

    def __init__(self, *, skips: bool) -> None:
        self.skips = skips
        self.dropped = self.skipped = 0
        self._told: set[object] = set()

    def tell(self, subject: object, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            tell(text)

    def close(self) -> None:
        for count, text in (
            (self.skipped, "skipped {} bad row{}"),
            (self.dropped, "dropped {} row{} that came too late"),
        ):
            if count:
                tell(text.format(count, "s" * (count > 1)))


class Remarks:
    """The notes on one input."""

    def __init__(self, notes: Notes, name: str, *, is_pipe: bool) -> None:
        self._notes, self.name, self.is_pipe, self.unit = notes, name, is_pipe, "line"

    def note(self, subject: str, line: int, text: str) -> None:
        self._notes.tell((self.name, subject), f"{self.name}, {self.unit} {line}: {text}")

    def located(self, fault: BadRow) -> str:
        return f"{self.name}, {self.unit} {fault}"

    def refuse(self, fault: BadRow) -> None:
        """Raise it, unless bad rows are skipped. Then the first is told, and one more with each power of ten."""
        if not (self._notes.skips and fault.bad_lines):
            raise fault from None
        self._notes.skipped += len(fault.bad_lines)
        self._notes.tell(len(str(self._notes.skipped)), f"skipping {self.located(fault)}")

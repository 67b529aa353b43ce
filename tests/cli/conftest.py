import csv
import io
import sys
from dataclasses import dataclass

import pytest

from twostack.cli import main
from twostack.cli.reading import inputs, reader


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out, newline="")))

    def column(self, index=-1):
        return [row[index] for row in self.rows[1:]]

    def says(self, *words):
        """Whether it was refused, in one line that has all these words."""
        assert self.status == 2, self.out
        assert self.err.count("\n") == 1 and self.err[:-1].isprintable()
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command in a fresh folder, on text or bytes given as a file or on stdin."""
    monkeypatch.chdir(tmp_path)

    def run(data, *arguments, stdin=False):
        path = tmp_path / "in.csv"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        words = [word for each in arguments for word in (each.split() if isinstance(each, str) else each)]
        with path.open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            status = main(["-" if stdin else "in.csv", *words])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def chunk_bytes(monkeypatch):
    """Sets how much is read at once, so that a small input has many blocks and is streamed."""

    def choose(size):
        monkeypatch.setattr(inputs, "CHUNK_BYTES", size)
        monkeypatch.setattr(inputs, "_PIPE_BYTES", size)
        monkeypatch.setattr(reader, "SAMPLE_ROWS", 2)

    return choose

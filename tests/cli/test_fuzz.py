"""Whatever comes in, the command answers rightly or refuses in one line."""

import csv
import gzip
import io
import random
import re

import pytest

from twostack import Aggregate, TwostackError
from twostack.aggregates import BUILTINS
from twostack.cli.agg_flag import parse_agg
from twostack.cli.arguments import parse
from twostack.cli.faults import BadRow
from twostack.cli.notes import Notes, Remarks
from twostack.cli.reading.body import Body
from twostack.cli.reading.header import LINE, Header
from twostack.cli.reading.splitter import Splitter

SAMPLES = [
    b"time,k,x\n2025-03-11 09:05:00,a,1.5\n2025-03-11 09:06:00,b,2\n2025-03-11 09:07:00,a,NA\n",
    b'Title\r\n\r\nTime;K;X\r\n13/03/2025 9:05 PM;"\xe9;";1.234,5\r\n01/04/2025;b;2\r\n',
    b'{"time":"2025-03-11T09:05:00Z","k":"a","x":1}\n{"time":"2025-03-11T09:06:00+01:00","k":7,"x":[2.5]}\n',
    "time\tk\tx\n1 Jan 2025\ta\t1\n2 Jan 2025\tb\t2\n".encode("utf-16"),
]
SPLINTERS = [*(bytes([byte]) for byte in b'",;\t\n\r\0 -.:/{}[]\\e09\xff\xc3'), b"\\ud800", b"9" * 25, b"null", b"Z"]


def damaged(data, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        data = data[:at] + chance.choice([b"", *SPLINTERS]) + data[at + chance.choice([0, 0, 1, 1, 6]) :]
    return data


@pytest.mark.parametrize("seed", range(4))
def test_damaged_input_is_answered_or_refused(command, chunk_bytes, seed):
    chance = random.Random(seed)
    for _ in range(60):
        data = damaged(chance.choice(SAMPLES), chance)
        data = damaged(gzip.compress(data, mtime=0), chance) if chance.random() < 0.05 else data
        job = f"--window {chance.choice(['2', '1h'])} --by k --agg {chance.choice(['sum', 'max', 'last', 'nunique'])}:x"
        chunk_bytes(1 << 20)
        whole = command(data, job)
        assert whole.status == 0 or whole.says(), data
        chunk_bytes(chance.choice([20, 50]))
        streamed = command(data, job)
        assert streamed.status == 0 or streamed.says(), data
        if (
            whole.status == streamed.status == 0 and whole.rows[0] == streamed.rows[0]
        ):  # the top of JSON names its columns
            assert whole.out == streamed.out, data
        piped = command(data, job, stdin=True)
        piped.err = re.sub(".*so far, unknown column.*\n", "", piped.err)
        assert piped.status == 0 or piped.says(), data


SETTINGS = parse(["-", "--window=1", "--agg=last:name"])


def split(texts, names, skips):
    """All that comes of the texts: headers, rows with their lines, and a fault or the count of them."""
    notes, found = Notes(skips=skips), []
    remarks = Remarks(notes, "input", is_pipe=False)
    try:
        for piece in Splitter(Body(Header(names, 1, ","), SETTINGS, remarks, waits=False), remarks).pieces(iter(texts)):
            if isinstance(piece, Header):
                found.append(piece)
            else:
                found += [(*((cell or "").strip() for cell in cells), line) for *cells, line in piece.rows()]
    except BadRow as fault:
        return found, str(fault)
    return found, notes.skipped


def splitters_agree(monkeypatch, cases):
    quick = [split(*case) for case in cases]
    monkeypatch.setattr(Splitter, "_cells", lambda *_: None)
    for case, found in zip(cases, quick, strict=True):
        assert found == split(*case), case


def test_both_splitters_agree_on_quotes(monkeypatch):
    chance = random.Random(0)
    cells = [
        "a",
        "",
        " ",
        "b c",
        '"a"',
        '""',
        '"a,b"',
        '"a\nb"',
        '"a""b"',
        'a"',
        '"a"b',
        '"a"b"c"',
        ' "a"',
        '"',
        'a"b"',
        "\x00",
    ]
    texts = ["".join(",".join(chance.choices(cells, k=2)) + "\n" for _ in range(2)).encode() for _ in range(1000)]
    splitters_agree(monkeypatch, [([b"a,a\n", text], ["name"] * 2, False) for text in texts])


def test_both_splitters_agree_on_odd_rows_among_plain_ones(monkeypatch):
    monkeypatch.setattr("twostack.cli.reading.splitter._FEWEST_PLAIN_ROWS", 10)
    chance, cases = random.Random(0), []
    odd = [
        "",
        "",
        " ",
        ",",
        ",,",
        "# a,b",
        "#1,2",
        "name,x",
        " name,x",
        "x,name",
        "name,x,y",
        "p,q",
        ",q",
        "a",
        "a,1,2",
        "a,1,",
        '"a\n\nb",1',
        ",1",
        "a,",
        "\np,q",
        '"',
        "\n,q",
    ]
    for _ in range(200):
        names = chance.choice([["name", "x"], ["name", "x"], ["name", "x", ""], ["", "name"], ["name"]])
        plain = chance.choice(["a,1", "a,1", "1,a", "a,1,", "a,b", "a,1\n", '"a\nb",1'] if len(names) > 1 else ["1"])
        lines = "".join((chance.choice(odd) if chance.random() < 0.04 else plain) + "\n" for _ in range(120))
        lines, cut = lines.encode().splitlines(True), chance.randrange(120)
        cases.append(([b"".join(lines[:cut]), b"".join(lines[cut:])], names, chance.random() < 0.8))
    splitters_agree(monkeypatch, cases)


def test_any_text_comes_back_as_a_key(command, chunk_bytes):
    chance = random.Random(0)
    keys = ["k" + "".join(chance.choices("ab,;\t\"'\n é上\x1b\\#", k=chance.randint(0, 6))) + "k" for _ in range(60)]
    for separator, encoding, size in [(",", "utf-8", 1 << 20), (";", "utf-16", 64), ("\t", "utf-8", 33)]:
        chunk_bytes(size)
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([(LINE, "x"), *((key, 1) for key in keys)])
        assert command(text.getvalue().encode(encoding), f"--window 1 --by {LINE} --agg sum:x").column(0) == keys


def test_any_request_is_parsed_or_refused():
    chance = random.Random(0)
    names = [*BUILTINS, "p99", "P0", "p101", "p1.2.3", "p" + "9" * 5000, "", "maxx", "\0"]
    keys = ["q", "alpha", "ddof", "sep", "precision", "accuracy", "interpolation", "aggregate", "self", "é", ""]
    values = ["0.5", "1", "-1", "nan", "1e999", "9" * 400, "lower", "':'", '"', "", "(", ")", ","]
    parsed = 0
    for _ in range(5000):
        parameters = ",".join(f"{chance.choice(keys)}={chance.choice(values)}" for _ in range(chance.randint(0, 2)))
        text = (
            chance.choice(names) + chance.choice([f"({parameters})", "", "("]) + chance.choice([":x", ":a):b", ":", ""])
        )
        try:
            parsed += isinstance(parse_agg(text).aggregate, Aggregate)
        except TwostackError as error:
            assert str(error)
    assert parsed > 500

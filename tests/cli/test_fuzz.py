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
from twostack.cli.reading.delimited import _Splitter
from twostack.cli.reading.header import LINE, Header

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


def split(texts, width):
    try:
        remarks = Remarks(Notes(skips=False), "input", is_pipe=False)
        body = Body(Header(["name"] * width, 1, ","), SETTINGS, remarks, waits=False)
        blocks = _Splitter(body, remarks).pieces(iter([b"a,a\n", *texts]))
        return [
            tuple(cell.strip() if cell else "" for cell in row[:-1]) + row[-1:]
            for block in blocks
            for row in block.rows()
        ]
    except BadRow as fault:
        return fault.line


def test_both_splitters_agree(monkeypatch):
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
        "\0",
    ]
    texts = ["".join(",".join(chance.choices(cells, k=2)) + "\n" for _ in range(2)).encode() for _ in range(1500)]
    fast = [split([text], 2) for text in texts]
    monkeypatch.setattr(_Splitter, "_regular", lambda *_: None)
    for text, rows in zip(texts, fast, strict=True):
        assert rows == split([text], 2), text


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

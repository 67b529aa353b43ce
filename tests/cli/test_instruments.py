"""Files as loggers, exchanges and servers write them."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

LOGGER = """\
"TOA5","Site","CR1000","1","OS","CPU:x.CR1","2","Met"
"TIMESTAMP","RECORD","Air_Avg"
"TS","RN","Deg C"
"","","Avg"
"2024-04-06 13:30:00",0,10
"2024-04-06 13:45:00",1,"NAN"
"2024-04-06 14:00:00",2,14
"""
QUOTES = "Price,Close,Volume\nTicker,ACME,ACME\nDate,,\n2024-01-02,10.0,500\n2024-01-03,12.0,700\n2024-01-04,17.0,600\n"
BUOY = """\
#YY  MM DD hh mm WSPD
#yr  mo dy hr mn m/s
2022 06 05 13 00  8.0
2022 06 05 12 50   MM
2022 06 05 12 40  4.0
2022 06 05 12 30  2.0
"""
GAUGE = "# 1 site\n# q: flow, in cfs\nagency\tsite\tdatetime\tq\n5s\t15s\t20d\t14n\nUS\t01\t2024-01-01 00:00\t3\n"
ANNOTATIONS = (
    "#group,false,false,false,false,true\n#datatype,string,long,dateTime:RFC3339,double,string\n#default,_result,,,,\n"
)
ANNOTATED = ANNOTATIONS + ",result,table,_time,_value,_field\n"
TABLES = f"{ANNOTATED},,0,2024-01-01T00:00:00Z,1.5,a\n,,0,2024-01-01T00:00:10Z,2.5,a\n\n"
TABLES += f"{ANNOTATED},,1,2024-01-01T00:00:00Z,3,b\n"
WEB = "#Software: a server 10.0\n#Date: 2024-01-01 00:00:00\n#Fields: date time {}\n2024-01-01 00:00:0{} {}\n"
NESTED = "".join(
    json.dumps({"ts": 1700000000 + i, "request": {"host": host}, "ms": ms}) + "\n"
    for i, (host, ms) in enumerate([("a.example", 5), ("b.example", 1), ("a.example", 2)])
)
SUM = "--window 9d --agg sum:x"
FILES = {
    "units and processing": (LOGGER, "--window 1h --agg mean:Air_Avg", [10, 10, 12]),
    "three rows of header": (QUOTES, "--window 2d --agg mean:Close", [10, 11, 14.5]),
    "the name of the index": (QUOTES, "--window 2d --on Date --agg mean:Close", [10, 11, 14.5]),
    "formats under the names": (GAUGE, "--window 1h --agg sum:q", [3]),
    "annotated tables": (TABLES, "--window 2 --by _field --agg count:_value", [1, 2, 1]),
    "names after a mark": ("# t,x\n2024-01-01,1\n# restarted, see log\n# ok\n2024-01-02,2\n", SUM + " --on t", [1, 3]),
    "a row commented out": ("t,x\n2024-01-01,1\n#2024-01-02,8\n2024-01-03,2\n", SUM, [1, 3]),
    "keys with a mark": ("k,x\nann,1\n#news,2\n%,4\n", "--window 3 --min-periods 1 --agg sum:x", [1, 3, 7]),
    "names after a directive": (WEB.format("path x", 1, "/a 5") + WEB.format("x path to", 2, "7 /b me"), SUM, [5, 12]),
    "a directive in a cell": (
        "#path\tconn\n#fields\tts\tx\n#types\ttime\tcount\n1.5\t2\n2.5\t3\n#close\t2024-01-01-00-00-00\n",
        SUM + " --on ts --time-unit s",
        [2, 5],
    ),
    "runs of spaces": ("# the x of each day\n  t           x\n 2024-01-01   1\n 2024-01-02\t 20 \n", SUM, [1, 21]),
    "a table between": ("t,x\n2024-01-01,1\n\nt,y\n2024-01-02,8\n\ny,x,t\n0,2,2024-01-03\n", SUM, [1, 3]),
    "a footer": ("t,x\n2024-01-01,1\n\nEnd of report\n", SUM, [1]),
    "no header": (
        "1700000000000,10.0,11.5\n1700000060000,11.5,12.5\n1700000120000,12.5,14.5\n",
        "--names t,open,close --on t --time-unit ms --window 2min --agg mean:close",
        [11.5, 12, 13.5],
    ),
    "nested fields": (NESTED, "--window 1min --on ts --time-unit s --by request.host --agg max:ms", [5, 1, 5]),
    "dotted keys": ('{"a.b":1}\n{"a":{"b":2}}\n{"a":3}\n', "--window 1 --agg sum:a.b", [1, 2, None]),
    "a field that comes late": ('{"k":1}\n' * 1001 + '{"a":{"b":2}}\n', "--window 1 --agg sum:a.b --above 0", [2]),
}
FILES_ONLY = {
    "five columns of time": (BUOY, "--window 30min --missing MM --on #YY,MM,DD,hh,mm --agg mean:WSPD", [6, 3, 3, 2]),
    "a table far down": ("t,y\n" + "2024-01-01,8\n" * 1100 + "\nt,x\n2024-01-02,2\n", SUM, [2]),
    "local months": (
        "time,kwh\n2023-01-31T21:30:00Z,1\n2023-01-31T22:30:00Z,2\n",
        "--window 1mo --step 1mo --tz Europe/Helsinki --agg sum:kwh",
        [1, 2],
    ),
}


def numbers(outcome):
    return [float(cell) if cell else None for cell in outcome.column()]


@pytest.mark.parametrize("name", FILES | FILES_ONLY)
def test_files(command, chunk_bytes, name):
    text, flags, expected = (FILES | FILES_ONLY)[name]
    for size in 1 << 20, max(len(text) // 3, 120):
        chunk_bytes(size)
        assert numbers(command(text, flags)) == expected
    if name in FILES:
        assert numbers(command(text, flags, stdin=True)) == expected


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("units and processing", "line 3: taken for the first of 2"),
        ("a row commented out", "line 3: taken for a comment"),
        ("a table between", "line 4: skipped"),
        ("a table far down", "line 1103: all above"),
    ],
)
def test_what_could_be_data_gets_a_note(command, name, words):
    assert words in command(*(FILES | FILES_ONLY)[name][:2]).err


@pytest.mark.parametrize("middle", ["# a comment\n", "t,x\n", "\nt,y\n2024-01-01,9\nt,x\n"])
def test_a_long_table_is_watched_throughout(command, middle):
    rows = "2024-01-01,1\n" * 50
    assert numbers(command("t,x\n" + rows + middle + rows, SUM)) == list(range(1, 101))


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("t,x\n2024-01-01,1\n\nwhen,what\n2024-01-02,2\n", SUM, ["line 4", "'when'"]),
        ("t,x\n2024-01-01,1\n\nwhen,what\n2024-01-02,NA\n", SUM, ["line 4", "'when'"]),
        ("t,x\n2024-01-01,1\n\nwhen,what\nso,so\n", SUM + " --on t", ["line 4", "'when'"]),
        ("k,x\na,1\n\nk,oops\n", "--window 1 --agg sum:x", ["line 4", "'oops'"]),
        ("x\n1\n#DIV/0!\n", "--window 1 --agg sum:x", ["line 3"]),
        ("t,x\n2024-01-01,1\n\nday,x\n2024-01-02,2\n", SUM, ["unknown column 't'"]),
        ("1,2,3\n", "--window 1 --names a,x --agg sum:x", ["2 names", "3 cells"]),
        ("y,m,d,x\n2024,,1,1\n", SUM + " --on y,m,d", ["line 2", "'2024-?-01'"]),
        (NESTED, "--window 1 --by request.hots --agg sum:ms", ["did you mean 'request.host'"]),
        ("t,x\n2024-03-31 02:30,1\n", SUM + " --tz Europe/Berlin", ["line 2", "never came"]),
        ("t,x\n2024-03-31,1\n", SUM + " --tz Berlin", ["--tz 'Berlin'"]),
        ("t,x\n2024-03-31,1\n", SUM + " --step 1d --keep x", ["--keep"]),
    ],
)
def test_what_is_unclear_is_refused(command, text, flags, words):
    assert command(text, flags).says(*words)


def test_a_time_in_six_columns(command):
    outcome = command("y,mo,d,h,mi,s,x\n98,1,2,3,4,5.25,1\n,,,,,,2\n", SUM, "--on y,mo,d,h,mi,s")
    assert outcome.rows == [["y_mo_d_h_mi_s", "x_sum"], ["1998-01-02 03:04:05.250", "1"], ["", ""]]


@pytest.mark.parametrize("size", [1 << 20, 60])
@pytest.mark.parametrize(
    ("minutes", "copies", "direction"), [(60, 1, 1), (60, 2, 1), (30, 2, 1), (7, 1, 1), (60, 1, -1), (20, 1, -1)]
)
def test_the_order_of_rows_settles_the_repeated_hour(command, chunk_bytes, size, minutes, copies, direction):
    chunk_bytes(size)
    start, zone = datetime(2023, 11, 5, 3, tzinfo=UTC), ZoneInfo("America/New_York")
    times = [(start + timedelta(minutes=k)).astimezone(zone) for k in range(0, 301, minutes) for _ in range(copies)]
    text = "t,x\n" + "".join(f"{time:%F %R},1\n" for time in times[::direction])
    assert command(text, SUM, "--tz America/New_York").column(0) == list(map(str, times[::direction]))


def test_numbers_take_a_zone_too(command):
    outcome = command("t,x\n1700000000.1,1\n", SUM, "--on t --time-unit s --tz Asia/Tokyo")
    assert outcome.column(0) == ["2023-11-15 07:13:20.100+09:00"]


@pytest.mark.parametrize("stdin", [False, True])
def test_kept_columns_are_as_written(command, stdin):
    text = "id,t,x,note\n007,2024-01-01,-1.50e0,NA\n8,2024-01-02,2,\n"
    expected = "t,id,x,note,x_sum\n2024-01-01,007,-1.50e0,NA,-1.5\n2024-01-02,8,2,,0.5\n"
    assert command(text, SUM, "--keep all", stdin=stdin).out == expected
    assert command(text, SUM, "--keep note,id", stdin=stdin).rows[1] == ["2024-01-01", "NA", "007", "-1.5"]


def test_several_inputs_are_read_as_one(command, chunk_bytes, tmp_path):
    (tmp_path / "b.csv").write_text("Title\nX;T\n0,5;2024-01-02\n")
    (tmp_path / "c.jsonl").write_text('{"t":"2024-01-03 12:00","x":2}\n')
    pl.DataFrame({"t": [datetime(2024, 1, 4)], "x": pl.Series([4], dtype=pl.Int8)}).write_parquet(tmp_path / "d")
    for size in 1 << 20, 64:
        chunk_bytes(size)
        assert numbers(command("t,x\n2024-01-01,1\n", "b.csv c.jsonl", SUM, "d")) == [1, 1.5, 3.5, 7.5]
    assert numbers(command("t,x\n", "b.csv", SUM, stdin=True)) == [0.5]
    assert command("t,x\n2025-01-01,1\n", "b.csv", SUM, stdin=True).says("b.csv, line 3", "too late")


@pytest.mark.parametrize("stdin", [False, True])
def test_bad_rows_are_skipped_and_counted(command, stdin):
    bad = ["2024-01-01,oops\n", "2024-02-30,5\n", "2024-01-01,5,5\n", '2024-01-01,"5"5\n', "never,5\n"]
    text = "t,x\n" + "".join("2024-01-01,1\n" + row for row in bad * 8) + '2024-01-01,"5\n2024-01-01,1\n'
    outcome = command(text, SUM, "--on t --on-error skip", stdin=stdin)
    assert numbers(outcome) == list(range(1, 42))
    assert outcome.err.count("skipping") == 2 and outcome.err.endswith("skipped 41 bad rows\n")


def test_skipping_covers_json_and_wrong_years_but_no_ambiguity(command):
    text = 'starting\n{"t":"2024-01-01","x":1}\n{"t":\n{"t":"2204-01-01","x":8}\n{"t":"2024-01-02","x":2}\n'
    assert numbers(command(text, SUM, "--on-error skip", stdin=True)) == [1, 3]
    assert command("t,x\n01/02/2024,1\n", SUM, "--on-error skip").says("ambiguous")


def test_a_pipe_mixes_rows_and_durations(command):
    outcome = command("t,x\n2024-01-01,1\n2024-01-02,2\n", "--window 1", SUM, stdin=True)
    assert outcome.rows[2] == ["2024-01-02", "2", "3"]


def test_a_plot_has_dates_and_gaps(command, monkeypatch):
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, *_, **__: drawn.extend(self.axes[0].lines))
    text = "t,x\n" + "".join(f"{1700000000 + 60 * k},1\n" for k in [0, 1, 2, 3, 50, 51, 52])
    assert command(text, "--window 1 --on t --time-unit s --agg max:x --plot o.png").status == 0
    for x, y in (line.get_data() for line in drawn):
        assert str(x[0]).startswith("2023-11-14T22:13:20") and (y != y).nonzero()[0].tolist() == [4]
    assert len(drawn) == 2

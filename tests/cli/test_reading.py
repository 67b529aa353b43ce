"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import io
import json
import re
import unicodedata
from datetime import datetime, timedelta

import openpyxl
import polars as pl
import pytest

from twostack.cli.reading.header import MAX_COLUMNS
from twostack.cli.reading.text import MAX_LINE_BYTES

TIMES = [datetime(2025, 3, 11, 9, 5) + timedelta(hours=13 * row) for row in range(6)]
ROWS = list(zip(TIMES, ["Süd", "007", "Süd", "NA", "007", "Süd"], [47.25, 1200.5, 3.0, -8.5, None, 0.125], strict=True))
JOB = "--window 2d --by site --agg sum:db"
EXPECTED = """\
time,site,db_sum
2025-03-11 09:05:00,Süd,47.25
2025-03-11 22:05:00,007,1200.5
2025-03-12 11:05:00,Süd,50.25
2025-03-13 00:05:00,NA,-8.5
2025-03-13 13:05:00,007,1200.5
2025-03-14 02:05:00,Süd,3.125
"""


def table(separator=",", time="%Y-%m-%d %H:%M:%S", number=str, missing="", header="time,site,db", cell="{}"):
    rows = [header.split(",")] + [[f"{t:{time}}", k, missing if x is None else number(x)] for t, k, x in ROWS]
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in rows)


def workbook(*sheets):
    book = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet {index}")
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


CLEAN = table()
HEADER = ["time", "site", "db"]
JSON_LINES = "".join(json.dumps({"time": str(t), "site": k, "db": x}) + "\n" for t, k, x in ROWS)
SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "utf-16-be": ("\N{BYTE ORDER MARK}" + CLEAN).encode("utf-16-be"),
    "utf-16 with crlf": table("\t").replace("\n", "\r\n").encode("utf-16"),
    "nfd": CLEAN.replace("Süd", unicodedata.normalize("NFD", "Süd"), 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n\n"),
    "titles": 'Survey "A", 2025\nUnit,dB\nUnit,dB,\n\n' + CLEAN,
    "units": CLEAN.replace("\n", "\n,,dB(A)\n", 1),
    "no units": CLEAN.replace("\n", "\n,,-\n", 1),
    "sep line": "sep=;\n" + table(";"),
    "header case": table(header="time , SITE,dB "),
    "header on two lines": table(header='time,"site\n",db'),
    "tabs": table("\t"),
    "bars": table("|"),
    "spaces": table(" , "),
    "quotes": table(cell='"{}"'),
    "quotes after spaces": table(", ", cell='"{}"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator in header": CLEAN.replace("\n", ",\n", 1),
    "notes": CLEAN.replace("\n", ',"a,\n""b"""\n'),
    "inches": CLEAN.replace("\n", ',5" pipe\n'),
    "decimal commas": table(";", number=lambda x: str(x).replace(".", ",")),
    "thousands": table(number=lambda x: f'"{x:,}"'),
    "thousands points": table(";", number=lambda x: f"{x:,}".translate({44: 46, 46: 44})),
    "thousands spaces": table(";", number=lambda x: f"{x:,}".translate({44: 160, 46: 44})),
    "exponents": table(number=lambda x: f"{x:E}"),
    "minus sign": CLEAN.replace(",-", ",\N{MINUS SIGN}"),
    **{marker: table(missing=marker) for marker in ("NA", "n/a", "NaN", "null", "#N/A", "-", " ")},
    **{
        form: table(";", form)
        for form in (
            *("%Y-%m-%dT%H:%M:%S.000", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d.%m.%y %H:%M:%S", "%Y%m%dT%H%M%S"),
            *("%d %b %Y %H:%M", "%B %d, %Y %I:%M %p", "%a, %d %b %Y %H:%M:%S", "%Y-%m-%d %H:%M:%S,000"),
        )
    },
    "json lines": JSON_LINES,
    "json lines by Python": JSON_LINES.replace("null", "NaN").replace("\n", "\n\n"),
}
FILES_ONLY = {
    **{form: table(";", form) for form in ("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M")},
    "parquet": parquet(pl.DataFrame(ROWS, HEADER, orient="row")),
    "xlsx": workbook([["Notes"]], [["Survey"], [], HEADER, *ROWS[:2], [], *ROWS[2:]]),
}


@pytest.mark.parametrize("name", SAVED | FILES_ONLY)
@pytest.mark.parametrize("size", [1 << 20, 48])
def test_gives_the_clean_result(command, chunk_bytes, monkeypatch, name, size):
    chunk_bytes(size)
    monkeypatch.setattr("twostack.cli.reading.parquet.BLOCK_ROWS", size // 12)
    assert command((SAVED | FILES_ONLY)[name], JOB).rows == [line.split(",") for line in EXPECTED.splitlines()]


@pytest.mark.parametrize("name", SAVED)
def test_a_pipe_is_read_alike(command, name):
    assert command(SAVED[name], JOB, stdin=True).out == EXPECTED


def test_rows_out_of_order_keep_their_places(command, chunk_bytes):
    chunk_bytes(48)
    order = [0, 1, 2, 3, 6, 5, 4]
    shuffled = "".join(CLEAN.splitlines(True)[line] for line in order)
    assert command(shuffled, JOB).out == "".join(EXPECTED.splitlines(True)[line] for line in order)


@pytest.mark.parametrize("on", ["", "--on date,time"])
def test_date_and_time_apart(command, on):
    text = table(time="%d.%m.%Y,%H:%M").replace("time", "date,time")
    assert command(text, JOB, on).out == "date_" + EXPECTED


@pytest.mark.parametrize(("last", "words"), [(",11:00,2", "'11:00' has no date"), ("Total,,1", "row of totals")])
def test_half_a_time_is_not_lost(command, last, words):
    assert command(f"date,time,x\n2025-01-01,10:00,1\n{last}\n", "--window 1h --agg sum:x --on date,time").says(words)


def test_a_column_that_may_be_the_time_of_day_is_asked_about(command):
    assert command("day,start,x\n2025-01-01,10:00,1\n", "--window 1h --agg sum:x").says("--on 'day,start'")


def times(command, *cells, flags=()):
    return command("t;x\n" + "".join(f"{cell};1\n" for cell in cells), "--on t --window 1h --agg sum:x", flags)


@pytest.mark.parametrize("size", [1 << 20, 16])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2024", "01/03/2024", "01/13/2024"], ["2024-01-02", "2024-01-03", "2024-01-13"]),
        (["01/02/2024", "01/03/2024", "13/03/2024"], ["2024-02-01", "2024-03-01", "2024-03-13"]),
        (["3/3/2024"], ["2024-03-03"]),
        (["20240131", "", "20240201"], ["2024-01-31", "", "2024-02-01"]),
        (["1659-01-01"], ["1659-01-01"]),
        (["2024-01-01", "2024-01-01 00:30"], ["2024-01-01 00:00:00", "2024-01-01 00:30:00"]),
        (
            ["2024-01-01 00:00:01", "2024-01-01T00:00:01.000000007"],
            ["2024-01-01 00:00:01", "2024-01-01 00:00:01.000000007"],
        ),
        (
            ["2024-03-31T01:30+01:00", "2024-03-31T01:00:00Z"],
            ["2024-03-31 00:30:00+00:00", "2024-03-31 01:00:00+00:00"],
        ),
        (
            [f"2024-01-01 00:00:00.{digits}" for digits in ("123", "123456", "123456789", "5", "5000001")],
            [f"2024-01-01 00:00:00.{digits}" for digits in ("123", "123456", "123456789", "500", "500000100")],
        ),
        (
            ["2024-01-01T06:00:00.250+05:30", "", "2024-01-01T06:01+05:30"],
            ["2024-01-01 00:30:00.250+00:00", "", "2024-01-01 00:31:00+00:00"],
        ),
        (
            ["2024-01-01 06:00-00:30", "2024-01-01 06:00-01:30"],
            ["2024-01-01 06:30:00+00:00", "2024-01-01 07:30:00+00:00"],
        ),
        (["10/Oct/2024:13:55:36 -0700"], ["2024-10-10 20:55:36+00:00"]),
    ],
)
def test_times(command, chunk_bytes, size, cells, expected):
    chunk_bytes(size)
    assert times(command, *cells).column(0) == expected


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["01/02/2024"], ["line 2", "'01/02/2024'", "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"]),
        (["25/03/10"], ["'%d/%m/%y' or --time-format '%y/%m/%d'"]),
        (["13/01/2024", "01/13/2024"], ["line 3", "order of those above"]),
        (["2024-02-30"], ["'2024-02-30' is not a date"]),
        (["2024-01-01 00:00:00", "9999-12-31 00:00:00"], ["line 3", "1678 to 2261"]),
        (["2024-01-01 00:00", "2024-01-01 00:00Z"], ["line 3", "UTC offset"]),
        (["2024-01-01 00:00 EST"], ["--time-format"]),
        (["10:00:00"], ["--on date,time"]),
        (["45726.5"], ["--time-unit", "spreadsheet"]),
    ],
)
def test_times_that_are_refused(command, cells, words):
    assert times(command, *cells).says(*words)


def test_time_format_settles_it(command):
    flags = ["--time-format", "%m/%d/%Y %H:%M:%S.%f"]
    assert times(command, "01/02/2024 03:04:05.5", flags=flags).column(0) == ["2024-01-02 03:04:05.500"]
    assert times(command, "01/02/24 03:04:05.5", flags=flags).says("line 2", "--time-format")


def values(command, *cells, agg="sum", flags="", separator=";", stdin=False):
    text = "".join(f"k{separator}{cell}\n" for cell in ["x", *cells])
    return command(text, f"--window 1 --agg {agg}:x", flags, stdin=stdin)


@pytest.mark.parametrize("size", [1 << 20, 8])
@pytest.mark.parametrize(
    ("cells", "flags", "expected"),
    [
        (["1,234", "7", "0,5"], "", ["1.234", "7.0", "0.5"]),
        (["1,234", "7", "0.5"], "", ["1234.0", "7.0", "0.5"]),
        (["1.234", "7", "1.234.567"], "", ["1234", "7", "1234567"]),
        (["1,234"], "--decimal ,", ["1.234"]),
        (["1,234"], "--decimal .", ["1234"]),
        (["9007199254740993", "NA"], "", ["9007199254740993", ""]),
        (["1", "2", "3", "4.5"], "", ["1.0", "2.0", "3.0", "4.5"]),
        (["1", "-9999", "Over"], "--missing -9999 --missing Over", ["1", "", ""]),
        (["inf", "1"], "", ["inf", "1.0"]),
        (["true", "FALSE"], "", ["1", "0"]),
    ],
)
def test_numbers(command, chunk_bytes, size, cells, flags, expected):
    chunk_bytes(size)
    assert values(command, *cells, flags=flags).column() == expected


@pytest.mark.parametrize("size", [1 << 20, 8])
@pytest.mark.parametrize(
    ("cells", "agg", "words"),
    [
        (["7", "1,234"], "sum", ["line 3", "'1,234' is ambiguous", "--decimal"]),
        (["1.234"], "sum", ["ambiguous"]),
        (["1.5", "1,5"], "sum", ["line 3", "'1,5'"]),
        (["1", "2", "#DIV/0!"], "sum", ["in.csv, line 4, column 'x': '#DIV/0!' is not a number"]),
        (["1", "1 2"], "sum", ["'1 2'"]),
        (["1", "\x1b[31m2"], "sum", [r"\x1b[31m2"]),
        (["18446744073709551616"], "sum", ["64-bit"]),
        (["1", "2", "about 3"], "max", ["line 4"]),
        (["unknown", "2", "3"], "max", ["line"]),
        (["$9", "$10"], "max", ["'$9'", "--text"]),
        (["1", "2;3"], "sum", ["line 3: 3 cells where the header has 2"]),
        (["1", "2\nk"], "sum", ["line 4: 1 cell where"]),
        (["1", '"2', "3"], "sum", ["line 3", "never closed"]),
        (['"1', '"2'], "sum", ["line 2", "quotes"]),
        (["1", "2\nTotal;3"], "sum", ["line 4", "totals"]),
    ],
)
def test_cells_that_are_refused_print_no_row(command, chunk_bytes, size, cells, agg, words):
    chunk_bytes(size)
    outcome = values(command, *cells, agg=agg)
    assert outcome.says(*words) and outcome.out == ""


def test_three_decimals_are_a_fraction_beside_commas_and_tabs(command):
    assert (
        values(command, "1.234", separator=",").column()
        == values(command, "1.234", separator="\t").column()
        == ["1.234"]
    )
    assert command("a;x\n0,5;1,234\n", "--window 1 --agg sum:x").column() == ["1.234"]
    assert command("a\tx\n0,5\t1.234\n", "--window 1 --agg sum:x").says("ambiguous")


@pytest.mark.parametrize("size", [1 << 20, 8])
@pytest.mark.parametrize(
    ("cells", "agg", "expected"),
    [
        (["9", "10", "NA"], "max", ["9", "10", "10"]),
        (["9", "10", "NA"], "mode", ["9", "9", "9"]),
        (["b", "None", "a"], "min", ["b", "None", "None"]),
        (["02.01.2024", "01.02.2024"], "max", ["2024-01-02", "2024-02-01"]),
        (["7", "NA", "007"], "last", ["7", "NA", "007"]),
        (["7", "NA", "007"], "nunique", ["1", "2", "3"]),
        (["7", "NA", "8"], "count", ["1", "1", "2"]),
        (["NA", "None", "x"], "count", ["1", "2", "3"]),
    ],
)
def test_a_column_is_text_unless_it_is_numbers_or_dates(command, chunk_bytes, size, cells, agg, expected):
    chunk_bytes(size)
    text = "".join(f"k;{cell}\n" for cell in ["x", *cells])
    assert command(text, f"--window 9 --min-periods 1 --agg {agg}:x", ["--on", ""]).column() == expected


def test_a_no_break_space_is_a_space(command):
    text = "k,x\na b,1\na\N{NO-BREAK SPACE}b,2\n"
    assert command(text, "--window all --by k --agg sum:x --agg nunique:k").rows[-1] == ["a b", "3", "1"]


def test_text_flag(command):
    assert values(command, "1.10", agg="last", flags="--text x").column() == ["1.10"]


def test_one_column(command):
    assert command('x\n1,5\n\n""\n2\n', "--window 1 --agg sum:x").out == 'x_sum\n1.5\n""\n2.0\n'


def test_a_first_cell_like_the_start_of_zipped_data(command):
    assert command("k,x\nx^,1\n", "--window 1 --by k --agg sum:x").rows[1] == ["x^", "1"]


def test_the_first_letter_beyond_ascii_may_come_late(command, chunk_bytes):
    chunk_bytes(7)
    for encoding in ("utf-8", "cp1252"):
        data = ("k,x\n" + "a,1\n" * 9 + "aaaaé,2\n").encode(encoding)
        assert command(data, "--window 1 --by k --agg sum:x").rows[-1] == ["aaaaé", "2"]


@pytest.mark.parametrize(("key", "encoding"), [("Москва", "cp1251"), ("Αθήνα", "cp1253"), ("北京", "gbk")])
def test_another_code_page_is_refused(command, key, encoding):
    data, job = ("site,x\n" + f"{key},1\n" * 20).encode(encoding), "--window 1 --by site --agg sum:x"
    assert command(data, job).says("--encoding")
    assert command(data, job, "--encoding", encoding).column(0) == [key] * 20


@pytest.mark.parametrize("size", [1 << 20, 5])
@pytest.mark.parametrize("key", ["£", "½", "東京"])
def test_utf8_is_never_taken_for_cp1252(command, chunk_bytes, size, key):
    chunk_bytes(size)
    assert command(f"k,x\n{key},1\n", "--window 1 --by k --agg sum:x").column(0) == [key]


WIDENED = "time,temp\n2024-01-01 00:00,1\n2024-01-01 01:00,2\ntime,temp,rh\n2024-01-01 03:00,8,50\n"


@pytest.mark.parametrize(
    ("data", "agg"),
    [
        (WIDENED.replace(",", ";", 3), "sum:temp"),
        ("temp\n1\n2\ntemp,rh\n8,50\n", "max:temp"),
        ("Unit,dB\nSerial,12345\n\ntime,site,db\n2024-01-01,a,1\n", "sum:db"),
    ],
    ids=["other separator", "one column", "title"],
)
def test_rows_above_a_second_header_are_not_dropped(command, data, agg):
    assert command(data, "--window 2 --agg", agg).says(" 4: a second header")


@pytest.mark.parametrize(
    ("data", "agg", "expected"),
    [
        (WIDENED, "sum:temp", ["1", "3", "10"]),
        (WIDENED, "sum:rh", ["50"]),
        ("user,page\nann,home\nbob,shop\nuser,page,from\nann,shop,home\n", "last:user", ["ann", "bob", "ann"]),
        ("user,page\nann,home\nbob,shop\npage,user\nshop,ann\n", "last:user", ["ann", "bob", "ann"]),
        (workbook([line.split(",") for line in WIDENED.splitlines()]), "sum:temp", ["1", "3", "10"]),
    ],
    ids=["wider", "new column", "words", "reordered", "workbook"],
)
def test_each_table_is_read_by_its_own_header(command, data, agg, expected):
    assert command(data, "--window 2 --min-periods 1 --agg", agg).column() == expected


def test_titles_may_name_a_column(command):
    outcome = command("Unit,dB\nSite,Roof\n\n" + CLEAN, "--window 1 --agg sum:db")
    assert outcome.column()[0] == "47.25" and outcome.err == ""


def test_figures_above_the_header_get_a_note(command):
    outcome = command("latitude,longitude\n52.5,13.4\n\n" + CLEAN, JOB)
    assert outcome.out == EXPECTED and "line 2: looks like data" in outcome.err


def test_a_pipe_of_gzip_is_answered_up_to_where_it_is_cut(command):
    outcome = command(SAVED["gzip"][:-8], JOB, stdin=True)
    assert outcome.says("cut short") and outcome.out == EXPECTED


def test_encoding_flag(command):
    text = "k,x\n東京,1\n"
    assert command(text.encode("shift_jis"), "--window 1 --by k --agg sum:x --encoding shift_jis").column(0) == ["東京"]
    assert command(text.encode("shift_jis"), "--window 1 --agg sum:x --encoding utf-8").says("--encoding")
    assert command(CLEAN.replace("ü", "u").encode("utf-16-le"), JOB).says("--encoding utf-16-le")


def test_names(command):
    assert command('"a, b",x\n1,2\n', "--window 1", ["--agg", "sum:A, b"]).rows == [["A, b_sum"], ["1"]]
    assert command("x,X\n1,2\n", "--window 1 --agg sum:X").column() == ["2"]
    assert command("x,x\n1,2\n", "--window 1 --agg sum:x").says("ambiguous")
    assert command("Title\n" + CLEAN, "--window 1 --agg sum:dbs").says("did you mean 'db'")
    assert command("1,2\n3,4\n", "--window 1 --agg sum:x").says("add a header")
    assert command("a,b,x\n2024-01-01,2024-01-02,1\n", "--window 1 --agg sum:x").says("'a' and 'b'", "--on")


def test_parquet_keeps_its_types(command):
    frame = pl.DataFrame({"t": TIMES[:2], "k": [True, None], "x": [2**62, 1], "gap": [timedelta(1)] * 2})
    data = parquet(frame.with_columns(pl.col("t").dt.replace_time_zone("Asia/Tokyo")))
    assert command(data, "--window 1d --by k --agg sum:x").rows[1] == ["2025-03-11 09:05:00+09:00", "true", str(2**62)]
    assert command(data, "--window 1d --on gap --agg sum:x").says("'gap' holds Duration")


def test_sheets(command):
    book = workbook([["x"], [1]], [["x"], [2], ["#DIV/0!"]])
    assert command(book, "--window 1 --agg sum:x").says("--sheet")
    assert command(book, "--window 1 --agg sum:x", ["--sheet", "Sheet 0"]).column() == ["1"]
    assert command(book, "--window 1 --agg sum:x", ["--sheet", "Sheet 1"]).says("row 3", "'#DIV/0!'")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (SAVED["gzip"][:-20], "cut short"),
        (FILES_ONLY["parquet"][:-20], "damaged"),
        (FILES_ONLY["xlsx"][:-20], "workbook"),
        ("# a comment\n" + JSON_LINES, "start with an object"),
        (f"[{JSON_LINES}]", "JSON array"),
        (JSON_LINES + '{"time": \n', "line 7"),
        (b"x" * (MAX_LINE_BYTES + 1), "limit of 10,000,000 bytes"),
        (b"site,db" + b"," * MAX_COLUMNS, "limit of 20,000"),
    ],
    ids=lambda each: re.sub(r"\W", "", str(each[:12])),
)
def test_inputs_that_are_refused(command, data, cause):
    assert command(data, JOB).says(cause)


def test_a_header_alone_gives_a_header(command):
    assert command("time,site,db\n", JOB, "--on time").out == "time,site,db_sum\n"


@pytest.mark.parametrize(
    ("name", "column", "flags"),
    [
        ("noise_laeq1m", "LEQ dB -A", ""),
        ("ec2_disk_write_bytes_1ef3de", "value", ""),
        ("machine_temperature_system_failure", "value", ""),
        ("birdstrikes", "Cost Total $", "Effect Amount of damage"),
    ],
)
def test_public_files_match_polars(command, public_data, name, column, flags):
    path = public_data / f"{name}.csv"
    frame = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None).with_row_index()
    [time] = frame.select(pl.col(pl.Date, pl.Datetime)).columns
    ordered = frame.sort(time, maintain_order=True)
    expected = ordered.select("index", pl.col(column).rolling_max(12).over(flags or 0 * pl.col("index"))).sort("index")
    outcome = command(path.read_bytes(), "--window 12", ["--agg", f"max:{column}"], ["--by", flags] if flags else [])
    assert [float(cell) if cell else None for cell in outcome.column()] == expected[column].to_list()

import pytest

from twostack.aggregates import BUILTINS
from twostack.cli import main

TABLE = "time,k,x\n2025-01-01,a,1\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--window 5", ["--agg"]),
        ("--agg sum:x", ["--window"]),
        ("--window 5 --agg sum", ["NAME:COLUMN"]),
        ("--window 5 --agg maen:x", ["did you mean 'mean'"]),
        ("--window 5 --agg ewma:x", ["ewma(alpha=...):COLUMN"]),
        ("--window 5 --agg ewma(alfa=1):x", ["'alpha'"]),
        ("--window 5 --agg p101:x", ["1.01"]),
        ("--window 5 --agg corr:x", ["corr:COLUMN,COLUMN"]),
        ("--window 5 --agg sum:x --agg sum:x", ["two columns named 'x_sum'"]),
        ("--window 5 --agg sum:k", ["line 2", "'a' is not a number"]),
        ("--window 0 --agg sum:x", ["--window 0"]),
        ("--window 2.5 --agg sum:x", ["--span 2.5"]),
        ("--window 1M --agg sum:x", ["--window 1M is ambiguous"]),
        ("--window 5 --agg sum:x --min-periods 6", ["--min-periods 6"]),
        ("--window 5 --agg sum:x --centre", ["did you mean '--center'"]),
        ("--window 5 --agg sum:x more.csv", ["more.csv: No such file"]),
        ("--window 5 --agg sum:x --above nan", ["--above"]),
        ("--window 5 --agg max:k --min-periods 1 --above 1", ["not a number"]),
        ("--window 5 --agg sum:x --encoding hex", ["--encoding"]),
        ("--window 5 --agg sum:x --separator ab", ["--separator"]),
        ("--window 5d --agg sum:x --lateness 1d", ["--lateness is for stdin"]),
        ("--window 5 --agg sum:x --center --state s", ["--center needs all the rows"]),
        ("--window 5 --agg sum:x --output in.csv", ["would overwrite"]),
        ("--window 5 --agg sum:x --output out.xlsx", [".parquet"]),
        ("--window 5 --agg sum:x --output absent/out.csv", ["absent/out.csv"]),
        ("--window 5 --agg sum:x --plot out.gif", [".png"]),
        ("--window 5 --agg sum:x --at absent.csv", ["absent.csv"]),
    ],
)
def test_refusals_name_the_cause(command, flags, words):
    outcome = command(TABLE, flags)
    assert outcome.says(*words) and outcome.out == ""


def test_a_file_that_is_not_there(capsys, tmp_path):
    assert main([str(tmp_path / "a\x1b\nb.csv"), "--window", "1", "--agg", "sum:x"]) == 2
    assert capsys.readouterr().err.endswith("a\\x1b\\nb.csv: No such file or directory\n")
    assert main([str(tmp_path), "--window", "1", "--agg", "sum:x"]) == 2
    assert "folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "words"), [("--help", ["examples:", "tail -f"]), ("--list", [*BUILTINS, "var(ddof=1)"])]
)
def test_help_and_list(capsys, flag, words):
    with pytest.raises(SystemExit, match="0"):
        main([flag])
    shown = capsys.readouterr().out
    assert all(word in shown for word in words)

"""The code in the manual runs, and prints what the manual says."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pages import PYTHON, ROOT, run, shown_command

import twostack as ts
from twostack.cli import main

PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.cluster] * (page.stem == "clusters"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON.search(page.read_text("utf-8")) and page.stem != "recipes"  # test_recipes.py runs that
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.stem == "clusters":
        pytest.importorskip("dask")
        pytest.importorskip("pyspark")
    monkeypatch.chdir(tmp_path)
    run(page)


def test_the_first_command_prints_what_the_readme_shows(monkeypatch, capsys):
    arguments, output = shown_command(ROOT / "README.md")
    monkeypatch.chdir(ROOT)
    assert main(arguments) == 0
    assert capsys.readouterr() == (output, "")


def translations():
    """Each row of a table in coming-from.md that sets another library's call beside ours."""
    for section in (ROOT / "docs" / "coming-from.md").read_text("utf-8").split("\n## ")[1:]:
        for theirs, ours in re.findall(r"^\| `(.+?)` \| `(ts\..+?)`", section, re.MULTILINE):
            yield pytest.param(section.split()[0], theirs, ours, id=theirs)


@pytest.mark.parametrize(("library", "theirs", "ours"), list(translations()))
def test_our_call_gives_what_theirs_does(library, theirs, ours):
    random = np.random.default_rng(0)
    t = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(1, 200, 200).cumsum(), "s")
    a = random.normal(size=(2, 200))
    df = pd.DataFrame({"t": t, "k": random.integers(3, size=200), "x": a[0], "y": a[1]})
    names = {"ts": ts, "pl": pl, "a": a, "t": t, "s": pd.Series(a[0], t), "prices": df[["x", "y"]], "f": np.ptp}
    names |= vars(pd.api.indexers) | {"df": pl.from_pandas(df) if library == "Polars" else df}
    if library == "Bottleneck":
        names["bn"] = pytest.importorskip("bottleneck")

    def numbers(call):
        result = eval(call, names)
        if library == "Polars":
            result = names["df"].select(x=result) if isinstance(result, pl.Expr) else result["x"]
        elif "groupby" in call:
            result = result.sort_index(level=-1)
        return np.ravel(result)

    np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=1e-7)


def test_every_public_name_is_in_the_reference():
    reference = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ["api.md", "aggregates.md"])
    public = {name for name, value in vars(ts).items() if callable(value) and not name.endswith("Error")}
    assert public - set(re.findall(r"(?:::: twostack\.|`)(\w+)", reference)) == set()

"""The code in the manual runs, and prints what the manual says. A page's blocks share their names."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.cluster] * (page.stem == "clusters"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.stem == "clusters":
        pytest.importorskip("dask")
        pytest.importorskip("pyspark")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "manual"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            exec(compile("\n" * line + block[2], page, "exec"), names)
        else:
            session = doctest.DocTestParser().get_doctest(block[2], {}, page.name, str(page), line)
            session.globs = names
            assert doctest.DocTestRunner().run(session, clear_globs=False).failed == 0

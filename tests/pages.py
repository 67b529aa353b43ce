"""Running the code on a page of the manual."""

import doctest
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PYTHON = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^```sh\n[^`]*?\btwostack ([^`]*)```\n\n```text\n([^`]*)```", re.MULTILINE)


def run(page):
    """Run a page's blocks, check that they print what it says, and give the names that they share."""
    text, names = page.read_text("utf-8"), {"__name__": "manual"}
    for block in PYTHON.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            exec(compile("\n" * line + block[2], page, "exec"), names)
        else:
            session = doctest.DocTestParser().get_doctest(block[2], {}, page.name, str(page), line)
            session.globs = names
            assert doctest.DocTestRunner().run(session, clear_globs=False).failed == 0
    return names


def shown_command(page):
    """The arguments of the first command whose output the page shows, and that output."""
    arguments, output = COMMAND.search(page.read_text("utf-8")).groups()
    return shlex.split(arguments.replace("\\\n", "")), output

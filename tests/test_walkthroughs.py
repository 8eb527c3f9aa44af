"""The code in the manual runs as it is printed."""

import re
import shlex
from pathlib import Path

import pytest


def blocks(page):
    """Each fenced block's language, the file to save it as, and its text."""
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", ["plugins", "python", "deploy"])
def test_a_walkthrough_runs(page, repository, cli):
    scope, ran = {}, 0
    for language, file, text in blocks(repository / "docs" / f"{page}.md"):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page, "exec"), scope)
            assert all(row["status"] == "ok" for row in getattr(scope.get("results"), "rows", ()))
            ran += 1
        elif language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                result = cli(*arguments)
                assert (program, result.exit_code) == ("oodbench", 0), result.output
                ran += 1
    assert ran >= 4

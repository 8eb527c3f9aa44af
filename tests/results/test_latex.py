import re
import shutil
import subprocess

import pytest

from oodbench.results.merging import merge
from oodbench.results.paper import PaperTable
from oodbench.results.paper_latex import as_latex
from oodbench.results.tables import render
from oodbench.results.text import for_latex
from tests.made_up import HOSTILE, hostile, pets

NAMES = [
    *HOSTILE,
    "Δ-energy",
    "猫と犬",
    "🙂",
    "Müller's Łódź",
    "кошка",
    '"x" `y`',
    "[1]",
    "*",
    "a\ud800",
    " ",
    "long" * 200,
]
FOURTEEN = {f"ood.{'near' if place < 4 else 'far'}.microorganisms-{place}": 1 + place / 9 for place in range(14)}
FORTY_EIGHT = {f"method-{place}": 0.3 + place / 30 for place in range(48)}


@pytest.fixture
def pages(tmp_path):
    """Compile, check that nothing leaves the page, and count the pages."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")

    def compile(body, packages=r"\usepackage{booktabs,graphicx}", options=""):
        document = rf"\documentclass[{options}]{{article}}{packages}\begin{{document}}"
        (tmp_path / "paper.tex").write_text(f"{document}\n{body}\n\\end{{document}}", "ascii")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        log = (tmp_path / "paper.log").read_text("latin-1")
        assert done.returncode == 0, log[-2000:]
        assert not re.findall(r"Float too large.*|Missing character.*" + r"|Overfull.*" * bool(packages), log)
        return int(re.search(r"\((\d+) pages?,", log)[1])

    return compile


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("Δλ", r"$\Delta$$\lambda$"),
        ("Mu\u0308ller", r"M\"{u}ller"),
        ("猫🙂", "{[}U+732B{]}{[}U+1F642{]}"),
        ("L²", r"L\textsuperscript{2}"),
    ],
)
def test_characters_beyond_ascii(text, latex):
    assert for_latex(text) == latex


def test_every_character_that_is_not_spelled_out_compiles_with_no_package(pages):
    written = {for_latex(chr(code)) for code in range(0x20000)}
    assert pages("\n".join(each for each in sorted(written) if "U+" not in each and "backslash" not in each), "")


def test_any_name_compiles(pages):
    sets = {f"ood.{name}.{name}": 1 for name in NAMES if "." not in name}
    results = pets("猫_" * 99, skills=dict.fromkeys(NAMES, 1), sets=sets, count=20, benchmark="Δ%" * 99, partial=NAMES)
    assert pages(as_latex(PaperTable.of(results)) + "\n" + as_latex(PaperTable.of(hostile())))
    assert pages(render(pets(skills=dict.fromkeys(NAMES, 1), count=20), "latex"), "")


@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_fourteen_sets_fit_one_page(pages, options):
    assert pages(as_latex(PaperTable.of(pets(sets=FOURTEEN, seeds=[0, 1], count=20))), options=options) == 1


def test_forty_eight_methods_fit_one_page(pages):
    assert pages(as_latex(PaperTable.of(pets(skills=FORTY_EIGHT, count=20)))) == 1


def test_a_table_larger_than_a_page_continues_with_every_figure(pages):
    results = merge([pets(model, skills=FORTY_EIGHT, sets=FOURTEEN, count=20) for model in ("net", "vit")])
    latex = as_latex(PaperTable.of(results))
    assert pages(latex) == latex.count(r"\begin{table*}") > 1
    rows = [line for line in latex.splitlines() if line.startswith("method-")]
    assert len(re.findall(r"\d+\.\d\d", "".join(rows))) == 2 * 48 * (2 * (14 + 2 + 1) + 1)

"""A paper's table as LaTeX floats, each of which fits a page."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from oodbench.results.paper import Block, Cell, Heading, PaperTable
from oodbench.results.paper_text import figure
from oodbench.results.text import for_latex, printable

# What a page of the article class holds at \footnotesize, with a little shrinking.
CHARACTERS, LINES = 116, 56
MOST_CHARACTERS = 160  # if that brings the whole table onto one page
HEAD_LINES = 5  # three of text, the rules and the gap to the next panel
NAME_WIDTH, HEADER_WIDTH = 40, 20  # longer names continue on another line

_FLOAT = r"""\begin{table*}[tp]
\centering\sloppy
\caption{%(caption)s}
\smallskip
\footnotesize
\setlength{\tabcolsep}{3pt}
\resizebox*{!}{\ifdim\totalheight>0.84\textheight 0.84\textheight\else\totalheight\fi}{%%
\begin{minipage}{\linewidth}
\centering
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{@{}l@{}}
%(panels)s
\end{tabular}}
\par\smallskip\raggedright\scriptsize
%(notes)s
\end{minipage}}
\end{table*}"""

Scopes = Sequence[list[Heading]]


def as_latex(table: PaperTable) -> str:
    pages = _pages(table, CHARACTERS)
    if len(pages) > 1 and len(squeezed := _pages(table, MOST_CHARACTERS)) == 1:
        pages = squeezed
    legend = f"{table.legend} {table.marks('Bold', 'Underlined')}"
    notes = "\\par\n".join(map(_paragraph, [legend, *table.notes]))
    floats = []
    for number, panels in enumerate(pages, 1):
        caption = f"OOD detection on {table.title}" + f", part {number} of {len(pages)}" * (len(pages) > 1) + "."
        stacked = " \\\\ \\addlinespace[2ex]\n".join(panels)
        floats.append(_FLOAT % {"caption": _paragraph(caption), "panels": stacked, "notes": notes})
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}", *floats])


def _pages(table: PaperTable, characters: int) -> list[list[str]]:
    """Columns that do not fit the width continue in a panel below, and panels that do not fit on another page."""
    pages: list[list[str]] = []
    room = 0
    for scopes in table.panels(lambda headings: _width(table, headings), characters - _names_width(table)):
        for blocks in _page_sized(table.shown_under(scopes)):
            if (height := HEAD_LINES + _height(blocks)) > room:
                pages.append([])
                room = LINES
            pages[-1].append(_panel(scopes, blocks, table.tuned))
            room -= height
    return pages


def _names_width(table: PaperTable) -> int:
    rows = [row for block in table.blocks for row in block.rows]
    columns = [["Method", *(row.method for row in rows)], *[[row.tuned for row in rows]] * table.tuned]
    return sum(min(max(map(len, column)), NAME_WIDTH) + 1 for column in columns)


def _width(table: PaperTable, headings: list[Heading]) -> float:
    """In digits. Headers and standard deviations are set smaller, but capitals are wide."""
    rows, width = [row for block in table.blocks for row in block.rows], 0.0
    for heading in headings:
        spread = any((cell := row.at(heading)) and cell.over_seeds is not None for row in rows)
        width += max(1.1 * min(len(heading.text), HEADER_WIDTH), 9.5 if spread else 5.5) + 1.5
    return max(width, min(len(headings[0].scope.name), HEADER_WIDTH) + 1.5)


def _height(blocks: Sequence[Block]) -> int:
    return sum(1 + len(block.rows) for block in blocks)


def _page_sized(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """A block is cut only if no page holds it."""
    page: list[Block] = []
    room = LINES - HEAD_LINES
    for block in blocks:
        size = math.ceil(len(block.rows) / math.ceil(len(block.rows) / (room - 1)))
        for start in range(0, len(block.rows), size):
            piece = block.with_rows(block.rows[start : start + size])
            if _height([*page, piece]) > room:
                yield page
                page = []
            page.append(piece)
    yield page


def _panel(scopes: Scopes, blocks: Sequence[Block], tuned: bool) -> str:
    headings, names = [heading for headings in scopes for heading in headings], ["Method", *["Tuned"] * tuned]
    groups = [(name, len(list(run))) for name, run in groupby(heading.scope.group for heading in headings)]
    lines = [rf"\begin{{tabular}}{{@{{}}{'l' * len(names)}{'r' * len(headings)}@{{}}}}", r"\toprule"]
    if any(name for name, _ in groups):
        lines += _spanning(groups, len(names))
    lines += _spanning([(_scope_name(headings[0]), len(headings)) for headings in scopes], len(names))
    lines.append(_line([*names, *(rf"{{\scriptsize {_lines(each.text, HEADER_WIDTH, 'r')}}}" for each in headings)]))
    for block in blocks:
        title = rf"\textit{{{_lines(block.title, 70, 'l')}}}"
        lines += [r"\midrule", _line([rf"\multicolumn{{{len(names) + len(headings)}}}{{@{{}}l}}{{{title}}}"])]
        spreads = [any((c := row.at(each)) and c.over_seeds is not None for row in block.rows) for each in headings]
        for row in block.rows:
            texts = (_lines(text, NAME_WIDTH, "l") for text in [row.method, row.tuned][: len(names)])
            lines.append(_line([*texts, *map(_cell, map(row.at, headings), spreads)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _scope_name(heading: Heading) -> str:
    return "Mean of all" if heading.scope.kind == "all" else heading.scope.name


def _spanning(spans: Sequence[tuple[str, int]], before: int) -> list[str]:
    """A row of headers, each over some columns, and their rules."""
    cells, rules = [""] * before, []
    for name, count in spans:
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_lines(name, HEADER_WIDTH + 8 * (count - 1), 'c')}}}")
        rules += [rf"\cmidrule(l){{{before + 1}-{before + count}}}"] * bool(name)
        before += count
    return [_line(cells), " ".join(rules)]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell | None, spread: bool) -> str:
    """Where others in its column have a standard deviation, a cell leaves room for one."""
    mean, _, deviation = map(for_latex, figure(cell).partition(" "))
    mean = {"best": r"\textbf{%s}", "level": r"\underline{%s}", "": "%s"}[cell.mark if cell else ""] % mean
    return mean + (r"{\tiny\,%s}" % (deviation or r"\phantom{$\pm$0.00}") if spread else "")


def _lines(text: str, width: int, align: str) -> str:
    lines = [for_latex(line) for line in textwrap.wrap(printable(text), width)]
    if len(lines) < 2:
        return "".join(lines)
    stacked = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[{'t' if align == 'l' else 'b'}]{{@{{}}{align}@{{}}}}{stacked}\end{{tabular}}"


def _paragraph(text: str) -> str:
    """A word that is longer than a line may break."""
    return " ".join(_breakable(word) for word in printable(text).split())


def _breakable(word: str) -> str:
    pieces = textwrap.wrap(word, 4) if len(for_latex(word)) > NAME_WIDTH else [word]
    return r"\allowbreak{}".join(map(for_latex, pieces))

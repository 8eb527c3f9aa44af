"""A paper's table for the terminal, as Markdown and as CSV."""

import csv
import io
import textwrap
from typing import Any

from oodbench.results.paper import Block, Cell, Heading, PaperTable, Row
from oodbench.results.results import ID_ACCURACY
from oodbench.results.tables import WIDTH, Column, grid
from oodbench.results.text import for_csv, for_markdown, printable

ABSENT = "–"


def figure(cell: Cell | None) -> str:
    if cell is None:
        return ABSENT
    return f"{cell.value:.2f}" + ("" if cell.over_seeds is None else f" ±{cell.over_seeds:.2f}")


def _names(table: PaperTable, block: Block) -> list[Column]:
    tuned = Column("Tuned", [row.tuned for row in block.rows], "left")
    return [Column("Method", [row.method for row in block.rows], "left"), *[tuned] * (table.tuned and any(tuned.cells))]


def _place(heading: Heading) -> str:
    scope = heading.scope
    places = {"set": f"{scope.group}/{scope.name}", "group": f"{scope.group} (mean)", "all": "all (mean)", "id": "ID"}
    return places[scope.kind]


def as_table(table: PaperTable) -> str:
    """Columns that do not fit the width continue below."""
    parts = [printable(table.title)]
    for block in table.shown_under(table.by_scope()):
        names = _names(table, block)
        scopes = [headings for headings in table.by_scope() if any(row.at(h) for row in block.rows for h in headings)]
        panels = [_lines(block.title, names)]
        for headings in scopes:
            lines = _lines(_place(headings[0]), [_marked(heading, block.rows) for heading in headings])
            if headings is not scopes[0] and len(panels[-1][1]) + 4 + len(lines[1]) > WIDTH:
                panels.append(_lines(block.title, names))
            panels[-1] = [f"{left}    {right}" for left, right in zip(panels[-1], lines, strict=True)]
        parts += ["\n".join(line.rstrip() for line in panel) for panel in panels]
    notes = [f"{table.legend} {table.marks('*', '≈')}".strip(), *table.notes]
    lines = [textwrap.fill(printable(note), WIDTH, subsequent_indent="  ", break_on_hyphens=False) for note in notes]
    return "\n\n".join([*parts, "\n".join(lines)])


def _marked(heading: Heading, rows: list[Row]) -> Column:
    cells = [row.at(heading) for row in rows]
    texts = [{"best": "*", "level": "≈", "": ""}[cell.mark if cell else ""] + figure(cell) for cell in cells]
    return Column(heading.text, texts)


def _lines(title: str, columns: list[Column]) -> list[str]:
    """The columns under a title, with all lines of one length."""
    lines = [printable(title), *grid(columns).splitlines()]
    return [line.ljust(max(map(len, lines))) for line in lines]


def as_markdown(table: PaperTable) -> str:
    parts = [f"**{for_markdown(table.title)}**"]
    for block in table.shown_under(table.by_scope()):
        columns = [
            Column(column.header, [for_markdown(cell) for cell in column.cells], "left")
            for column in _names(table, block)
        ]
        for heading in table.headings:
            if any(cells := [row.at(heading) for row in block.rows]):
                columns.append(Column(for_markdown(f"{_place(heading)} {heading.text}"), list(map(_markdown, cells))))
        parts += [f"**{for_markdown(block.title)}**", grid(columns, "pipe", str)]
    notes = [f"{table.legend} {table.marks('Bold', '≈')}".strip(), *table.notes]
    return "\n\n".join([*parts, *map(for_markdown, notes)])


def _markdown(cell: Cell | None) -> str:
    return {"best": "**{}**", "level": "≈{}", "": "{}"}[cell.mark if cell else ""].format(figure(cell))


def as_csv(table: PaperTable) -> str:
    """Unrounded, with a column for each figure, its standard deviation and its mark."""
    records = [_record(table, block, row) for block in table.blocks for row in block.rows]
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    for values in ([name for name, _ in records[0]], *([value for _, value in record] for record in records)):
        writer.writerow(for_csv(value) if isinstance(value, str) else value for value in values)
    return buffer.getvalue().removesuffix("\n")


def _record(table: PaperTable, block: Block, row: Row) -> list[tuple[str, Any]]:
    results, measured = table.results, not block.source
    record: list[tuple[str, Any]] = [("benchmark", results.benchmark), ("model", block.model)]
    record += [("postprocessor", row.method), ("seeds", " ".join(map(str, row.seeds)))]
    record += [("tuned", row.tuned)] * table.tuned
    for heading in table.headings:
        scope, cell = heading.scope, row.at(heading)
        prefix = {"set": f"{scope.group}/{scope.name}/", "group": f"{scope.group}/", "all": "", "id": ""}[scope.kind]
        name = prefix + heading.metric
        record += [(name, cell and cell.value), (f"{name}_sd", cell and cell.over_seeds)]
        record += [(f"{name}_mark", cell and cell.mark)] * (heading.metric != ID_ACCURACY)
    record += [("problem", row.problem), ("partial", "; ".join(results.partial) * measured)]
    record += [("overlaps", " ".join(overlap.note for overlap in results.overlaps) * measured)]
    return [*record, ("published", f"{block.source} {block.note}".strip())]

"""A leaderboard's published tables as blocks of a paper's table."""

from collections import defaultdict
from statistics import fmean

from oodbench.results.paper import ID, Block, Cell, Row, Scope, group_mean, scopes_of
from oodbench.results.results import ID_ACCURACY, Results
from oodbench.site.schema import Published, PublishedRow, PublishedSet


def quoted(table: Published, results: Results) -> list[Block]:
    """A block for each of its models. A mean is given only where it covers the same sets as ours."""
    scopes = {scope: {info.name.casefold() for info in infos} for scope, infos in scopes_of(results).items()}
    places = [_scope(ood, scopes) for ood in table.sets]
    members: dict[Scope, list[int]] = {scope: [index] for index, scope in enumerate(places)}
    for scope, names in scopes.items():
        found = [index for index, ood in enumerate(table.sets) if ood.name.casefold() in names]
        if len(found) == len(names):
            members.setdefault(scope, found)
    by_model = defaultdict(list)
    for row in table.rows:
        by_model[row.model].append(_row(row, members))
    return [Block(model, rows, table.source, table.note) for model, rows in by_model.items()]


def _scope(ood: PublishedSet, scopes: dict[Scope, set[str]]) -> Scope:
    """Our column for a published set, or else one of its own."""
    name = ood.name.casefold()
    for scope in scopes:
        if scope.kind == "set" and scope.name.casefold() == name:
            return scope
    if name == f"{ood.group.casefold()}-ood mean" and group_mean(ood.group) in scopes:  # as OpenOOD reports
        return group_mean(ood.group)
    return Scope("set", "published", ood.name)


def _row(row: PublishedRow, members: dict[Scope, list[int]]) -> Row:
    cells = {
        (scope, metric): Cell(fmean(figures[index] for index in indices))
        for scope, indices in members.items()
        for metric, figures in row.metrics.items()
    }
    return Row(
        row.postprocessor, cells | ({} if row.id_accuracy is None else {(ID, ID_ACCURACY): Cell(row.id_accuracy)})
    )

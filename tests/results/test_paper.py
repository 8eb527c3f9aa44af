import csv
import io
from statistics import fmean, stdev

import pytest

from oodbench.errors import UserError
from oodbench.results.merging import merge
from oodbench.results.paper import OVERALL, PaperTable, Scope, group_mean
from oodbench.results.paper_latex import as_latex
from oodbench.results.paper_text import as_csv, as_markdown, as_table
from oodbench.results.ranking import Ranking
from tests.made_up import entry_of, hostile, pets, results_of, scores_of

FORMATS = [as_table, as_markdown, as_latex, as_csv]
CLOSE = {"weak": 0.4, "strong": 1.5, "close": 1.49}
CATS = Scope("set", "near", "cats")


def rows_of(results, **options):
    return {row.method: row for row in PaperTable.of(results, **options).blocks[0].rows}


def test_a_mean_is_taken_over_sets_and_then_over_seeds():
    results = pets(seeds=[0, 1, 2])
    near = [row for row in results.rows if (row["postprocessor"], row["group"]) == ("weak", "near")]
    by_seed = [fmean(row["fpr95_in"] for row in near if row["seed"] == seed) for seed in range(3)]
    cell = rows_of(results)["weak"].cells[group_mean("near"), "fpr95_in"]
    assert (cell.value, cell.over_seeds) == pytest.approx((fmean(by_seed), stdev(by_seed)))


def test_the_marks_follow_the_ranking_and_each_metrics_direction():
    results = pets(skills=CLOSE, seeds=[0, 1, 2])
    rows = rows_of(results)
    for metric in ("auroc", "fpr95_in"):
        assert [row.cells[OVERALL, metric].mark for row in rows.values()] == ["", "best", "level"]
    for ranked in Ranking.of(results).ranked():
        assert bool(rows[ranked.entry.postprocessor].cells[OVERALL, "auroc"].mark) == ranked.level


def test_equal_figures_are_both_best_and_each_model_has_its_own():
    entries = [entry_of(scores_of(skill), name) for name, skill in {"a": 1, "twin": 1, "c": 0.2}.items()]
    results = merge([results_of(*entries), pets("vit")])
    marks = [[row.cells[CATS, "auroc"].mark for row in block.rows] for block in PaperTable.of(results).blocks]
    assert marks == [["best", "best", ""], ["best", "", ""]]


def test_each_format_shows_the_marks():
    table = PaperTable.of(pets(skills=CLOSE, count=40))
    cells = {row.cells[OVERALL, "auroc"].mark: row.cells[OVERALL, "auroc"].value for row in table.blocks[0].rows}
    best, level = f"{cells['best']:.2f}", f"{cells['level']:.2f}"
    assert {f"*{best}", f"≈{level}"} <= set(as_table(table).split())
    assert {f"**{best}**", f"≈{level}"} <= set(as_markdown(table).split())
    assert {rf"\textbf{{{best}}}", rf"\underline{{{level}}}"} <= set(as_latex(table).split())
    assert {row["auroc_mark"]: float(row["auroc"]) for row in csv.DictReader(io.StringIO(as_csv(table)))} == cells
    assert max(map(len, as_table(table).splitlines())) <= 100


def test_an_entry_that_failed_on_a_set_keeps_its_other_figures_but_has_no_mean():
    failed = entry_of(scores_of(2), "broken", status="failed", failures={"ood.far.noise": "It ran out of memory."})
    results = results_of(entry_of(scores_of(1)), failed)
    scopes = {scope for scope, _ in rows_of(results)["broken"].cells}
    assert scopes == {CATS, Scope("set", "near", "dogs"), group_mean("near")}
    for render in FORMATS:
        assert "It ran out of memory." in " ".join(render(PaperTable.of(results)).split())


@pytest.mark.parametrize("render", FORMATS)
def test_a_partial_run_is_marked(render):
    assert "limit 300" in render(PaperTable.of(pets(partial=["--limit 300"])))


@pytest.mark.parametrize("render", FORMATS)
def test_tuned_values_are_shown_if_asked_for(render):
    results = pets(seeds=[0, 1])
    for entry, k in zip(results.find("weak"), (5, 50), strict=True):
        entry.params, entry.sweep = {"k": k, "fixed": 1}, [{"params": {"k": k}, "auroc": 70.0}]
    assert "k=5/50" in render(PaperTable.of(results, tuned=True))
    assert "k=5" not in render(PaperTable.of(results))


def test_metrics_and_means_are_chosen():
    table = PaperTable.of(pets(), ["aupr_out"], means_only=True)
    assert [(each.scope.group, each.scope.name, each.metric) for each in table.headings[:-1]] == [
        ("near", "Mean", "aupr_out"),
        ("far", "noise", "aupr_out"),
        ("", "Mean", "aupr_out"),
    ]
    with pytest.raises(UserError, match="Did you mean 'auroc'"):
        PaperTable.of(pets(), ["aurok"])


def test_names_stay_text():
    table = PaperTable.of(hostile())
    assert not any("\x1b" in render(table) for render in FORMATS)
    assert "<script>" not in as_markdown(table)
    assert r"\input" not in as_latex(table)
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(as_csv(table))) for cell in row)

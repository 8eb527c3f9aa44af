from xml.etree import ElementTree

from oodbench.site.plots import save_plots
from tests.made_up import entry_of, results_of, scores_of


def test_every_chart_is_saved_with_names_as_text(tmp_path):
    results = results_of(entry_of(scores_of(1, sets={"ood.far.a/b": 1}), r"_$\notmath$"))
    paths = save_plots(results, tmp_path, "svg")
    assert [path.name.split("-")[0] for path in paths] == ["ranking.svg", "heat", "roc", "scores"]
    for path in paths:
        assert path.parent == tmp_path
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
        assert r"_$\notmath$" in path.read_text("utf-8")

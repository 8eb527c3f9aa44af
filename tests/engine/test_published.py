import numpy as np
import pytest

import oodbench
from oodbench import Results, UserError, render
from tests import world

FIGURES = {
    "id_accuracy": 40,
    "msp": {"noise": {"auroc": 50, "fpr95_out": 90}, "far": {"auroc": 60}, "fpr95_in": 70, "aurc": 55.5},
    "ebo": {"dark": {"auroc": 12.34}},
}


@pytest.fixture
def spec(tmp_path):
    return world.features(tmp_path) | {
        "metrics": ["aurc"],
        "published": {"source": "A & B", "figures": {"net": FIGURES}},
    }


def test_published_figures_stand_beside_the_run_s_own(spec):
    results = Results.load(oodbench.run(spec, out="out").folder)
    noise, dark = results.rows
    means = [np.mean([noise[name], dark[name]]) for name in ("auroc", "fpr95_in")]
    expected = [noise["id_accuracy"], noise["auroc"], noise["fpr95_out"], *means, noise["aurc"]]
    assert [results.measured(figure) for figure in results.published] == [*map(pytest.approx, expected), None]
    assert noise["published"] == {"id_accuracy": 40, "auroc": 50, "fpr95_out": 90, "aurc": 55.5}
    printed = " ".join(render(results).split())
    assert f"net msp noise AUROC 50.00 {noise['auroc']:.2f} {noise['auroc'] - 50:+.2f}" in printed
    assert "12.34 not measured" in printed
    assert r"Published: A \& B" in render(results, "latex")
    for text in render(results, "markdown"), results._repr_html_(), (results.folder / "report.html").read_text("utf-8"):
        assert "Published: A &amp; B" in text
        assert "55.50" in text


def test_a_mean_over_fewer_sets_is_not_set_beside_a_published_one(spec, tmp_path):
    (tmp_path / "dark.npz").unlink()
    results = oodbench.run(spec, skip_missing=True, overrides=["metrics=[]"])
    assert [figure.value for figure in results.published if results.measured(figure)] == [40, 50, 90]


@pytest.mark.parametrize(
    "figures, message",
    [
        ({"nett": FIGURES}, "no such model. Did you mean 'net'"),
        ({"net": {"mspp": {"auroc": 1}}}, "no such postprocessor"),
        ({"net": {"msp": {"nose": {"auroc": 1}}}}, "no such OOD set or group. Did you mean 'noise'"),
        ({"net": {"msp": {"oscr": 1}}}, "Add it to `metrics`"),
        ({"net": {"msp": {"noise": {"aurc": 1}}}}, "belongs to no OOD set"),
        ({"net": {"msp": {"auroc": 101}}}, "will not do"),
        ({"net": {"msp": 90}}, "must be a mapping"),
    ],
)
def test_a_figure_that_fits_nothing_is_an_error(spec, figures, message):
    with pytest.raises(UserError, match=message):
        oodbench.run(spec | {"published": {"source": "A", "figures": figures}})

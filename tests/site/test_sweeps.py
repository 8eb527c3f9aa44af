from statistics import fmean

import pytest

from oodbench.errors import UserError
from oodbench.results.sweeps import find_sweeps
from oodbench.site.plotting import plot_runs
from oodbench.site.sweep_plots import sweep_figure, tuning_figures
from tests.made_up import pets, set_info


def capped(cap, **more):
    """A run with `--set id.train.cap=CAP`, on a training set of 1,000."""
    results = pets(skills={"knn": (cap or 1000) / 500, "msp": 1}, count=40, **more)
    results.sets["id.train"] = set_info("id.train", cap or 1000)
    results.provenance["spec"] = {"id": {"train": {"dataset": "pets"} | ({"cap": cap} if cap else {})}}
    results.sets["id.train"].fingerprint = f"train-{cap}"
    results.partial = [f"--set id.train.cap={cap}"] if cap else []
    return results


def variants(**params):
    results = pets(skills={name: 1 + place / 2 for place, name in enumerate(params)}, count=40)
    for entry in results.entries:
        entry.params, entry.provenance = params[entry.postprocessor], {"postprocessor": {"plugin": "knn"}}
    return results


def plot(tmp_path, runs, key=None, folder=False):
    paths, notes = [run.save(tmp_path / f"run-{place}") for place, run in enumerate(runs)], []
    saved = plot_runs([tmp_path] if folder else paths, tmp_path / "plots", "svg", 5, key, "auroc", notes.append)
    return saved, notes


def values(sweep):
    return {label: [value for value, _ in line] for label, line in sweep.lines.items()}


def test_the_banks_size_is_swept_with_the_whole_set_at_its_size():
    runs = [capped(100), capped(None), capped(10)]
    (sweep,) = find_sweeps(runs, "auroc", None, [])
    axes = sweep_figure(sweep).axes[0]
    aurocs = [fmean(row["auroc"] for row in runs[place].rows if row["postprocessor"] == "knn") for place in (2, 0, 1)]
    assert list(axes.lines[0].get_xdata()) == [10, 100, 1000]
    assert list(axes.lines[0].get_ydata()) == pytest.approx(aurocs)
    assert (axes.get_xlabel(), axes.get_xscale()) == ("id.train.cap", "log")
    assert axes.get_title().startswith("Test-set sweep")


def test_runs_on_other_training_data_give_their_sweep_alone(tmp_path):
    (path,), notes = plot(tmp_path, [capped(10), capped(100)])
    assert path.name.startswith("sweep-id-train-cap")
    assert "Partial" not in path.read_text("utf-8")
    assert "only their sweeps" in notes[0]


def test_other_test_data_is_refused_unless_the_sweep_changes_it(tmp_path):
    runs = [capped(10), capped(10)]
    for run, sigma in zip(runs, (0.1, 0.5), strict=True):
        run.sets["ood.far.noise"].fingerprint = str(sigma)
        run.provenance["spec"]["ood"] = {"far": {"noise": {"sigma": sigma}}}
    for key in (None, "id.train.cap"):
        with pytest.raises(UserError, match=r"ood\.far\.noise holds other samples"):
            plot(tmp_path, runs, key)
    (path,), _ = plot(tmp_path, runs, "ood.*.noise.sigma", folder=True)
    assert "Partial run" in path.read_text("utf-8")


def test_data_that_changed_under_one_spec_is_refused():
    runs = [capped(10), capped(10)]
    runs[1].sets["id.train"].fingerprint = "edited"
    with pytest.raises(UserError, match=r"id\.train differs"):
        find_sweeps(runs, "auroc", None, [])


def test_entries_lie_on_one_line_only_if_they_differ_in_that_parameter_alone():
    results = variants(a={"k": 1, "p": 1}, b={"k": 5, "p": 1}, c={"k": 5, "p": 2}, tuned={"k": 9, "p": 1})
    results.entry("tuned").sweep = [{"params": {"k": 9}, "auroc": 80.0}]
    assert {sweep.key: values(sweep) for sweep in find_sweeps([results], "auroc", None, [])} == {
        "postprocessors.knn.k": {"knn, p=1": [1, 5]},
        "postprocessors.knn.p": {"knn, k=5": [1, 2]},
    }


def test_a_default_that_follows_the_bank_stays_on_one_line():
    runs = [capped(100), capped(500)]
    for run, k in zip(runs, (1, 5), strict=True):
        run.entry("knn").params, run.provenance["spec"]["postprocessors"] = {"k": k}, ["knn", "msp"]
    (sweep,) = find_sweeps(runs, "auroc", None, [])
    assert values(sweep) == {"knn": [100, 500], "msp": [100, 500]}
    for run, k in zip(runs, (1, 5), strict=True):
        run.provenance["spec"]["postprocessors"][0] = {"knn": {"k": k}}
    assert values(find_sweeps(runs, "auroc", None, [])[0]) == {"msp": [100, 500]}


def test_a_key_that_does_not_vary_alone_is_an_error():
    results = variants(a={"k": 1, "p": 1}, b={"k": 5, "p": 2})
    with pytest.raises(UserError, match=r"No two entries differ in postprocessors\.knn\.k alone"):
        find_sweeps([results], "auroc", "postprocessors.knn.k", [])
    with pytest.raises(UserError, match=r"Did you mean 'id\.train\.cap'"):
        find_sweeps([capped(10), capped(20)], "auroc", "id.train.cpa", [])


def test_values_that_are_not_numbers_get_a_place_each():
    results = variants(a={"layer": "猫"}, b={"layer": 3}, c={"layer": None}, d={"layer": [1, 2]})
    axes = sweep_figure(find_sweeps([results], "auroc", None, [])[0]).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["3", "[U+732B]", "not set", "[1, 2]"]


def test_a_tuning_panel_holds_the_other_parameters_at_their_chosen_values():
    results = variants(a={"k": 5, "p": 2})
    results.entries[0].sweep = [{"params": {"k": k, "p": p}, "auroc": 10.0 * k + p} for k in (1, 5) for p in (1, 2)]
    results.entries[0].sweep.append({"params": {"k": 9, "p": 1}, "reason": "Too few samples."})
    ((_, figure),) = tuning_figures(results)
    drawn = [[line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes]
    assert drawn == [[[[1, 12], [5, 52]], [[5, 52]]], [[[1, 51], [2, 52]], [[2, 52]]]]


def test_runs_on_the_same_data_share_their_charts(tmp_path):
    runs = [pets(skills={name: 1}, sets={"ood.far.a": 1}, count=40) for name in ("old-method", "new-method")]
    ranking = plot(tmp_path, runs)[0][0].read_text("utf-8")
    assert "old-method" in ranking
    assert "new-method" in ranking

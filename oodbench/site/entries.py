"""From a run's results to leaderboard entries, with no per-sample data and no path of the machine that ran it."""

import math
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from oodbench.metrics import STANDARD
from oodbench.results.bootstrap import pack
from oodbench.results.ranking import EntrySummary, is_whole, runs_of
from oodbench.results.results import ID_TEST, Entry, Results, SetInfo
from oodbench.site.curves import histogram, roc, score_range
from oodbench.site.schema import EntryFile, FurtherMetric, OodResult, Recipe, ScoredSet


def entry_files(results: Results) -> list[EntryFile]:
    """One for each model and postprocessor that scored every set with every seed."""
    return [_entry_file(results, runs) for runs in runs_of(results) if is_whole(runs)]


def _entry_file(results: Results, runs: list[Entry]) -> EntryFile:
    first, infos, provenance = runs[0], results.with_role("ood"), results.provenance
    keys = [info.key for info in infos]
    summary = EntrySummary.of(runs, keys)
    low, high = score_range([first.scores[key] for key in (ID_TEST, *keys)])

    def scored(info: SetInfo) -> dict[str, Any]:
        bins = histogram(first.scores[info.key], low, high)
        return {"fingerprint": info.fingerprint, "count": info.count, "units": info.units, "histogram": bins}

    def result(index: int, info: SetInfo) -> OodResult:
        curve = np.mean([roc(run.scores[ID_TEST], run.scores[info.key]) for run in runs], axis=0)
        names = [name for name, values in summary.values.items() if np.isfinite(values[index]).all()]
        return OodResult(
            name=info.name,
            group=info.group or "ood",
            metrics={name: summary.values[name][index].round(4).tolist() for name in names},
            replicates={name: pack(summary.deviations[name][index]) for name in names if name in summary.deviations},
            roc=np.rint(curve).astype(int).tolist(),
            **scored(info),
        )

    return EntryFile(
        benchmark=results.benchmark,
        fingerprint=results.fingerprint,
        model=first.model,
        postprocessor=first.postprocessor,
        seeds=summary.seeds,
        id_accuracy=None if summary.id_accuracy is None else round(summary.id_accuracy, 4),
        recipe=_recipe(results, runs),
        created=str(provenance.get("created", "")),
        device=str(provenance.get("device", "")),
        versions={name: str(version) for name, version in provenance.get("versions", {}).items()},
        seconds={step: round(float(np.mean([run.seconds.get(step, 0) for run in runs])), 4) for step in first.seconds},
        score_range=[low, high],
        id=ScoredSet(**scored(results.sets[ID_TEST])),
        ood=[result(index, info) for index, info in enumerate(infos)],
        metrics={
            name: FurtherMetric(label=info.label, direction=info.direction, units=summary.units.get(name))
            for name, info in results.metrics.items()
            if name in summary.values and name not in STANDARD
        },
        folds=summary.folds,
        overlaps=[overlap.note for overlap in results.overlaps],
    )


def _recipe(results: Results, runs: list[Entry]) -> Recipe:
    origin = runs[0].provenance
    model = origin.get("model", {}).get("spec")
    if isinstance(model, dict):
        model = {key: value for key, value in model.items() if key != "postprocessors"}
    recipe = {
        "spec": results.provenance.get("spec_name", results.benchmark),
        "plugins": results.provenance.get("plugins", []),
        "precision": results.provenance.get("precision", "fp32"),
        "model": model,
        "weights": [run.provenance.get("weights", "") for run in runs],
        "postprocessor": origin.get("postprocessor", {}),
        "params": [run.params for run in runs],
    }
    return Recipe(**_portable(recipe))


def _portable(value: Any) -> Any:
    """A JSON value in which a path that leaves the working folder is cut down to its last name."""
    if isinstance(value, dict):
        return {key: _portable(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_portable(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str):
        path = PureWindowsPath(value)  # it reads both kinds of separator
        return path.name if path.anchor or value.startswith("~") or ".." in path.parts else value
    return value

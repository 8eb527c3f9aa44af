"""From a run's results to leaderboard entries, with no per-sample data and no path of the machine that ran it."""

from __future__ import annotations

import json
import math
import shlex
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from oodbench.leaderboard.curves import histogram, roc, score_range
from oodbench.leaderboard.schema import Listing, OodResult, Recipe, ScoredSet
from oodbench.ranking import Contender, is_whole, runs_of
from oodbench.results import ID_TEST, Entry, Results, SetInfo
from oodbench.uncertainty.bootstrap import pack
from oodbench.versioned import plain


def listings_of(results: Results) -> list[Listing]:
    """One for each model and postprocessor that scored every set with every seed."""
    return [_listing(results, runs) for runs in runs_of(results) if is_whole(runs)]


def _listing(results: Results, runs: list[Entry]) -> Listing:
    first, infos, provenance = runs[0], results.with_role("ood"), results.provenance
    keys = [info.key for info in infos]
    contender = Contender.of(runs, keys)
    low, high = score_range([first.scores[key] for key in (ID_TEST, *keys)])

    def scored(info: SetInfo) -> dict[str, Any]:
        bins = histogram(first.scores[info.key], low, high)
        return {"fingerprint": info.fingerprint, "count": info.count, "units": info.units, "histogram": bins}

    def result(index: int, info: SetInfo) -> OodResult:
        curve = np.mean([roc(run.scores[ID_TEST], run.scores[info.key]) for run in runs], axis=0)
        return OodResult(
            name=info.name,
            group=info.group or "ood",
            metrics={name: contender.values[name][index].round(4).tolist() for name in first.metrics[info.key]},
            replicates={name: pack(contender.deviations[name][index]) for name in first.replicates[info.key]},
            roc=np.rint(curve).astype(int).tolist(),
            **scored(info),
        )

    return Listing(
        benchmark=results.benchmark,
        fingerprint=results.fingerprint,
        model=first.model,
        postprocessor=first.postprocessor,
        seeds=contender.seeds,
        id_accuracy=None if contender.id_accuracy is None else round(contender.id_accuracy, 4),
        recipe=_recipe(results, runs),
        created=str(provenance.get("created", "")),
        device=str(provenance.get("device", "")),
        versions={name: str(version) for name, version in provenance.get("versions", {}).items()},
        seconds={step: round(float(np.mean([run.seconds.get(step, 0) for run in runs])), 4) for step in first.seconds},
        score_range=[low, high],
        id=ScoredSet(**scored(results.sets[ID_TEST])),
        ood=[result(index, info) for index, info in enumerate(infos)],
    )


def _recipe(results: Results, runs: list[Entry]) -> Recipe:
    provenance = results.provenance
    words = [part for word in shlex.split(provenance.get("command") or "") for part in _split_option(word)]
    # The spec is the one word after `run` that is neither an option nor an option's value.
    loose = [word for before, word in pairwise(words) if not word.startswith("--") and not _takes_value(before)]
    model = provenance.get("spec", {}).get("models", {}).get(runs[0].model)
    if isinstance(model, dict):
        model = {key: value for key, value in model.items() if key != "postprocessors"}
    return Recipe(
        spec=_portable(loose[-1]) if len(loose) > 1 else results.benchmark,
        plugins=[_portable(word) for before, word in pairwise(words) if before == "--plugin"],
        precision=str(provenance.get("precision", "float32")),
        model=_portable(json.loads(json.dumps(model, default=plain))),
        params=_portable(json.loads(json.dumps([run.params for run in runs], default=plain))),
    )


def _split_option(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _takes_value(word: str) -> bool:
    return word.startswith("--") and word != "--skip-missing"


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

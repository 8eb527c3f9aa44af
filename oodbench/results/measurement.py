"""From a run's per-sample scores to its metrics, their replicates, and warnings about the scores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oodbench.contract.metric import Metric
from oodbench.metrics import STANDARD, Scores, evaluate
from oodbench.results.bootstrap import METRICS, REPLICATES, Halves, Side, deviations, pack, unpack
from oodbench.results.further_metrics import measure_further
from oodbench.results.intervals import interval, sample_size, standard_error
from oodbench.results.overlap import TESTED
from oodbench.results.results import ID_TEST, Entry, Results, SetInfo


def measure(results: Results, replicates: int = REPLICATES, further: Mapping[str, Metric] | None = None) -> None:
    """Compute the standard metrics and any further ones, with their replicates, and warn of scores that look wrong.

    Figures that an entry has from other plugins are kept.
    """
    drawn = {key: _draw_halves(results, info, replicates) for key, info in results.sets.items() if info.role in TESTED}
    for entry in results.entries:
        sets = {key: info.at(entry.seed) for key, info in results.sets.items()}
        halves = {key: own.get(entry.seed) or own[None] for key, own in drawn.items()}
        _measure_entry(replace(results, sets=sets), entry, halves, further or {})


def _measure_entry(results: Results, entry: Entry, halves: dict[str, Halves], further: Mapping[str, Metric]) -> None:
    entry.metrics, entry.replicates = _from_plugins(entry.metrics), _from_plugins(entry.replicates)
    for key, name, value, spread in _estimates(results, entry, halves):
        entry.metrics.setdefault(key, {})[name] = value
        if spread is not None:
            entry.replicates.setdefault(key, {})[name] = pack(spread)
    failures = measure_further(entry, further, halves) if further and entry.metrics else ()
    for warning in (*failures, _suspicion(results, entry)):
        if warning and warning not in results.warnings:
            results.warnings.append(warning)


def _from_plugins(by_set: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    kept = {key: {name: own[name] for name in own if name not in STANDARD} for key, own in by_set.items()}
    return {key: own for key, own in kept.items() if own}


def _draw_halves(results: Results, info: SetInfo, replicates: int) -> dict[int | None, Halves]:
    """The bootstrap's halves of a test set: by seed, or under None if all seeds share it.

    It also counts the units. One that is in several sets, or under several seeds, is kept or dropped in all.
    """
    drawn = {}
    sets: Mapping[Any, SetInfo] = info.by_seed or {None: info}
    for seed, own in sets.items():
        if "units" in own.arrays:
            halves = Halves.of_units(results.sets[ID_TEST].fingerprint, own.arrays["units"], replicates)
        else:
            halves = Halves.of_samples(own.fingerprint, own.count, replicates)
        drawn[seed], own.units = halves, halves.units
    if info.by_seed:
        info.units = len(np.unique(np.concatenate([own.arrays["units"] for own in info.by_seed.values()])))
    return drawn


def _estimates(
    results: Results, entry: Entry, halves: dict[str, Halves]
) -> Iterator[tuple[str, str, float, Scores | None]]:
    """An entry's set key, metric, value and bootstrap deviations, for each OOD set that it scored."""
    if entry.status == "skipped" or (entry.status == "failed" and not entry.failures):
        return
    scored = {key for key in entry.scores if key not in entry.failures}
    keys = [info.key for info in results.with_role("ood") if info.key in scored]
    if ID_TEST not in scored or not keys:
        return
    ood_sets = {key: Side(entry.scores[key], halves[key]) for key in keys}
    yield from _detection("", Side(entry.scores[ID_TEST], halves[ID_TEST]), ood_sets)
    shifted = [info.key for info in results.with_role("shifted")]
    if shifted and scored.issuperset(shifted):
        pooled = _pool([(entry.scores[key], halves[key]) for key in (ID_TEST, *shifted)])
        yield from _detection("full_spectrum_", pooled, ood_sets)
    for key in keys:
        if sides := _instance_sides(results, entry, key, halves):
            native, foreign = sides
            yield next(_detection("instance_", native, {key: foreign}))  # AUROC comes first


def _detection(prefix: str, ids: Side, ood_sets: dict[str, Side]) -> Iterator[tuple[str, str, float, Scores | None]]:
    for (key, oods), spreads in zip(ood_sets.items(), deviations(ids, list(ood_sets.values())), strict=True):
        spread_of = dict(zip(METRICS, spreads, strict=True))
        for name, value in evaluate(ids.scores, oods.scores).items():
            yield key, prefix + name, value, spread_of.get(name)


def _pool(parts: list[tuple[Scores, Halves]]) -> Side:
    bits = np.concatenate([halves.bits for _, halves in parts], axis=1)
    units = max(halves.units for _, halves in parts)  # the sets may show the same units
    return Side(np.concatenate([scores for scores, _ in parts]), Halves(bits, units))


def _instance_sides(results: Results, entry: Entry, key: str, halves: dict[str, Halves]) -> tuple[Side, Side] | None:
    """The native instances of this set and of id.test, and the foreign ones. An instance is resampled with its bag."""
    if "foreign" not in results.sets[key].arrays or not entry.instance_scores.keys() >= {ID_TEST, key}:
        return None
    foreign = results.sets[key].arrays["foreign"].astype(bool)
    if not foreign.any():
        return None

    def instances(key: str, chosen: slice | np.ndarray) -> tuple[Scores, Halves]:
        bits = np.repeat(halves[key].bits, np.diff(results.sets[key].arrays["offsets"]), axis=1)
        return entry.instance_scores[key][chosen], Halves(bits[:, chosen], halves[key].units)

    return _pool([instances(ID_TEST, slice(None)), instances(key, ~foreign)]), Side(*instances(key, foreign))


def _suspicion(results: Results, entry: Entry) -> str | None:
    if not entry.metrics:
        return None
    name = f"{entry.name} (seed {entry.seed})" if entry.seeded else entry.name
    first = entry.scores[ID_TEST][0]
    if all((entry.scores[key] == first).all() for key in (ID_TEST, *entry.metrics)):
        return f"{name}: scores are constant ({first:g} for every sample), so it detects nothing."
    auroc = float(np.mean([metrics["auroc"] for metrics in entry.metrics.values()]))
    spread = np.mean([unpack(texts["auroc"]) for texts in entry.replicates.values()], axis=0)
    size = sample_size(
        results.sets[ID_TEST].units, [results.sets[key].units for key in entry.metrics], 1 / len(entry.metrics)
    )
    # A tiny set proves nothing, but a result that is wrong on nearly every pair still deserves a look.
    if auroc < 25 or interval(auroc, standard_error(spread), size)[1] < 50:
        return (
            f"{name}: scores look inverted (mean AUROC {auroc:.1f}). A higher score must mean in-distribution, "
            "so check the sign. They were not flipped."
        )
    return None

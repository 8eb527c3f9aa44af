"""Several runs on the same data as one `Results`. What shares a name but was made differently is kept apart."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from oodbench.cache.files import fingerprint
from oodbench.errors import UserError
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.overlap import TESTED
from oodbench.results.ranking import is_whole
from oodbench.results.results import Entry, PublishedFigure, Results, SetInfo
from oodbench.results.storage import load_all

ROUNDING = 0.005  # figures closer than this print alike

Version = list[Entry]  # entries of one name that were made in the same way, oldest first
Free = Callable[[SetInfo], bool]  # whether a set's content may differ between runs


def _none(_: SetInfo) -> bool:
    return False


def merge(runs: Iterable[Results]) -> Results:
    """The runs are left as they are. The warnings of the result say what was renamed or replaced."""
    runs = oldest_first(runs)
    if not runs:
        raise UserError("Give at least one run.")
    if len(runs) == 1:
        return runs[0]
    require_same_data(runs)
    notes: list[str] = []
    copies = [[_copy(entry, run, place) for entry in run.entries] for place, run in enumerate(runs)]
    entries = _without_mended([entry for own in copies for entry in own], notes)
    for versions in _versions(entries, lambda entry: entry.model, _same_model):
        _rename(versions, "model", _model_settings, notes)
    for versions in _versions(entries, lambda entry: (entry.model, entry.postprocessor), _same_method):
        _rename(versions, "postprocessor", _method_settings, notes)
    entries, metrics = _newest(entries, notes), metrics_of(runs)
    for entry in entries:
        _note_unmeasured(entry, metrics)
    sets = {key: info for run in runs for key, info in run.sets.items()}
    complete = next((run for run in runs if run.sets.keys() == sets.keys()), None)
    return replace(
        runs[-1],
        fingerprint=complete.fingerprint if complete else fingerprint(sorted({run.fingerprint for run in runs})),
        partial=_union(run.partial for run in runs),
        sets=sets,
        entries=entries,
        warnings=_union([*(run.warnings for run in runs), notes]),
        provenance=runs[-1].provenance | {"merged": [run_name(run) for run in runs]},
        folder=None,
        metrics=metrics,
        overlaps=_union(run.overlaps for run in runs),
        published=_published(runs, copies),
    )


def oldest_first(runs: Iterable[Results]) -> list[Results]:
    return sorted(runs, key=lambda run: str(run.provenance.get("created", "")))


def runs_at(paths: Iterable[Path], free: Free = _none) -> tuple[list[Results], list[str]]:
    """The runs at these paths, and a line for each that is left out.

    A folder of runs stands for its newest, and the others on the same data.
    """
    runs, left_out = [], []
    for path in paths:
        found = load_all(path)
        for run in found:
            if difference := data_difference(run, found[-1], free):
                left_out.append(f"Left out {run.folder}, which is on other data than the newest run: {difference}.")
            else:
                runs.append(run)
    return runs, left_out


def run_name(run: Results) -> str:
    return run.folder.absolute().name if run.folder else f"{run.benchmark} of {run.provenance.get('created', '?')}"


def require_same_data(runs: Sequence[Results], free: Free = _none) -> None:
    for place, run in enumerate(runs):
        for earlier in runs[:place]:
            if found := data_difference(earlier, run, free):
                raise UserError(f"These runs are on different data: {found}. Give runs on the same data.")


def data_difference(first: Results, second: Results, free: Free = _none) -> str | None:
    """The first set that differs. A set that is not tested, such as `tuning`, may be absent from one run."""
    names = [str(run.folder or run_name(run)) for run in (first, second)]
    for key, info in (first.sets | second.sets).items():
        if key not in first.sets or key not in second.sets:
            if info.role in TESTED:
                having, lacking = names if key in first.sets else reversed(names)
                return f"{key} is in {having} but not in {lacking}"
        elif not free(info) and _content(first.sets[key]) != _content(second.sets[key]):
            return _difference(first.sets[key], second.sets[key], *names)
    return None


def _difference(ours: SetInfo, theirs: SetInfo, first: str, second: str) -> str:
    if ours.by_seed.keys() != theirs.by_seed.keys():
        return f"{ours.key} follows the seeds {list(ours.by_seed)} in {first} and {list(theirs.by_seed)} in {second}"
    if ours.count != theirs.count:
        return f"{ours.key} has {ours.count:,} samples in {first} and {theirs.count:,} in {second}"
    return f"{ours.key} holds other samples in {first} than in {second}"


def _content(info: SetInfo) -> tuple[str, int, int]:
    return info.fingerprint, info.count, info.units


def _union(lists: Iterable[list[Any]]) -> list[Any]:
    found = []
    for member in (member for members in lists for member in members):
        if member not in found:
            found.append(member)
    return found


def metrics_of(runs: Sequence[Results]) -> dict[str, MetricInfo]:
    metrics: dict[str, MetricInfo] = {}
    for run in runs:
        for name, info in run.metrics.items():
            if metrics.setdefault(name, info) != info:
                raise UserError(f"These runs mean different things by the metric '{name}'. Rename one and run again.")
    return metrics


def _note_unmeasured(entry: Entry, metrics: Collection[str]) -> None:
    reason = f"{entry.provenance['run']} did not measure it. Add it to that spec's `metrics` and run again."
    absent = {}
    for key, figures in entry.metrics.items():
        reasons = {name: reason for name in metrics if name not in STANDARD} | entry.absent.get(key, {})
        if lacking := {name: why for name, why in reasons.items() if name not in figures}:
            absent[key] = lacking
    entry.absent = absent


def _published(runs: Sequence[Results], copies: Sequence[list[Entry]]) -> list[PublishedFigure]:
    """Under the new names of their entries. Where runs quote one source differently, the newest is right."""

    def renamed(run: Results, own: list[Entry]) -> Iterator[PublishedFigure]:
        models = {old.model: new.model for old, new in zip(run.entries, own, strict=True) if old.model != new.model}
        methods = {old.name: new.postprocessor for old, new in zip(run.entries, own, strict=True)}
        for figure in run.published:
            method = methods.get(f"{figure.model}/{figure.postprocessor}", figure.postprocessor)
            yield replace(figure, model=models.get(figure.model, figure.model), postprocessor=method)

    figures = (figure for run, own in zip(runs, copies, strict=True) for figure in renamed(run, own))
    return list({(f.source, f.model, f.postprocessor, f.scope, f.metric): f for f in figures}.values())


def _copy(entry: Entry, run: Results, place: int) -> Entry:
    origin = {"run": run_name(run), "precision": run.provenance.get("precision")}
    return replace(entry, provenance=origin | entry.provenance | {"place": place})


def _slot(entry: Entry) -> tuple[str, str, int | None]:
    return entry.model, entry.postprocessor, entry.seed if entry.seeded else None


def _without_mended(entries: list[Entry], notes: list[str]) -> list[Entry]:
    """An entry that was skipped or failed gives way to one that another run finished."""
    finished = {_slot(entry): place for place, entry in enumerate(entries) if is_whole([entry])}
    kept = []
    for place, entry in enumerate(entries):
        if is_whole([entry]) or _slot(entry) not in finished:
            kept.append(entry)
        elif finished[_slot(entry)] < place:
            status, reason = entry.outcome("")
            older = entries[finished[_slot(entry)]].provenance["run"]
            notes.append(f"{entry.name} is taken from {older}. In {entry.provenance['run']}: {status}, {reason}")
    return kept


def _versions(
    entries: list[Entry], name: Callable[[Entry], Any], same: Callable[[Entry, Entry], bool]
) -> list[list[Version]]:
    """For each name that stands for several things, those things."""
    by_run: dict[Any, dict[Any, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        by_run[name(entry)][entry.provenance["place"]].append(entry)
    found = []
    for runs in by_run.values():
        versions: list[Version] = []
        for own in runs.values():
            for version in reversed(versions):
                pairs = list(product(own, version))
                if all(same(*pair) for pair in [pair for pair in pairs if _comparable(*pair)] or pairs):
                    version += own
                    break
            else:
                versions.append(own)
        found += [versions] * (len(versions) > 1)
    return found


def _comparable(first: Entry, second: Entry) -> bool:
    """Whether the seed is no reason for them to differ."""
    return first.seed == second.seed or not (first.seeded and second.seeded)


def _model_settings(entry: Entry) -> dict[str, Any]:
    spec = entry.provenance.get("model", {}).get("spec")
    given = spec if isinstance(spec, dict) else {"model": spec}
    return given | {"precision": entry.provenance["precision"]}


def _same_model(first: Entry, second: Entry) -> bool:
    if not all("weights" in entry.provenance or is_whole([entry]) for entry in (first, second)):
        return True  # one of them failed before its model was built
    retrained = _comparable(first, second) and first.provenance.get("weights") != second.provenance.get("weights")
    return _model_settings(first) == _model_settings(second) and not retrained


def _method_settings(entry: Entry) -> dict[str, Any]:
    return {"use": entry.provenance.get("postprocessor", {}).get("plugin"), **entry.params}


def _same_method(first: Entry, second: Entry) -> bool:
    if not (is_whole([first]) or is_whole([second])):
        return True
    ours, theirs = _method_settings(first), _method_settings(second)
    if not _comparable(first, second) and _grid(first) == _grid(second):
        tuned = dict.fromkeys(tuned_values(first))  # each seed is tuned on its own
        ours, theirs = ours | tuned, theirs | tuned
    return ours == theirs and first.seeded == second.seeded


def _grid(entry: Entry) -> list[dict[str, Any]]:
    return [point["params"] for point in entry.sweep]


def tuned_values(entry: Entry) -> dict[str, Any]:
    """The parameters that tuning chose."""
    chosen = (point["params"] for point in entry.sweep if "auroc" in point)
    return {name: entry.params.get(name) for name in next(chosen, {})}


def _rename(versions: list[Version], field: str, settings: Callable[[Entry], dict[str, Any]], notes: list[str]) -> None:
    """Name each version after the settings in which it differs or, if those do not tell, after its run."""
    first = versions[0][0]
    shared = first.model if field == "model" else first.name
    own = [settings(version[-1]) for version in versions]
    names = differing(own)
    labels = [", ".join(f"{name}={as_text(values.get(name))}" for name in names) for values in own]
    runs = [version[-1].provenance["run"] for version in versions]
    if len(set(labels)) < len(labels) or max(map(len, labels)) > 40:
        labels = runs if len(set(runs)) == len(runs) else [f"run {place + 1}" for place in range(len(runs))]
    for version, label in zip(versions, labels, strict=True):
        for entry in version:
            setattr(entry, field, f"{getattr(entry, field)} ({label})")
    cause = ", ".join(names) or ("its weights" if field == "model" else "how it was tuned or seeded")
    places = "; ".join(f"{getattr(version[0], field)} from {run}" for version, run in zip(versions, runs, strict=True))
    notes.append(f"{shared} differs between the runs in {cause}, so each is kept: {places}.")


def differing(settings: Collection[dict[str, Any]]) -> list[str]:
    """The names whose values are not the same in all."""
    first = next(iter(settings))
    names = dict.fromkeys(name for values in settings for name in values)
    return [name for name in names if any(values.get(name) != first.get(name) for values in settings)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _newest(entries: list[Entry], notes: list[str]) -> list[Entry]:
    """One entry for each model, postprocessor and seed, in the order of first appearance and then of seeds."""
    kept: dict[tuple[str, str, int | None], Entry] = {}
    for entry in entries:
        if (older := kept.get(_slot(entry))) and _moved(older, entry):
            notes.append(
                f"{entry.name} has the same weights and settings in {older.provenance['run']} and "
                f"{entry.provenance['run']}, but other figures. The newer ones are used."
            )
        elif older:
            _inherit(entry, older)
        kept[_slot(entry)] = entry
    order = list(dict.fromkeys(slot[:2] for slot in kept))
    return sorted(kept.values(), key=lambda entry: (order.index(_slot(entry)[:2]), entry.seed))


def _inherit(entry: Entry, older: Entry) -> None:
    """The metrics that only the older run measured."""
    entry.metrics = {key: older.metrics.get(key, {}) | own for key, own in entry.metrics.items()}
    entry.replicates = {key: older.replicates.get(key, {}) | own for key, own in entry.replicates.items()}
    entry.units = older.units | entry.units


def _moved(older: Entry, newer: Entry) -> bool:
    return any(
        abs(value - newer.metrics.get(key, {}).get(metric, value)) > ROUNDING
        for key, figures in older.metrics.items()
        for metric, value in figures.items()
    )

"""From a plan to results. One process, workers and Slurm all run `pipeline`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from oodbench import progress
from oodbench.engine.accuracy import choose_order, id_accuracy
from oodbench.engine.context import Context, varies_by_seed
from oodbench.engine.evaluation import Evaluation
from oodbench.engine.jobs import EXTRACT, SCORING, TRAIN, Job
from oodbench.engine.normalised import require_logits
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.plan import Plan
from oodbench.engine.predictions import id_arrays, predictions_by_set
from oodbench.engine.provenance import as_json, origin, results_of
from oodbench.errors import FAILURES, BrokenPlugin, Skip, ends_run, explain
from oodbench.inference.model import BuiltModel
from oodbench.inference.weights import digest_weights
from oodbench.results.measurement import measure
from oodbench.results.results import Entry, Results
from oodbench.spec.spec import MethodSpec, ModelSpec, Spec


def pipeline(context: Context, job: Job, then: Callable[[Evaluation], None] = lambda _: None) -> Results:
    """`then` is shown each evaluation that was scored."""
    spec, entries = context.spec, list[Entry]()
    for model, seed, methods in schedule(spec):
        own = [_entry(spec, model, method, seed) for method in methods]
        entries += own
        with _failing(own, model.by_seed and model.at(seed), spec), _noting(context.plans[seed], model.name):
            outputs = context.build(model, seed)
            for part in outputs.model.lineage:
                if part.trains and not job.takes((part.depth, TRAIN)):
                    break
                context.train(part)
                extract(outputs, part, job)
            if job.round == SCORING:
                choose_order(outputs)
                _describe(outputs, own)
            for method, entry in progress.each(list(zip(methods, own, strict=True)), f"Evaluating {model.name}"):
                with _failing([entry], method.method, spec), _noting(outputs.plan, entry.name):
                    if job.takes(SCORING):
                        evaluation = Evaluation(outputs, method, entry)
                        evaluation.tune()
                        if unscored := evaluation.unscored():
                            require_logits(outputs, evaluation.fit())
                        for key in unscored:
                            evaluation.score(key)
                        then(evaluation)
        context.release(model, seed)
    results = results_of(context, entries)
    if not job.shared:
        measure(results, further={name: each.metric for name, each in spec.metrics.items() if each.metric})
    return results


def schedule(spec: Spec) -> Iterator[tuple[ModelSpec, int, list[MethodSpec]]]:
    """Each model and seed, with its methods. One that no seed affects runs under the first alone."""
    for model in spec.models:
        for seed in spec.seeds:
            if methods := [
                method for method in model.methods if seed == spec.seeds[0] or _is_seeded(spec, model, method)
            ]:
                yield model, seed, methods


def extract(outputs: ModelOutputs, part: BuiltModel, job: Job) -> None:
    """Run a model's own passes over all that is sure to be read. Workers also run what might be."""
    plan = outputs.plan
    for depth, each in enumerate(part.own_passes, part.depth):
        for key, view in outputs.needed(part, sampled=job.shared) if (depth, EXTRACT) <= job.round else ():
            stored = outputs.extractor.stored(part, plan.sets[key], key, view)[each]
            try:
                # By content, so that a sample that stands in two sets falls to the same job.
                stored.extract(np.flatnonzero(job.share((depth, EXTRACT), stored.digests)))
            except FAILURES as error:
                if plan.spec.sets[key].role != "ood" or ends_run(error):  # else each entry meets it on that set
                    raise


def _is_seeded(spec: Spec, model: ModelSpec, method: MethodSpec) -> bool:
    return bool(spec.folds) or varies_by_seed(model) or method.random


def _entry(spec: Spec, model: ModelSpec, method: MethodSpec, seed: int) -> Entry:
    params = as_json(method.method.params if method.method else {}, spec)
    return Entry(model.name, method.name, seed, _is_seeded(spec, model, method), params, fold=bool(spec.folds))


def _describe(outputs: ModelOutputs, entries: Sequence[Entry]) -> None:
    plan, predictions = outputs.plan, predictions_by_set(outputs)
    arrays = id_arrays(outputs, predictions)
    accuracy, doubts = id_accuracy(outputs, predictions.get("id.test"))
    plan.warn(*doubts)
    model = origin(outputs.model.plugin, plan.spec) | {"spec": as_json(outputs.spec.raw, plan.spec)}
    weights, methods = digest_weights(outputs.model.stages)[:32], {each.name: each for each in outputs.spec.methods}
    for entry in entries:
        method = origin(methods[entry.postprocessor].method, plan.spec)
        entry.id_accuracy, entry.provenance = accuracy, {"model": model, "weights": weights, "postprocessor": method}
        entry.predictions, entry.arrays = predictions, arrays


@contextmanager
def _noting(plan: Plan, owner: str) -> Iterator[None]:
    """What Python would print as a warning about the work inside goes into the results, which are printed."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            yield
        finally:
            about_work = (each for each in caught if issubclass(each.category, UserWarning | RuntimeWarning))
            plan.warn(*(f"{owner}: {each.message}" for each in about_work))


@contextmanager
def _failing(entries: Sequence[Entry], plugin: object, spec: Spec) -> Iterator[None]:
    """Whatever goes wrong inside costs these entries alone."""
    try:
        yield
    except FAILURES as error:
        if ends_run(error):
            raise
        plain = isinstance(error, Skip | BrokenPlugin)
        for entry in entries:
            entry.status = "skipped" if isinstance(error, Skip) else "failed"
            entry.reason = str(error) if plain else f"{spec.registry.blame(plugin)} failed: {explain(error)}"
            entry.scores, entry.instance_scores, entry.failures = {}, {}, {}

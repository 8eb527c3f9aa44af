"""What can be said of a run before any work: what would run, and the disk that it needs."""

import math
import shutil
from collections.abc import Iterator

import numpy as np

from oodbench.cache.shards import ABSENT
from oodbench.cache.store import in_words
from oodbench.engine.context import Context, varies_by_seed
from oodbench.engine.folds import differs, distinct, joined
from oodbench.engine.outputs import ModelOutputs
from oodbench.errors import FAILURES, Skip, UserError, ends_run, explain
from oodbench.spec.spec import MethodSpec, ModelSpec


def built_models(context: Context) -> Iterator[tuple[ModelOutputs, int]]:
    """Each model that will run, under its first seed, and how many seeds give it other weights."""
    for spec in context.spec.models:
        try:
            yield context.build(spec, context.spec.seeds[0]), len(context.spec.seeds) if varies_by_seed(spec) else 1
        except FAILURES as error:
            if ends_run(error):  # else its entries will say why
                raise


def disk_needed(context: Context) -> int:
    """Bytes that the outputs of the stages would add. Probes and scores come on top."""
    sizes = {}
    for outputs, seeds in built_models(context):
        for part in outputs.model.lineage:
            copies = seeds if part is outputs.model or any(model.trains for model in part.lineage) else 1
            for each, (key, view) in ((each, on) for each in part.own_passes for on in outputs.needed(part, True)):
                # Weights that no seed changes serve the samples of all folds.
                sets = [plan.sets[key] for plan in (distinct(context.plans) if copies == 1 else [context.plan])]
                read = [samples.instances if each.per_instance else samples for samples in sets]
                digests = np.unique(np.concatenate([context.extractor.digests(samples, view) for samples in read]))
                if context.restore(part):
                    digests = digests[context.extractor.shards(each).find(digests, verify=False) == ABSENT]
                width = sum(math.prod(part.shapes.get(name, ())) for name in each.names)
                sizes[each, key, view] = 4 * copies * len(digests) * width
    return sum(sizes.values())


def disk_free(context: Context) -> int:
    return shutil.disk_usage(context.cache.folder).free


def refuse_impossible(context: Context) -> None:
    """Before any work starts."""
    context.plan.refuse_missing(context.request.skip_missing)
    if (needed := disk_needed(context)) > (free := disk_free(context)):
        raise UserError(
            f"This run needs {in_words(needed)} in the cache, and {context.cache.folder.parent} has {in_words(free)} "
            "free. Free some with `oodbench cache prune`, or choose another disk with --cache-dir."
        )


def outlook(context: Context) -> Iterator[str]:
    """The lines of `oodbench check`."""
    spec, plan = context.spec, context.plan
    yield f"{spec.name}: seeds {', '.join(map(str, spec.seeds))}\n\nData sets"
    for key in spec.sets:
        yield f"  {key:{max(map(len, spec.sets))}}  {_size(context, key) if key in plan.sets else 'missing'}"
    yield from (f"warning: {warning}" for warning in joined(context.plans, lambda plan: plan.warnings))
    if not plan.runnable:
        return
    for model in spec.models:
        verdicts: dict[str, list[str]] = {}
        for method in model.methods:
            grid = f" (grid of {points})" if (points := len(method.points(plan.tunable))) else ""
            verdicts.setdefault(_verdict(context, model, method), []).append(method.name + grid)
        yield from (
            f"\nModel {model.name}",
            *(f"  {verdict}: {', '.join(names)}" for verdict, names in verdicts.items()),
        )
    yield f"\nDisk: {in_words(disk_needed(context))} more in the cache, with {in_words(disk_free(context))} free."


def _size(context: Context, key: str) -> str:
    noun = "bags" if context.plan.sets[key].bags else "samples"
    if not differs(context.plans, key):
        return f"{len(context.plan.sets[key]):,} {noun}"
    return " / ".join(f"{len(plan.sets[key]):,}" for plan in context.plans.values()) + f" {noun}, by seed"


def _verdict(context: Context, model: ModelSpec, method: MethodSpec) -> str:
    try:
        context.build(model, context.spec.seeds[0]).applicable(method)
    except FAILURES as error:
        if ends_run(error):
            raise
        return f"would skip ({error})" if isinstance(error, Skip) else f"would fail ({explain(error)})"
    return "would run"

"""The passes through a network that a plan calls for, and the disk that they need."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from oodbench.caching.cache import Cache, in_words
from oodbench.caching.store import ABSENT
from oodbench.errors import Skip, UserError
from oodbench.extraction.chain import Chain, is_trained
from oodbench.extraction.steps import view_digests
from oodbench.running.evaluation import applicable
from oodbench.running.runner import Runner, varies_by_seed
from oodbench.specs.registry import BrokenPlugin
from oodbench.specs.spec import ModelSpec


@dataclass(frozen=True)
class Pass:
    """A chain's own stages on one view of one set."""

    chain: Chain
    key: str
    view: int = 0


def passes_of(runner: Runner, model: ModelSpec, seed: int) -> list[Pass]:
    """Those of a model and of its bases, the bases first. A model that will not run has none."""
    try:
        bench = runner.bench(model, seed)
    except BrokenPlugin:
        return []
    except UserError:
        raise
    except Exception:
        return []  # its entries will say why
    plan, keys = runner.plan, set(runner.plan.tested)
    for method in (method for method in model.methods if method.method):
        with suppress(Skip):
            given = applicable(bench, method)
            keys |= {f"id.{role}" for role in ("train", "val") if role in given.needs}
            keys |= {"id.val", "tuning"} if method.points(plan.tunable) else set()
    views, passes = 0, list[Pass]()
    for chain in reversed(bench.chain.lineage):
        wanted = [Pass(chain, key) for key in plan.sets if key in keys]
        passes = wanted + [Pass(chain, "id.train", view + 1) for view in range(views)] + passes
        if chain.trains:
            keys |= {"id.train", "id.val"}
            views = max(views, chain.model.views_needed())
    return passes


def seeds_of(runner: Runner, model: ModelSpec) -> list[int]:
    """The seeds that give a model other weights."""
    return list(runner.plan.spec.seeds[: None if varies_by_seed(model) else 1])


def disk_needed(runner: Runner) -> int:
    """Bytes that the outputs of the stages would add to the cache. Probes and scores come on top."""
    frozen: dict[str, int] = {}
    trained = 0
    for model in runner.plan.spec.models:
        seeds = seeds_of(runner, model)
        for work in passes_of(runner, model, seeds[0]):
            if not is_trained(work.chain.model):
                copies = len(model.by_seed) if work.chain.model is model.at(seeds[0]) else 1
                frozen[f"{work.chain.keys}{work.key}{work.view}"] = copies * sum(_sizes(runner, work, look=True))
            else:
                trained += len(seeds) * sum(_sizes(runner, work, look=work.chain.is_ready))
    return sum(frozen.values()) + trained


def _sizes(runner: Runner, work: Pass, look: bool) -> Iterator[int]:
    chain, samples = work.chain, runner.plan.sets[work.key]
    for position, stage in enumerate(chain.own, chain.start):
        level = samples.bags.instances if samples.bags and position < chain.pooling else samples
        digests = np.unique(view_digests(level, work.view))
        count = int((chain.steps[position].store.find(digests, verify=False) == ABSENT).sum()) if look else len(digests)
        yield count * sum(4 * math.prod(shape) for shape in stage.shapes.values())


def disk_free(cache: Cache) -> int:
    return shutil.disk_usage(next(folder for folder in (cache.folder, *cache.folder.parents) if folder.exists())).free


def refuse_if_too_large(runner: Runner) -> None:
    cache = runner.workshop.cache
    needed, free = disk_needed(runner), disk_free(cache)
    if needed > free:
        raise UserError(
            f"This run needs {in_words(needed)} in the cache, and {cache.folder.parent} has {in_words(free)} free. "
            "Free some with `oodbench cache prune`, or choose another disk with --cache-dir."
        )

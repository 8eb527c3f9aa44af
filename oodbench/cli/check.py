"""`oodbench check`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from oodbench.cli import options
from oodbench.errors import Skip, UserError
from oodbench.progress import plain

if TYPE_CHECKING:
    from oodbench.running.runner import Runner
    from oodbench.specs.spec import MethodSpec, ModelSpec


@click.command("check")
@options.request_options
def command(**asked: Any) -> None:
    """Say what would run, what is missing or overlapping, and the disk needed."""
    from oodbench.caching.cache import Cache, in_words
    from oodbench.caching.workspace import working_in

    request = options.request_from(asked)
    cache, spec = Cache.at(request.cache_dir), request.load()
    from oodbench.running import workload
    from oodbench.running.execution import runner_for
    from oodbench.running.plan import make_plan

    cache.prepare()
    with working_in(cache):
        plan = make_plan(spec, request.limit)
        width = max(map(len, spec.sets))
        _say(f"{spec.name}: seeds {', '.join(map(str, spec.seeds))}\n\nData sets")
        for key in spec.sets:
            samples = plan.sets.get(key)
            _say(
                f"  {key:{width}}  "
                + (f"{len(samples):,} {'bags' if samples.bags else 'samples'}" if samples else "missing")
            )
        for warning in plan.warnings:
            _say(f"warning: {warning}")
        if plan.runnable:
            with runner_for(request, plan, cache) as runner:
                for model in spec.models:
                    _say("\n".join(["", f"Model {model.name}", *_outlook(runner, model)]))
                needed, free = workload.disk_needed(runner), workload.disk_free(cache)
                _say(f"\nDisk: {in_words(needed)} more in the cache, with {in_words(free)} free.")
                workload.refuse_if_too_large(runner)
        plan.refuse_missing(request.skip_missing)


def _say(text: str) -> None:
    click.echo(plain(text))


def _outlook(runner: Runner, model: ModelSpec) -> Iterator[str]:
    verdicts: dict[str, list[str]] = {}
    for method in model.methods:
        points = len(method.points(runner.plan.tunable))
        name = f"{method.name} (grid of {points})" if points else method.name
        verdicts.setdefault(_verdict(runner, model, method), []).append(name)
    return (f"  {verdict}: {', '.join(names)}" for verdict, names in verdicts.items())


def _verdict(runner: Runner, model: ModelSpec, method: MethodSpec) -> str:
    from oodbench.running.evaluation import applicable
    from oodbench.specs.registry import explain

    if broken := model.broken or method.broken:
        return f"would fail ({broken})"
    try:
        applicable(runner.bench(model, runner.plan.spec.seeds[0]), method)
    except Skip as reason:
        return f"would skip ({reason})"
    except UserError:
        raise
    except Exception as error:
        return f"would fail ({explain(error)})"
    return "would run"

"""A plan for each seed. They are one and the same, unless the spec's data sets follow the seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from oodbench.engine.overlaps import overlaps_of
from oodbench.engine.plan import Plan, make_plan
from oodbench.errors import DataError
from oodbench.results.overlap import Overlap
from oodbench.spec.spec import Spec

Plans = Mapping[int, Plan]


def make_plans(spec: Spec, limit: int | None) -> Plans:
    if not spec.folds:
        return dict.fromkeys(spec.seeds, make_plan(spec, limit))
    plans = {}
    for seed in spec.seeds:
        try:
            plans[seed] = make_plan(spec.at(seed), limit)
        except DataError as error:
            raise DataError(f"seed {seed}: {error}") from error
    # A set that one seed lacks is left out for all, so that their means are over the same sets.
    missing = {key: error for plan in reversed(plans.values()) for key, error in plan.missing.items()}
    for plan in plans.values():
        plan.missing, plan.sets = dict(missing), {key: each for key, each in plan.sets.items() if key not in missing}
    if not missing and not any(differs(plans, key) for key in spec.sets):
        for plan in plans.values():
            plan.warn("The data sets name the seed, but every seed gives the same samples.")
    return plans


def distinct(plans: Plans) -> list[Plan]:
    return list({id(plan): plan for plan in plans.values()}.values())


def differs(plans: Plans, key: str) -> bool:
    return len({plan.sets[key].fingerprint for plan in plans.values()}) > 1


def joined(plans: Plans, remarks: Callable[[Plan], Sequence[str]]) -> list[str]:
    """What is said of all seeds once, and the rest each under its seed."""
    said = {seed: dict.fromkeys(remarks(plan)) for seed, plan in plans.items()}
    common = set.intersection(*map(set, said.values()))
    lines = (line if line in common else f"seed {seed}: {line}" for seed, own in said.items() for line in own)
    return list(dict.fromkeys(lines))


def all_overlaps(plans: Plans) -> list[Overlap]:
    first, *others = distinct(plans)
    if not others:
        return list(overlaps_of(first.spec, first.sets))
    found = {seed: overlaps_of(plan.spec, plan.sets) for seed, plan in plans.items()}
    common = set.intersection(*map(set, found.values()))
    named = (each if each in common else replace(each, seed=seed) for seed, own in found.items() for each in own)
    return list(dict.fromkeys(named))

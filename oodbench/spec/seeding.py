"""Values that follow the run's seed: `{seed}` in text, and `by_seed` for anything else."""

from collections.abc import Sequence
from typing import Any

from oodbench.spec.document import Document, Place

SEED, BY_SEED = "{seed}", "by_seed"


class SeedNumber(int):
    """What a lone `{seed}` becomes. It is taken as text where a number will not do."""


def readings(document: Document, raw: Any, place: Place, seeds: Sequence[int]) -> dict[int, Any]:
    """A part of a spec as it reads under each seed, or under the first alone if it does not follow the seed."""
    if _at_seed(document, raw, place, seeds[0]) == raw:
        return {seeds[0]: raw}
    return {seed: _at_seed(document, raw, place, seed) for seed in seeds}


def _at_seed(document: Document, raw: Any, place: Place, seed: int) -> Any:
    if isinstance(raw, str):
        return SeedNumber(seed) if raw == SEED else raw.replace(SEED, str(seed))
    if isinstance(raw, list):
        return [_at_seed(document, item, (*place, index), seed) for index, item in enumerate(raw)]
    if not isinstance(raw, dict):
        return raw
    if list(raw) == ["seed"] and document.texts.get((*place, "seed")) == "":  # YAML's reading of {seed} without quotes
        return SeedNumber(seed)
    if BY_SEED not in raw:
        return {name: _at_seed(document, item, (*place, name), seed) for name, item in raw.items()}
    choices, place = raw[BY_SEED], (*place, BY_SEED)
    if len(raw) > 1 or not isinstance(choices, dict):
        raise document.error(place, "must stand alone, with a value for each seed, as in {by_seed: {0: a, 1: b}}.")
    if str(seed) not in choices:
        raise document.error(place, f"has no value for the seed {seed}. Add one, or take the seed out of `seeds`.")
    return _at_seed(document, choices[str(seed)], (*place, str(seed)), seed)

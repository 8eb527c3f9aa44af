"""Results made from synthetic scores, for the tests of everything downstream of the runner."""

import numpy as np

from oodbench.results.measurement import measure
from oodbench.results.results import Entry, Results, SetInfo

SETS = {"ood.near.cats": 1.0, "ood.near.dogs": 1.3, "ood.far.noise": 2.0}  # how far each lies from ID
SKILLS = {"strong": 1.5, "middling": 1.0, "weak": 0.4}


def set_info(key, count, **arrays):
    kind, *middle, name = key.split(".")
    role = "ood" if kind == "ood" else (middle or [name])[0]
    arrays = {"ids": np.array([f"{name}/{index}" for index in range(count)]), **arrays}
    return SetInfo(key, role, name, middle[0] if role == "ood" else None, count, f"print-of-{key}", {}, arrays)


def entry_of(scores, postprocessor="method", model="net", seed=0, seeded=False, **more):
    scores = {key: np.asarray(values, float) for key, values in scores.items()}
    return Entry(model, postprocessor, seed, seeded, scores=scores, **more)


def results_of(*entries, arrays=None, **changes):
    """Measured results. The first entry's scores say which sets there are."""
    sets = {key: set_info(key, len(s), **(arrays or {}).get(key, {})) for key, s in entries[0].scores.items()}
    provenance = {
        "spec_name": "pets",
        "created": "2026-01-02T03:04:05+00:00",
        "device": "cpu",
        "precision": "fp32",
        "versions": {"oodbench": "0.1.0"},
    }
    fields = {"benchmark": "pets", "fingerprint": "0123456789abcdef", "partial": [], "provenance": provenance}
    results = Results(sets=sets, entries=list(entries), warnings=[], **fields | changes)
    measure(results)
    return results


def scores_of(skill, seed=0, sets=SETS, count=300):
    """Scores whose noise is mostly the samples' own, so that two methods are correlated as real ones are."""
    shared, own = np.random.default_rng(0), np.random.default_rng([seed, round(abs(skill) * 1000)])
    return {
        key: 0.9 * shared.normal(size=count) + 0.4 * own.normal(size=count) - skill * distance
        for key, distance in {"id.test": 0, **sets}.items()
    }


def pets(model="net", seeds=None, skills=SKILLS, sets=SETS, count=300, **changes):
    entries = [
        entry_of(
            scores_of(skill, seed, sets, count),
            name,
            model,
            seed,
            seeded=bool(seeds),
            id_accuracy=91.5,
            seconds={"fit": skill, "score": 0.01},
        )
        for name, skill in skills.items()
        for seed in seeds or [0]
    ]
    return results_of(*entries, **changes)


def contaminated_bags():
    """Ten ID bags whose instances score 1 to 20, and two OOD bags with a foreign instance each."""
    arrays = {
        "id.test": {"offsets": np.arange(0, 21, 2), "instance_ids": np.arange(20)},
        "ood.far.stained": {
            "offsets": np.array([0, 2, 5]),
            "instance_ids": np.array(["a", "b", "c", "d", "e"], object),
            "foreign": np.array([False, True, False, False, True]),
            "coords": np.arange(10).reshape(5, 2),
        },
    }
    instances = {"id.test": np.arange(1.0, 21), "ood.far.stained": np.array([30, 0, 1.5, 30, 10.5])}
    scores = {"id.test": np.arange(1, 21, 2), "ood.far.stained": [0, 1.5]}
    return results_of(entry_of(scores, instance_scores=instances), arrays=arrays)


HOSTILE = ("<script>alert(1)</script>", "=1+1", "a_b & 5%", "../../up", "$x^2$ | \\input{y}\x1b[2J\n")


def hostile():
    """Every name is one that some format would like to run."""
    sets = {f"ood.{name}.{name}": 1.0 + place for place, name in enumerate(HOSTILE[:3])}
    entries = [entry_of(scores_of(1 + place, sets=sets, count=30), name, name) for place, name in enumerate(HOSTILE)]
    skipped = Entry("net", "skipper", 0, False, status="skipped", reason=HOSTILE[0] + HOSTILE[-1])
    return results_of(*entries, skipped, benchmark="../" + HOSTILE[0])

import numpy as np
import pytest

from oodbench.results.intervals import standard_error
from oodbench.results.measurement import measure
from oodbench.results.ranking import EntrySummary, OodSet, Ranking
from tests.made_up import entry_of, pets, results_of, scores_of

SETS = [OodSet("a", "near", 1000, 1000), OodSet("b", "near", 1000, 1000), OodSet("c", "far", 8000, 8000)]


def entry(name, aurocs, noise=0.0, model="net"):
    """Its AUROCs are sets × runs, and its sampling error is `noise`."""
    values = np.array(aurocs, float).reshape(3, -1)
    seeds = list(range(values.shape[1]))
    return EntrySummary(model, name, seeds, None, {"auroc": values}, {"auroc": np.tile([noise, -noise], (3, 100))})


def ranked(*entries):
    return {found.entry.postprocessor: found for found in Ranking(1000, SETS, list(entries)).ranked()}


def test_seeds_are_averaged_over_sets_first():
    mean = ranked(entry("x", [[70, 72], [80, 84], [90, 90]]))["x"].auroc
    assert (mean.value, mean.over_seeds, mean.over_sets) == pytest.approx((81, 2**0.5, np.std([71, 82, 90], ddof=1)))


@pytest.mark.parametrize(
    ("by", "weights"), [("set", [1 / 3] * 3), ("group", [0.25, 0.25, 0.5]), ("image", [0.1, 0.1, 0.8])]
)
def test_weights(by, weights):
    assert Ranking(1000, SETS, []).weights(by) == pytest.approx(weights)


def test_the_range_of_ranks_shows_a_winner_that_depends_on_the_average():
    found = ranked(entry("near", [90, 90, 70]), entry("far", [80, 80, 85]), entry("poor", [81, 81, 60]))
    ranks = {name: (row.rank, row.best_rank, row.worst_rank) for name, row in found.items()}
    assert ranks == {"near": (1, 1, 2), "far": (2, 1, 3), "poor": (3, 2, 3)}


def test_equal_entries_share_a_rank():
    found = ranked(entry("x", [70.1, 80.2, 90.3]), entry("y", [90.3, 70.1, 80.2]), entry("z", [60] * 3))
    assert [row.rank for row in found.values()] == [1, 1, 3]


def test_a_lead_must_be_larger_among_more_entries():
    leader, second = entry("leader", [90] * 3), entry("second", [87.8] * 3, noise=1)
    assert not ranked(leader, second)["second"].level
    assert ranked(leader, second, *(entry(f"poor {i}", [60] * 3) for i in range(5)))["second"].level


def test_a_lead_within_the_spread_of_seeds_counts_only_on_the_same_networks():
    runs = np.array([[85, 90, 95]] * 3)
    leader = entry("leader", runs + 1)
    assert not ranked(leader, entry("second", runs, noise=0.1))["second"].level
    assert ranked(leader, entry("second", runs, noise=0.1, model="other"))["second"].level


def test_pairing_finds_a_lead_that_overlapping_intervals_hide():
    scores = scores_of(1)
    better = {key: values - 0.05 * key.startswith("ood") for key, values in scores.items()}
    first, second = Ranking.of(results_of(entry_of(scores, "a"), entry_of(better, "b"))).ranked()
    assert first.auroc.low < second.auroc.value
    assert not second.level


def test_a_mean_allows_for_its_sets_sharing_one_id_set():
    rng = np.random.default_rng(0)
    scores = {"id.test": rng.normal(1, size=50), **{f"ood.far.{i}": rng.normal(size=2000) for i in range(9)}}
    deviations = Ranking.of(results_of(entry_of(scores))).entries[0].deviations["auroc"]
    assert standard_error(deviations.mean(axis=0)) == pytest.approx(standard_error(deviations[0]), rel=0.1)


def test_an_entry_that_failed_on_one_set_with_one_seed_gets_no_rank():
    results = pets(seeds=[0, 1])
    results.entries[1].status, results.entries[1].failures = "failed", {"ood.near.cats": "NaN"}
    measure(results)
    assert [row.entry.postprocessor for row in Ranking.of(results).ranked()] == ["middling", "weak"]

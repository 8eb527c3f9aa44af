import pytest

from oodbench.errors import UserError
from tests.made_up import contaminated_bags, entry_of, pets, results_of, scores_of


def test_rows_hold_what_was_run_and_every_figure():
    results = pets(seeds=[3, 4])
    what = {"benchmark": "pets", "model": "net", "postprocessor": "strong", "group": "near", "ood": "cats", "seed": 3}
    assert len(results.rows) == 3 * 2 * 3
    assert results.rows[0].items() >= {**what, "params": {}, "status": "ok", "id_accuracy": 91.5}.items()
    for row in results.rows:
        for name in ("auroc", "fpr95_in", "fpr95_out"):
            assert row[f"{name}_interval"][0] < row[name] < row[f"{name}_interval"][1]
    assert results.frame()["aupr_out"].tolist() == [row["aupr_out"] for row in results.rows]


def test_scores_are_found_by_name_set_and_seed():
    results, expected = pets(seeds=[3, 4]), scores_of(0.4, seed=4)
    assert (results.scores("weak", "dogs", seed=4) == expected["ood.near.dogs"]).all()
    assert (results.scores("net/weak", seed=4) == expected["id.test"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["waek"], "Did you mean 'weak'"), (["weak", "birds"], "ood.near.cats"), (["weak", "cats", 9], "no seed 9")],
)
def test_a_wrong_name_gets_the_right_ones(arguments, message):
    with pytest.raises(UserError, match=message):
        pets(seeds=[0]).scores(*arguments)


def test_a_method_on_several_models_needs_its_model():
    with pytest.raises(UserError, match="a/method, b/method"):
        results_of(entry_of(scores_of(1), model="a"), entry_of(scores_of(1), model="b")).scores("method")


def test_flagged_instances_come_with_their_bag_and_coordinates():
    assert contaminated_bags().flagged("method", "stained") == [
        {"bag": "stained/0", "instance": "b", "score": 0, "coords": [2, 3], "foreign": True},
        {"bag": "stained/1", "instance": "c", "score": 1.5, "coords": [4, 5], "foreign": False},
    ]

import numpy as np

from tests.plugins.cohort import rows_by_method


def test_a_backbone_keeps_its_features_and_loses_its_classifier(tmp_path):
    rng, sets = np.random.default_rng(0), {}
    for name, centre in {"train": 0, "test": 0, "far": 20}.items():
        np.savez(tmp_path / f"{name}.npz", features=rng.normal(centre, 1, (40, 4)))
        sets[name] = {"dataset": "features", "path": str(tmp_path / f"{name}.npz")}
    np.savez(tmp_path / "head.npz", weight=np.eye(4))
    model = {"model": "identity", "backbone": {"model": "linear-head", "path": str(tmp_path / "head.npz")}}
    ood = {"far": {"far": sets.pop("far")}}
    rows = rows_by_method(
        {"name": "x", "id": sets, "ood": ood, "models": {"m": model}, "postprocessors": ["mds", "msp"]}
    )
    assert rows["mds"]["auroc"] == 100
    assert "needs logits" in rows["msp"]["reason"]

import json

from tests.test_third_parties import environment_with


def test_an_installed_copy_runs_the_quickstart_from_an_empty_folder(tmp_path, repository):
    python = environment_with(tmp_path / "environment", "--ignore-installed", repository)
    (empty := tmp_path / "empty").mkdir()
    listed = json.loads(python("oodbench", "list", "benchmarks", "--format", "json", cwd=empty).stdout)
    assert {item["name"] for item in listed} >= {"quickstart", "imagenet", "openood/cifar10"}
    assert all(item["path"].startswith(str(tmp_path)) for item in listed)
    outcome = python("oodbench", "run", "quickstart", "--format", "json", cwd=empty)
    assert outcome.returncode == 0, outcome.stderr
    assert min(row["id_accuracy"] for row in json.loads(outcome.stdout)) > 95
    assert len(list(empty.glob("results/*/report.html"))) == 1

import json

from tests.made_up import pets


def test_compare_reads_saved_scores(cli, tmp_path):
    pets().save(tmp_path / "run")
    assert "strong is better than weak" in cli("compare", tmp_path, "weak", "strong").stdout
    pets("vit").save(tmp_path / "later")
    found = cli("compare", tmp_path / "run", "weak", "vit/strong", "--other", tmp_path / "later", "--format", "json")
    assert json.loads(found.stdout)["overall"]["high"] < 0


def test_a_wrong_name_is_a_message(cli, tmp_path):
    result = cli("compare", pets().save(tmp_path), "weak", "strnog")
    assert result.exit_code == 2
    assert "Did you mean 'strong'?" in result.stderr


def test_entries_may_come_from_several_runs(cli, tmp_path):
    runs = [pets(skills={name: skill}).save(tmp_path / name) for name, skill in {"old": 0.4, "new": 1.5}.items()]
    assert "new is better than old" in cli("compare", *runs, "old", "new").stdout
    refused = cli("compare", runs[0], pets(count=50).save(tmp_path / "small"), "old", "weak")
    assert refused.exit_code == 2
    assert "id.test has 300 samples" in refused.stderr

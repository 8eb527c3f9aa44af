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

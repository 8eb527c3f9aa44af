from pathlib import Path

from tests.made_up import pets


def test_add_files_every_run_and_build_writes_the_site(cli):
    pets().save("results/one")
    pets("vit").save("results/two")
    assert cli("leaderboard", "add", "results").stdout.count("Added") == 6
    assert cli("leaderboard", "build", "--out", "site").exit_code == 0
    assert "6 entries" in Path("site/index.html").read_text("utf-8")


def test_a_partial_run_is_refused(cli):
    result = cli("leaderboard", "add", pets(partial=["--limit 5"]).save("results"), "--board", "board")
    assert result.exit_code == 2
    assert "partial" in result.stderr


def test_plot_writes_pdf(cli):
    result = cli("leaderboard", "plot", pets(sets={"ood.far.a": 1}).save("results"), "--top", 2)
    assert [Path(line).read_bytes()[:4] for line in result.stdout.splitlines()] == [b"%PDF"] * 4


def test_a_bad_entry_is_a_message_that_cannot_steer_the_terminal(cli):
    pets(skills={"a": 1}).save("results")
    path = Path(cli("leaderboard", "add", "results").stdout.split()[1])
    path.write_text(path.read_text().replace("{", '{"\\u001b[2J": 1,', 1))
    result = cli("leaderboard", "build")
    assert result.exit_code == 2
    assert f"{path.name} is damaged: \\x1b[2J" in result.stderr
    assert not Path("site").exists()

import pytest

from oodbench.errors import UserError
from oodbench.site.board import Board
from oodbench.site.pages import build
from tests.made_up import hostile, pets


def test_the_same_entries_build_the_same_bytes(tmp_path):
    runs, pages = [pets(), pets("vit", seeds=[0, 1]), hostile()], []
    runs[2].fingerprint = "other"
    for name, order in {"here": runs, "there": runs[::-1]}.items():
        board = Board(tmp_path / name)
        for run in order:
            list(board.add([run]))
        pages.append(build(board, tmp_path / name / "site").read_bytes())
    assert pages[0] == pages[1]
    assert b"<script>alert" not in pages[0]


def test_the_shipped_leaderboard_builds(repository, tmp_path):
    page = build(Board(repository / "leaderboard"), tmp_path).read_text("utf-8")
    assert all(source in page for source in ("Le Bescond", "Yang et al.", "OpenOOD"))


def test_an_empty_board_says_how_to_fill_it(tmp_path):
    with pytest.raises(UserError, match="leaderboard add"):
        build(Board(tmp_path), tmp_path)

import json
from pathlib import Path

import pytest

from oodbench.errors import DataError, UserError
from oodbench.results.ranking import Ranking
from oodbench.site import board as board_module
from oodbench.site.board import Board, read
from oodbench.site.schema import EntryFile
from tests.made_up import entry_of, hostile, pets, results_of, scores_of

STORED = Path(__file__).parents[1] / "stored" / "entry-v1.json"


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path / "deep" / "board")


def verbs(board, *runs):
    return [line.split()[0] for line in board.add(runs)]


def summary(ranking):
    return [figure for s in ranking.ranked() for figure in (s.level, s.auroc.value, s.auroc.low, s.auroc.high)]


def test_entries_from_separate_runs_rank_as_if_run_together(board):
    skills = {"a": 1.02, "b": 1, "c": 0.7}
    verbs(board, *(pets(skills={name: skill}, seeds=[0, 1]) for name, skill in skills.items()))
    (benchmark,) = board.benchmarks()
    assert summary(benchmark.ranking()) == pytest.approx(
        summary(Ranking.of(pets(skills=skills, seeds=[0, 1]))), abs=0.01
    )


def test_one_name_on_different_data_is_ranked_apart(board):
    verbs(board, pets(), pets(fingerprint="other files"))
    assert [(found.name, len(found.entries)) for found in board.benchmarks()] == [("pets", 3), ("pets", 3)]


def test_the_same_data_is_ranked_together_whatever_a_spec_calls_it(board):
    renamed = pets(skills={"strong": 1.5}, benchmark="my-pets")
    renamed.sets = dict(reversed(renamed.sets.items()))
    renamed.sets["ood.far.noise"].name = "static"
    verbs(board, pets(), renamed)
    (benchmark,) = board.benchmarks()
    ours, theirs = (entry for entry in benchmark.entries if entry.postprocessor == "strong")
    assert {ours.model, theirs.model} == {"net", "net in my-pets"}
    assert ours.ood == theirs.ood


def test_partial_runs_and_failed_entries_are_not_filed(board):
    with pytest.raises(UserError, match=r"partial \(--limit 9\)"):
        verbs(board, pets(partial=["--limit 9"]))
    assert not board.folder.exists()
    failed = entry_of(scores_of(1), "broken", status="failed", failures={"ood.far.noise": "NaN"})
    assert verbs(board, pets(partial=["--set"]), results_of(failed, entry_of(scores_of(1)))) == [
        "Refused",
        "Left",
        "Added",
    ]


def test_the_newest_run_of_an_entry_is_kept(board):
    old, new = (pets(skills={"a": 1}, provenance={"created": year}) for year in ("2021", "2022"))
    assert [verbs(board, run)[0] for run in (old, old, new, old)] == ["Added", "Unchanged", "Replaced", "Kept"]


def test_no_name_steers_a_file_or_takes_anothers(board, tmp_path):
    verbs(board, hostile(), pets(skills={"mds": 1, "mds++": 1, "MDS": 1}))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len({path.name.lower() for path in files}) == 8
    assert {path.parents[1] for path in files} == {board.folder / "entries"}


def test_the_first_format_still_opens():
    entry = read(STORED, EntryFile)
    assert entry.command == "oodbench run pets --only strong"
    assert entry.summary().values["auroc"].shape == (3, 2)


def submit(board, change, name="entry.json"):
    change(content := json.loads(STORED.read_bytes()))
    (board.folder / "entries").mkdir(parents=True, exist_ok=True)
    (board.folder / "entries" / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda entry: entry.update(version=3), "format version 3"),
        (lambda entry: entry.update(command="anything"), "command: Extra inputs"),
        (lambda entry: entry.update(id_accuracy=float("nan")), "id_accuracy"),
        (lambda entry: entry.update(seeds=[0]), "one auroc per run"),
        (lambda entry: entry.update(score_range=[1, 1]), "must rise"),
        (lambda entry: entry["id"].update(units=0), "id.units"),
        (lambda entry: entry["ood"][0]["metrics"].update(auroc=[99, 99]), "does not agree with its ROC curve"),
        (lambda entry: entry["ood"][0]["metrics"].update(auroc=["87", "87"]), "valid number"),
        (lambda entry: entry["ood"][0]["metrics"].update(luck=[1, 1]), "unknown metric"),
        (lambda entry: entry["ood"][0]["replicates"].pop("fpr95_in"), "replicates for each"),
        (lambda entry: entry["ood"][0]["replicates"].update(auroc="1:AA=="), "replicates.auroc"),
    ],
)
def test_a_bad_entry_is_named_with_its_fault(board, change, message):
    submit(board, change)
    with pytest.raises(DataError, match=f"entry.json .*{message}"):
        board.benchmarks()


@pytest.mark.parametrize(
    ("change", "message"), [(lambda entry: entry["ood"].pop(0), "different sets"), (len, "same entry")]
)
def test_entries_that_contradict_each_other_are_named(board, change, message):
    submit(board, len)
    submit(board, change, "second.json")
    with pytest.raises(DataError, match=f"second.json and .*entry.json .*{message}"):
        board.benchmarks()


def test_links_deep_nesting_and_huge_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / "link.json").symlink_to(STORED)
    (tmp_path / "deep.json").write_text("[" * 100_000)
    for name, message in {"link.json": "follows no links", "deep.json": "damaged"}.items():
        with pytest.raises(DataError, match=message):
            read(tmp_path / name, EntryFile)
    monkeypatch.setattr(board_module, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="over the limit"):
        read(STORED, EntryFile)

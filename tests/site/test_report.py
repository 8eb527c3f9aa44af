from PIL import Image

from oodbench import Samples, Source
from oodbench.site import report
from oodbench.site.report import write_report
from tests.made_up import entry_of, pets, results_of


class Noting(Source):
    def __init__(self, key, asked):
        self.key, self.asked = key, asked

    def read(self, row):
        self.asked.append((self.key, row))
        return Image.new("L", (300, 200))


def asked_for(results, folder):
    asked = []
    write_report(results, folder, {key: Samples.from_source(Noting(key, asked), range(300)) for key in results.sets})
    return asked


def test_pictures_are_of_the_samples_on_the_wrong_side_of_the_threshold(tmp_path):
    scores = {"id.test": [*range(2, 21), 1], "ood.far.a": [0, 5, 30, 1.5]}
    asked = asked_for(results_of(entry_of(scores, "a"), entry_of(scores, "b")), tmp_path)
    assert asked == [("ood.far.a", 2), ("ood.far.a", 1), ("id.test", 19)]
    assert (tmp_path / "report.html").read_text("utf-8").count("data:image/jpeg;base64") == 3


def test_the_number_of_pictures_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PICTURES", 5)
    assert len(asked_for(pets(), tmp_path)) == 5


def test_a_run_with_nothing_to_rank_still_gets_its_reasons(tmp_path):
    failed = entry_of({"id.test": [1], "ood.far.a": [0]}, status="failed", reason="out of memory")
    page = write_report(results_of(failed, partial=["--limit 1"]), tmp_path, {}).read_text("utf-8")
    assert "Failed net/method: out of memory" in page
    assert "--limit 1" in page

"""The site and the report, driven in headless Chromium."""

import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from oodbench import Metric, Samples
from oodbench.metrics import MetricInfo
from oodbench.results.measurement import measure
from oodbench.results.overlap import Overlap
from oodbench.results.ranking import Ranking
from oodbench.site.board import Board
from oodbench.site.pages import build
from oodbench.site.report import write_report
from tests.made_up import HOSTILE, contaminated_bags, entry_of, hostile, pets, results_of, scores_of

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


def specialist(name, near, far):
    return entry_of(scores_of(1, sets={"ood.near.cats": near, "ood.near.dogs": near, "ood.far.noise": far}), name)


class Accepted(Metric):
    def compute(self, data):
        return 100 * (data.ood_scores > -1).mean()


class Kept(Metric):
    per_set = False

    def compute(self, data):
        return 100 * (data.id_scores > -1).mean()


def with_plugin_metrics(model="net", direction=-1):
    results = pets(
        model, benchmark="extras", fingerprint="4", overlaps=[Overlap("id.train", "id.test", 2, "samples", False)]
    )
    results.metrics = {"constructor": MetricInfo("=Share & <b>", direction), "kept": MetricInfo("Kept", 1, False)}
    measure(results, further={"constructor": Accepted(), "kept": Kept()})
    return results


@pytest.fixture(scope="module")
def board(tmp_path_factory, repository):
    board = Board(tmp_path_factory.mktemp("board"))
    shutil.copytree(repository / "leaderboard" / "published", board.folder / "published")
    runs = [
        pets(seeds=[0, 1, 2], skills={"a": 1.5, "b": 1.49, "c": 1.2}),
        pets("vit", seeds=[0, 1], skills={"a": 1.4}),
        results_of(specialist("perfect-far", 1.1, 30), specialist("flat", 0, 0)),
        results_of(specialist("close", 1.5, 0.5), specialist("distant", 0.8, 1.2), benchmark="duel", fingerprint="1"),
        pets(benchmark="mil-mnist", fingerprint="2", sets={"ood.far.fashion-mnist": 1, "ood.far.kmnist": 2}),
        with_plugin_metrics(),
        with_plugin_metrics("contrary", direction=1),
        pets("plain", benchmark="extras", fingerprint="4"),
        hostile(),
    ]
    runs[-1].fingerprint = "3"
    list(board.add(runs))
    build(board, board.folder)
    return board


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A tab that fails its test on any console message, dialog or request beyond the file itself."""
    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: trouble.append(happened))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def visit(page, board):
    def visit(title):
        page.goto((board.folder / "index.html").as_uri())
        page.get_by_role("link", name=title).click()
        page.wait_for_selector("#ranking table")

    return visit


def order(page, within="#ranking"):
    return page.locator(f"{within} td.text > :first-child").all_inner_texts()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return started.value.path().read_text("utf-8")


def test_sort_filter_and_untick(page, visit):
    visit("duel")
    assert order(page) == ["close", "distant"]
    page.get_by_role("button", name="far").click()
    assert order(page) == ["distant", "close"]
    page.get_by_role("button", name="#").click()
    page.get_by_label("Filter").fill("DIST")
    assert order(page) == ["distant"]
    page.get_by_label("Filter").fill("")
    page.get_by_role("checkbox", name="cats").uncheck()
    page.get_by_role("checkbox", name="dogs").uncheck()
    assert order(page) == ["distant", "close"]
    page.get_by_role("checkbox", name="far").uncheck()
    assert "Tick at least one" in page.inner_text("#ranking")


def test_the_keyboard_keeps_its_place(page, visit):
    visit("duel")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert order(page) == ["distant", "close"]
    page.keyboard.press("Space")
    assert order(page) == ["close", "distant"]
    page.get_by_role("button", name="distant").press("Enter")
    assert "oodbench run pets --only distant" in page.inner_text(".details")


def test_the_page_computes_what_python_does(page, visit, board):
    visit("pets")
    ranking = next(found for found in board.benchmarks() if found.name == "pets").ranking()
    rows, ranked = list(csv.DictReader(download(page, "CSV").splitlines())), ranking.ranked()
    assert 1 < sum(row.level for row in ranked) < len(ranked)
    for shown, row in zip(rows, ranked, strict=True):
        mean, near = row.auroc, ranking.mean(row.entry, "auroc", ranking.weights(groups=["near"]))
        expected = {
            "rank": row.rank,
            "best rank": row.best_rank,
            "worst rank": row.worst_rank,
            "AUROC": mean.value,
            "AUROC low": mean.low,
            "AUROC high": mean.high,
            "AUROC seed sd": mean.over_seeds or 0,
            "near low": near.low,
        }
        assert {name: float(shown[name] or 0) for name in expected} == pytest.approx(expected, abs=1e-4)
        assert shown["level with leader"] == str(row.level).lower()


def test_a_lower_fpr_ranks_higher(page, visit):
    visit("mil-mnist")
    page.get_by_label("Rank by").select_option("fpr95_in")
    assert order(page) == ["strong", "middling", "weak"]


@pytest.mark.parametrize("metric, head", [("constructor", "'=Share & <b>"), ("kept", "Kept")])
def test_a_plugin_s_metric_has_a_column_and_a_ranking_as_in_python(page, tmp_path, metric, head):
    results = with_plugin_metrics()
    list((board := Board(tmp_path)).add([results]))
    page.goto(build(board, tmp_path).as_uri())
    page.get_by_role("link", name="extras").click()
    assert page.get_by_role("button", name=results.metric(metric).label).is_visible()
    page.get_by_label("Rank by").select_option(metric)
    ranking = Ranking.of(results)
    means = {entry.postprocessor: ranking.mean(entry, metric, ranking.weights()) for entry in ranking.entries}
    assert order(page) == sorted(means, key=lambda name: -results.metric(metric).direction * means[name].value)
    for row in csv.DictReader(download(page, "CSV").splitlines()):
        mean, shown = means[row["method"]], [float(row[head + end]) for end in ("", " low", " high")]
        assert shown == pytest.approx([mean.value, mean.low, mean.high], abs=0.01)
    assert page.locator("table.heat").count() == results.metric(metric).per_set


def test_entries_that_lack_a_metric_or_mean_another_by_its_name_are_not_ranked_by_it(page, visit):
    visit("extras")
    assert len(order(page)) == 9
    page.get_by_label("Rank by").select_option("constructor")
    assert len(order(page)) == 3


def test_overlaps_and_a_partial_run_show_on_the_page_and_in_its_downloads(page, visit, tmp_path):
    def texts():
        return page.inner_text("#ranking"), download(page, "CSV"), download(page, "LaTeX").partition("tabular")[2]

    visit("extras")
    assert all("id.train and id.test share 2 identical samples" in text for text in texts())
    page.goto(write_report(pets(partial=["--limit 5"]), tmp_path, {}).as_uri())
    assert all("Partial: --limit 5" in text for text in texts())


def test_without_species_mos_overtakes_c_pepr(page, visit):
    visit("PEPR on ImageNet")
    assert order(page).index("C-PEPR") < order(page).index("MOS")
    assert page.locator("#ranking tr", has_text="82.42").locator("td").nth(-2).inner_text() == "13.2"  # as published
    page.get_by_role("checkbox", name="species").uncheck()
    assert order(page).index("MOS") < order(page).index("C-PEPR")


def test_published_figures_follow_the_ticks_and_stay_out_of_our_ranks(page, visit):
    visit("mil-mnist")
    assert order(page) == ["strong", "middling", "weak"]
    assert "Published Le Bescond" in page.inner_text("section.published")
    page.get_by_role("checkbox", name="kmnist").uncheck()
    assert order(page, "section.published")[0] == "DICE"


def test_names_stay_text_on_the_page_and_in_its_downloads(page, visit):
    visit(HOSTILE[0])
    assert set(order(page)) >= set(HOSTILE[:4])
    assert {row["model"] for row in csv.DictReader(download(page, "CSV").splitlines())} >= {"'=1+1", "a_b & 5%"}
    latex = download(page, "LaTeX")
    assert r"& a\_b \& 5\% &" in latex
    assert r"\input" not in latex


def test_nothing_overflows_a_phone(page, visit):
    page.set_viewport_size({"width": 360, "height": 700})
    for title in ("pets", "PEPR on ImageNet"):
        visit(title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Submit").click()
    page.get_by_role("heading", name="Submit an entry").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_report_shows_the_charts_the_mistakes_and_the_flagged_instances(page, tmp_path):
    page.goto(
        write_report(
            contaminated_bags(),
            tmp_path,
            dict.fromkeys(("id.test", "ood.far.stained"), Samples.from_images(np.zeros((10, 8, 8), np.uint8))),
        ).as_uri()
    )
    assert page.locator("svg.plot").count() == 2
    assert page.get_by_alt_text("Sample stained/1 of stained").evaluate("image => image.naturalWidth") == 8
    assert page.locator(".flagged tbody tr").first.inner_text().split("\t") == ["stained/0", "b", "0", "[2, 3]", "True"]
    page.get_by_label("Rank by").select_option("instance_auroc")
    assert "76.09" in page.inner_text("#ranking")

"""What becomes of a result when sites withhold counts."""

import csv
import io

import numpy as np
import pytest

from fedwright.data.across_sites import review
from fedwright.results.comparisons import compare
from fedwright.results.publish import rendered
from fedwright.results.report.answer import answer
from fedwright.results.report.page import view_of
from fedwright.results.schema import Result
from fedwright.server.rounds import selection
from fedwright.tasks.classification.counts import ClassTally
from tests.support.federation import Lab, build_in_this_process
from tests.support.images import write_folders
from tests.support.results import evaluation, make_result, score, summarize
from tests.support.specs import synthetic_sites, tiny_spec
from tests.support.tallies import count

FOUR = ("normal", "cnv", "dme", "drusen")


def published(*arguments, **options):
    result = make_result(*arguments, **options)
    result = Result.model_validate_json(result.model_copy(update={"comparisons": compare(result)}).model_dump_json())
    files = rendered(result)
    return result, files["report.html"].decode(), list(csv.DictReader(io.StringIO(files["metrics.csv"].decode())))


@pytest.mark.parametrize("seed", range(20))
def test_counts_say_nothing_of_the_withheld_patients_but_their_images_number(seed):
    draw = np.random.default_rng(seed)
    logits, labels, patients = draw.normal(size=(60, 4)), draw.integers(4, size=60), draw.integers(25, size=60)
    withheld = draw.permutation(4)[: draw.choice([2, 4])].tolist()
    hidden = np.isin(labels, withheld)
    sent = count(logits, labels, patients, loss=1, withheld=withheld)
    assert ClassTally.model_validate_json(sent.model_dump_json()) == sent
    assert (sent.size, sent.withheld_images) == (60, hidden.sum())
    if not hidden.all():
        alone = count(logits[~hidden], labels[~hidden], patients[~hidden], loss=1)
        assert (sent.images, sent.patients) == (alone.images, alone.patients)
    logits[hidden], labels[hidden], patients[hidden] = 9, withheld[0], 0
    assert count(logits, labels, patients, loss=1, withheld=withheld) == sent


@pytest.mark.parametrize("seed", range(5))
def test_pooled_figures_are_those_of_the_sites_that_gave_counts(seed):
    given = {name: evaluation([seed, index], 20 + seed) for index, name in enumerate("ac")}
    silent = evaluation(seed, 2 * (20 + seed), skill=0, withheld=[0, 1])
    scores, expected = score(given | {"b": silent}), score(given)
    assert (scores.pooled, scores.sites, scores.withheld) == (expected.pooled, expected.sites, ["b"])
    validation = summarize(given | {"b": silent})
    assert (validation.auc, validation.accuracy) == (expected.pooled.auc, expected.pooled.accuracy)
    assert validation.loss == pytest.approx((expected.pooled.loss + silent.loss) / 2)


def test_a_withholding_site_still_has_its_say_in_the_round():
    old = {"a": evaluation(skill=2.0), "b": evaluation(skill=3, withheld=[0, 1])}
    new = {"a": evaluation(skill=2.5), "b": evaluation(skill=0, withheld=[0, 1])}
    assert not selection.prefers_trial(new, old, "auc")
    assert selection.prefers_trial({"b": old["b"]}, {"b": new["b"]}, "auc")


@pytest.mark.parametrize("study", [{}, {"folds": 3}, {"repeats": 2}])
def test_a_study_compares_only_the_sites_that_gave_counts(study):
    options = {"baselines": ("local", "centralized"), "shared": ["north", "south"], **study}
    result, page, rows = published({"north": 200, "south": 20}, withheld={"south": [0, 1]}, **options)
    assert {each.site for each in result.comparisons} == {"north", None}
    assert "south: its patients with “normal” and “amd”" in page
    assert answer(view_of(result)).cards[1].badge == "Counts withheld"
    assert {(row["withheld"], row["count"], row["auc"]) for row in rows if row["site"] == "south"} == {("all", "", "")}
    assert {(row["site"], row["withheld"]) for row in rows if row["auc"]} == {("north", ""), ("(all)", "some")}


@pytest.mark.parametrize("options", [{}, {"baselines": ("local",), "strategies": ("fedbn", "apfl"), "folds": 3}])
def test_a_result_without_any_counts_says_so(options):
    result, page, rows = published(withheld={"north": [0, 1], "south": [0, 1]}, **options)
    assert (result.runs[-1].test.pooled, result.comparisons) == (None, [])
    assert "has no test figures" in page
    assert {row["withheld"] for row in rows} == {"all"}


@pytest.mark.parametrize("options", [{}, {"baselines": ("local",), "folds": 3}])
@pytest.mark.parametrize("north", [[], [1, 3]])
def test_a_withheld_class_is_not_shown_as_absent(options, north):
    result, page, rows = published(classes=FOUR, withheld={"north": north, "south": [1, 3]}, **options)
    assert "withheld its counts of “cnv” and “drusen”" in " ".join(answer(view_of(result)).cards[1].sentences)
    assert not any(words in page for words in ("No test patient here", "lack a class", "is absent") if not north)
    south = {(row["class"], row["withheld"], bool(row["count"])) for row in rows if row["site"] == "south"}
    assert {("normal", "some", True), ("cnv", "all", False)} <= south
    assert ("cnv", "some", True) not in south


def test_checks_across_sites_do_not_take_withheld_for_none():
    result = make_result(withheld={"north": [0, 1], "south": [0, 1]})
    warnings = review(result.spec, result.data)
    assert [each.partition(",")[0] for each in warnings] == [f"Site {s} withholds all its counts" for s in result.data]
    assert len(review(result.spec, make_result(withheld={"south": [0, 1]}).data)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("least", [2, 5])
def test_a_run_with_a_threshold_trains_on_everyone_and_reports_the_rest(tmp_path, monkeypatch, least):
    build_in_this_process(monkeypatch)
    sites = [*synthetic_sites("north", images=120), *synthetic_sites("south")]
    for site in sites:
        site["data"]["minCount"] = least
    result = Lab(tiny_spec(sites=sites, training={"rounds": 2, "batchSize": 16}), tmp_path).run()
    (run,) = result.runs
    assert (run.selected_by, set(run.rounds[0].train_seconds)) == ("loss", {"north", "south"})
    assert result.data["south"].splits["test"] == [None, None]
    assert run.test.withheld == (["south"] if least == 2 else ["north", "south"])
    assert run.test.pooled == run.test.sites.get("north")
    assert any("south withholds all its counts" in warning for warning in result.warnings)
    assert "south: its patients with" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_run_gives_the_counts_of_the_classes_that_are_large_enough(tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    write_folders(scans := tmp_path / "scans", FOUR, 224, "north")
    for file in sorted((scans / "cnv").iterdir())[12:]:
        file.unlink()
    site = {"name": "north", "data": {"path": str(scans), "patientPattern": r"-(\d+)-", "minCount": 2}}
    spec = tiny_spec(sites=[site], task={"classes": FOUR, "imageSize": 32}, training={"rounds": 1})
    result = Lab(spec, tmp_path / "out").run()
    assert (result.data["north"].splits["test"], result.data["north"].size("test")) == ([8, None, 8, None], 28)
    counts = result.runs[0].test.pooled.counts
    assert (counts.images.support, counts.withheld_images) == ([8, 0, 8, 0], 12)

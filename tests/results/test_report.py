import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.results.comparisons import compare
from fedwright.results.publish import rendered
from fedwright.results.report import words
from fedwright.results.report.answer import answer
from fedwright.results.report.svg import Axis
from fedwright.results.report.view import View
from fedwright.results.schema import Trial
from tests.support.results import make_result


def compared(result):
    return result.model_copy(update={"comparisons": compare(result)})


def opening(*arguments, **options):
    return answer(View(compared(make_result(*arguments, **options))))


def texts(figure):
    return [element.text for element in ElementTree.fromstring(figure).iter("{http://www.w3.org/2000/svg}text")]


def test_a_study_opens_with_each_hospitals_answer():
    def skill(arm, patients, _):
        return {500: 1.2, 501: 0.0, 502: 3.0}[patients] if arm == "local" else 1.2

    found = opening({"a": 500, "b": 501, "c": 502}, baselines=("local", "centralized"), folds=5, skill=skill)
    assert found.headline == "Federating helped b, and did worse for c. For a, the difference is within noise."
    assert [card.badge for card in found.cards] == ["No clear difference", "Federating helped", "Federating did worse"]
    assert "within noise" in found.cards[0].sentences[0]
    assert [label for _, label in found.cards[0].figures] == ["AUC federated", "alone", "centralised"]


def test_a_single_run_does_not_say_that_federating_helped():
    found = opening()
    assert re.fullmatch(
        r"The federated model classified \d+% of 450 test images correctly, with an AUC of 0\.9\d\d\.", found.headline
    )
    assert "does not say whether federating helped" in found.notes[-1]
    assert [card.badge for card in found.cards] == ["Better than guessing"] * 2


def test_a_model_that_learnt_nothing_is_not_praised():
    assert {card.badge for card in opening(skill=lambda *_: 0).cards} == {"Not clearly better than guessing"}
    assert {card.badge for card in opening(skill=lambda *_: -9).cards} == {"Misses a class entirely"}


def test_a_missing_auc_is_explained():
    assert "no test patient here has the class “amd”" in opening(one_class=["south"]).cards[1].sentences[-1]


def test_folds_are_summed_and_repeats_are_not():
    assert View(make_result(folds=5)).scores.pooled.patients.count == 1000
    assert View(make_result(repeats=5)).scores.pooled.patients.count == 150


def test_the_cross_site_matrix_shows_only_what_was_tested():
    result = make_result(baselines=["local"], strategies=("apfl", "fedbn"), shared=["north"])
    found = texts(rendered(compared(result))["figures/cross-site.svg"])
    federated = ["apfl, personal", "apfl, global", "fedbn, personal", "fedbn, newcomer"]
    assert found[2:8] == ["north alone", "south alone", *(f"Federated, {name}" for name in federated)]
    north, south = (run.test for run in result.runs[:2])
    cells = [north.pooled, north.sites["north"], north.sites["south"], None, None, south.sites["south"]]
    assert found[9:15] == [f"{each.auc:.3f}" if each else "n/a" for each in cells]


def test_the_report_says_what_reproduces_the_run():
    result = make_result(files={"model.safetensors": "ab" * 32})
    (run,) = result.runs
    trial = Trial(values={"training.optimizer.learningRate": 0.00321}, validation=run.rounds[0].validation, chosen=True)
    page = rendered(result.model_copy(update={"runs": [run.model_copy(update={"trials": [trial]})]}))["report.html"]
    for fact in ("ab" * 32, result.data["south"].fingerprint, result.uid, "torch 2.9.1", "preset: oct", "0.00321"):
        assert fact in page.decode()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    patients=st.lists(st.sampled_from([1, 14, 90]), min_size=1, max_size=3),
    classes=st.lists(
        st.text(min_size=1, max_size=64), min_size=2, max_size=4, unique_by=lambda s: s.strip().casefold()
    ).filter(lambda names: all(name.strip() for name in names)),
    baselines=st.sets(st.sampled_from(["local", "centralized"])),
    resampling=st.sampled_from([{}, {"folds": 2}, {"folds": 3}, {"repeats": 3}]),
    one_class=st.sets(st.sampled_from("abc")),
    models=st.sampled_from([("vit",), ("vit", "resnet18")]),
    rounds=st.integers(1, 3),
    angle_error=st.sampled_from([None, 1.5]),
)
def test_any_result_renders_into_well_formed_files(patients, resampling, **options):
    result = make_result(dict(zip("abc", patients, strict=False)), synthetic=True, **resampling, **options)
    files = rendered(compared(result))
    assert not re.search(r"[> \"](nan|inf|None)[<, \"%]", files["report.html"].decode())
    figures = [content for name, content in files.items() if name.endswith(".svg")]
    assert len(figures) >= 8
    assert all(texts(figure)[0].endswith("(synthetic scans)") for figure in figures)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=3), st.booleans())
def test_an_axis_encloses_its_values_with_a_few_ticks(values, whole):
    axis = Axis.around("", values, whole=whole)
    slack = (axis.high - axis.low) * 1e-6
    assert axis.low - slack <= min(values) <= max(values) <= axis.high + slack
    assert 2 <= len(axis.ticks) <= 8


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (words.percent(0.998), "99%"),
        (words.percent(1), "100%"),
        (words.p_value(0.04996), "0.049"),
        (words.signed(-1e-9), "+0.000"),
    ],
)
def test_rounding_never_changes_the_meaning(written, expected):
    assert written == expected

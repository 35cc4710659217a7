import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.results.comparisons import compare
from fedwright.results.publish import rendered
from fedwright.results.report import gains
from fedwright.results.report import wording as words
from fedwright.results.report.answer import answer
from fedwright.results.report.page import view_of
from fedwright.results.report.svg import Axis, width_of, wrapped
from fedwright.results.schema import Trial
from tests.support.reports import decided, with_tests
from tests.support.results import evaluation, make_result


def compared(result):
    return result.model_copy(update={"comparisons": compare(result)})


def opening(*arguments, **options):
    return answer(view_of(compared(make_result(*arguments, **options))))


def gained(result):
    view = view_of(compared(result))
    return gains.answer(view, gains.findings(view))


def texts(figure):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(figure).iterfind(".//{*}text")]


def test_a_study_opens_with_each_hospitals_answer():
    def skill(arm, patients, _):
        return {500: 1.2, 501: 0.0, 502: 3.0}[patients] if arm == "local" else 1.2

    found = gained(
        make_result({"a": 500, "b": 501, "c": 502}, baselines=("local", "centralized"), folds=5, skill=skill)
    )
    assert found.headline == (
        "Federating helped b. Federating did worse for c. For a, federating made no clear difference."
    )
    assert [card.badge for card in found.cards] == ["No clear difference", "Federating helped", "Federating did worse"]
    assert "within noise" in found.cards[0].sentences[0]
    assert [row[0] for row in found.cards[0].table.rows] == ["Federated", "Alone", "Centralised"]


def test_a_better_ranking_with_worse_decisions_is_mixed():
    result = make_result({"a": 2000}, baselines=["local"], skill=lambda *_: 1.0)
    (card,) = gained(with_tests(result, {"a": decided(150, 150, flagged=45, found=105)})).cards
    assert (card.badge, card.tone) == ("Mixed result", "plain")


def test_an_equal_ranking_with_worse_decisions_is_not_called_equal():
    result = make_result({"a": 2000}, baselines=["local"], skill=lambda *_: 9.0)
    (card,) = gained(with_tests(result, {"a": decided(150, 150, flagged=45, found=105)})).cards
    assert (card.badge, card.sentences[1]) == ("Mixed result", "But the accuracy of its decisions is clearly lower.")


def test_a_single_run_does_not_say_that_federating_helped():
    found = opening()
    assert found.headline == "The model works."
    assert "does not say whether federating helped" in found.footnotes[-1]
    assert [card.badge for card in found.cards] == ["Better than guessing"] * 2


@pytest.mark.parametrize("skill", [0, -9])
def test_a_model_that_learnt_nothing_is_not_praised(skill):
    found = opening(skill=lambda *_: skill)
    assert "good" not in {found.tone, *(card.tone for card in found.cards)}


def test_a_withholding_site_whose_loss_is_worse_than_guessing_is_marked():
    south = evaluation(withheld=[0, 1]).model_copy(update={"loss": 9.0})
    result = with_tests(make_result(withheld={"south": [0, 1]}), {"north": evaluation(), "south": south})
    found = answer(view_of(result))
    assert found.headline == "The model does not work."
    assert [(card.badge, card.tone) for card in found.cards] == [
        ("Better than guessing", "plain"),
        ("Does not work here", "bad"),
    ]


def test_a_class_that_was_not_tested_is_named():
    assert "No test patient here has the class “amd”." in opening(one_class=["south"]).cards[1].sentences


def test_the_stored_model_of_a_personalised_strategy_is_the_shared_one():
    view = view_of(make_result(strategies=["apfl"]))
    assert view.scores.pooled.counts == view.stored.global_test.pooled.counts != view.stored.test.pooled.counts


def test_folds_are_summed_and_repeats_are_not():
    views = view_of(make_result(folds=5)), view_of(make_result(repeats=5))
    assert [view.summed(view.featured, None).patients.count for view in views] == [1000, 150]


@pytest.mark.parametrize(
    ("shared", "said"), [(None, "another hospital was not checked"), ({}, "none was used at two of them")]
)
def test_it_claims_only_the_separation_that_was_checked(shared, said):
    note = opening(shared_patients=shared).footnotes[0]
    assert said in note and "Within each hospital, no test patient helped to train" in note


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=80), st.integers(20, 300))
def test_wrapping_loses_nothing(name, width):
    lines = wrapped(name, width)
    assert "".join(lines) == name
    assert all(width_of(line.rstrip()) <= width + 1e-6 for line in lines)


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
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=3), st.sampled_from([0, 3, 7]))
def test_an_axis_encloses_its_values_with_a_few_ticks(values, digits):
    axis = Axis.around("", values, digits)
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

import numpy as np
import pytest
from pytest import approx

from fedwright.results.comparisons import compare
from fedwright.tasks.classification import confusion
from tests.support.results import make_result, score
from tests.support.tallies import count

BOTH = ("local", "centralized")


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    """No comparison uses the resampled intervals, which would take most of these simulations' time."""
    monkeypatch.setattr(confusion, "RESAMPLES", 2)


def primary(result):
    return {each.site: each for each in compare(result) if each.family == "primary"}


def shuffled_study(seed, frame):
    """Five real folds of a nearest-mean classifier, whose training sets overlap as a network's do."""
    generator = np.random.default_rng(seed)
    sites = {name: summary.patients for name, summary in frame.data.items()}
    labels = {name: np.arange(patients) % 2 for name, patients in sites.items()}
    data = {name: generator.standard_normal((len(each), 50)) for name, each in labels.items()}
    for name, each in labels.items():
        data[name][:, 0] += 3 * (generator.permutation(each) - 0.5)
    folds = {name: np.arange(patients) // 2 % 5 for name, patients in sites.items()}

    def tested(run):
        trainers = [run.site] if run.site else sites
        weights = sum(((2 * labels[name] - 1) * (folds[name] != run.fold)) @ data[name] for name in trainers)
        held = {name: np.flatnonzero(folds[name] == run.fold) for name in trainers}
        logits = {
            name: np.outer(data[name][rows] @ weights / np.linalg.norm(weights), [0, 1]) for name, rows in held.items()
        }
        return score({name: count(logits[name], labels[name][rows], rows, loss=0) for name, rows in held.items()})

    return frame.model_copy(update={"runs": [run.model_copy(update={"test": tested(run)}) for run in frame.runs]})


@pytest.mark.slow
def test_shuffled_labels_claim_no_gain_beyond_the_stated_level():
    frame = make_result({"a": 200, "b": 200, "c": 20}, baselines=["local"], folds=5, rounds=1)
    claims = [any(each.verdict == "higher" for each in compare(shuffled_study(seed, frame))) for seed in range(200)]
    assert np.mean(claims) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patients", "skill_alone", "auc_alone", "found"),
    [
        (50, 0.25, 0.65, 14),
        (100, 0.25, 0.65, 28),
        (300, 0.25, 0.65, 30),
        (50, 0.7, 0.83, 2),
        (100, 0.7, 0.83, 13),
        (300, 0.7, 0.83, 28),
    ],
)
def test_how_often_a_site_with_a_tenth_of_the_data_finds_its_gain(patients, skill_alone, auc_alone, found):
    """Of 30 studies in which federating lifts its AUC to 0.99. docs/results.md shows this table."""

    def skill(arm, own, _):
        return skill_alone if own == patients else 1.7

    sites = {"a": 10 * patients, "b": 10 * patients, "small": patients}
    studies = (make_result(sites, baselines=["local"], folds=5, rounds=1, seed=seed, skill=skill) for seed in range(30))
    gains = [primary(study)["small"] for study in studies]
    assert np.mean([(each.baseline_mean, each.subject_mean) for each in gains], axis=0) == approx(
        (auc_alone, 0.99), abs=0.02
    )
    assert sum(each.verdict == "higher" for each in gains) >= found


def test_gain_and_sacrifice_are_differences_on_each_sites_own_patients():
    result = make_result(baselines=BOTH, folds=3)

    def aucs(arm, site):
        runs = [run for run in result.runs if run.arm == arm and run.site in (None, site)]
        return np.array([(run.test.sites[site] if site else run.test.pooled).auc for run in runs])

    found = {(each.kind, each.site): each for each in compare(result) if each.metric == "auc"}
    assert set(found) == {("gain", "north"), ("gain", "south")} | {("sacrifice", at) for at in (None, "north", "south")}
    for (kind, site), each in found.items():
        ours, theirs = ("federated", "local") if kind == "gain" else ("centralized", "federated")
        assert each.differences == approx(aucs(ours, site) - aucs(theirs, site))
        assert each.difference == approx(each.subject_mean - each.baseline_mean)
        assert each.deciding == each.nadeau_bengio
        assert each.nadeau_bengio.statistic == approx(each.paired_t.statistic / (1 + 3 / 2) ** 0.5)
        assert each.p_holm >= each.nadeau_bengio.p * (1 - 1e-12)


def test_a_pooled_gain_exists_only_against_a_shared_local_model():
    comparisons = compare(make_result(baselines=["local"], folds=3, shared=["south"]))
    assert {each.baseline.site for each in comparisons if each.site is None} == {"south"}
    assert all(each.baseline.site == each.site for each in comparisons if each.site)


def test_strategies_and_models_are_set_against_the_first():
    comparisons = compare(make_result(models=("vit", "resnet18"), strategies=("fedprox", "apfl"), folds=2))
    pairs = {(c.kind, c.subject.model, c.subject.strategy, c.baseline.model, c.baseline.strategy) for c in comparisons}
    assert pairs == {
        ("strategy", "vit", "apfl", "vit", "fedprox"),
        ("strategy", "resnet18", "apfl", "resnet18", "fedprox"),
        ("model", "resnet18", "fedprox", "vit", "fedprox"),
        ("model", "resnet18", "apfl", "vit", "apfl"),
    }


def test_trying_more_methods_leaves_each_hospitals_answer_as_it_was():
    wide = make_result({"a": 900, "b": 90}, baselines=BOTH, strategies=("fedavg", "fedprox", "ditto"), folds=5)
    kept = [run for run in wide.runs if run.arm == "local" or run.strategy == "fedavg"]
    assert primary(wide) == primary(wide.model_copy(update={"runs": kept}))


def test_federating_can_be_found_worse():
    result = make_result(baselines=["local"], folds=5, skill=lambda arm, *_: 2.0 if arm == "local" else 0.3)
    assert {each.verdict for each in primary(result).values()} == {"lower"}


def test_steady_seeds_on_a_few_patients_claim_nothing():
    """Every seed of one model ranks two more of the same twelve patients right, which is luck of the patients."""
    frame = make_result({"a": 80}, baselines=["local"], repeats=10)
    labels = np.arange(12) % 2

    def tested(run):
        scores = labels + np.arange(12) / 20
        if run.site:
            scores[[1, 3]] = -1, 0.15 if run.fold % 2 else 0.25
        return score({"a": count(np.outer(scores, [0, 4]), labels, range(12), loss=0)})

    runs = [run.model_copy(update={"test": tested(run)}) for run in frame.runs]
    gain = primary(frame.model_copy(update={"runs": runs}))["a"]
    assert gain.paired_t.p < 1e-6
    assert gain.nadeau_bengio.p < 1e-6
    assert (gain.unit, gain.verdict) == ("patient", "noise")


@pytest.mark.parametrize("repeats", [None, 3])
def test_one_split_shows_a_large_gain_but_none_between_equals(repeats):
    def verdict(seed, alone):
        def skill(arm, *_):
            return alone if arm == "local" else 1.5

        return primary(make_result({"a": 600}, baselines=["local"], repeats=repeats, skill=skill, seed=seed, rounds=1))[
            "a"
        ].verdict

    assert {verdict(seed, alone=0.2) for seed in range(5)} == {"higher"}
    assert {verdict(seed, alone=1.5) for seed in range(30)} == {"noise"}


def test_the_same_gain_in_every_fold_is_judged_on_the_patients():
    result = make_result({"a": 100}, baselines=["local"], folds=5, skill=lambda arm, *_: -9 if arm == "local" else 9)
    gain = primary(result)["a"]
    assert (gain.nadeau_bengio, gain.paired_t, gain.difference, gain.verdict) == (None, None, 1, "higher")


def test_two_flawless_models_do_not_differ():
    gain = primary(make_result({"a": 100}, baselines=["local"], folds=5, skill=lambda *_: 9))["a"]
    assert (gain.difference, gain.p_holm, gain.verdict) == (0, None, "noise")


def test_a_site_without_an_auc_is_compared_on_accuracy():
    gains = primary(make_result(baselines=["local"], folds=3, one_class=["south"]))
    assert {site: each.metric for site, each in gains.items()} == {"north": "auc", "south": "accuracy"}


def test_a_fold_that_a_site_missed_is_not_pooled_against_a_whole_one():
    result = make_result(baselines=["centralized"], folds=4)
    *runs, last = result.runs
    partial = last.model_copy(update={"test": score({"north": last.test.sites["north"].counts})})
    comparisons = compare(result.model_copy(update={"runs": [*runs, partial]}))
    assert {each.site: len(each.folds) for each in comparisons} == {None: 3, "north": 4, "south": 3}

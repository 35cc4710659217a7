import csv
import io

import numpy as np
import pytest

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.promotion import Promotion
from fedwright.api.rules.experiment import violations
from fedwright.promotion import gate
from fedwright.promotion.registry import Registry
from fedwright.results import statistics
from fedwright.results.comparisons import compare
from fedwright.results.metrics_csv import metrics_csv
from fedwright.storage import open_storage
from fedwright.tasks import KINDS
from fedwright.tasks.regression.comparison import COMPARER
from fedwright.tasks.regression.metrics import measure
from fedwright.tasks.regression.tally import ValueCounter
from tests.support.commands import command
from tests.support.results import make_result
from tests.support.retraining import draft

KIND = KINDS["regression"]
CURRENT = draft("current")[0]


def tally(errors, scales=(12.0,), loss=0.1, min_count=0):
    """`errors` has a row for each patient. The truths are the same for the same number of patients."""
    errors, scales = np.reshape(errors, (-1, len(scales))), np.array(scales)
    truth = scales * np.random.default_rng(0).normal(size=errors.shape)
    counter = ValueCounter(0 * scales, scales)
    counter.add(truth + errors, truth, np.arange(len(errors)))
    return counter.tally(loss, min_count=min_count)


def off_by(*errors, **options):
    """Sixty patients, half of them too high and half too low."""
    return tally(np.outer([1, -1] * 30, errors), **options)


def decide(new, old=None, targets=("age",), south=None, **rule):
    tested = {"north": gate.Tested(new, old)} | ({"south": gate.Tested(*south)} if south else {})
    return gate.Gate(Promotion(**{"metrics": ["mae"]} | rule), KIND, targets).decide(tested, CURRENT if old else None)


def spec(**promotion):
    task, sites = {"kind": "regression", "targets": ["age"]}, [{"name": "north", "data": {"path": "n", "table": "t"}}]
    return ExperimentSpec.model_validate({"task": task, "sites": sites, "promotion": {"registry": "r", **promotion}})


def test_the_gate_compares_the_mean_absolute_error_unless_told_otherwise():
    assert spec().promotion.metrics == ["mae"] and spec(metrics=["r2"]).promotion.metrics == ["r2"]
    for each in (spec(), spec(floors={"mae": 7.5, "r2": -1})):
        assert violations(each, cluster=False) == [] and ExperimentSpec.model_validate(each.model_dump()) == each


@pytest.mark.parametrize("promotion", [{"metrics": ["auc", "balancedAccuracy"]}, {"floors": {"accuracy": 0}}])
def test_a_classifiers_figures_are_refused(promotion):
    assert "is for classification" in violations(spec(**promotion), cluster=False)[0]


@pytest.mark.parametrize("unit", [0.001, 1, 1000])
def test_the_margin_is_a_share_of_the_current_error_in_any_unit(unit):
    def passes(error):
        return not decide(*(off_by(each * unit, scales=[12 * unit]) for each in (error, 5))).reasons

    assert [passes(error) for error in (3, 5, 5.09, 5.11)] == [True, True, True, False]


def test_the_reasons_say_which_way_a_figure_is_wrong():
    decision = decide(off_by(6), off_by(5), floors={"mae": 5.5, "rmse": 6})
    assert decision.works and decision.reasons == [
        "at site north, mean absolute error is 6.000, above the limit of 5.5",
        "at site north, mean absolute error is 6.000 against the current model's 5.000 (margin 2%)",
    ]
    assert "below the floor of 0.9" in decide(off_by(6), floors={"r2": 0.9}).reasons[0]


def test_a_target_in_small_units_is_not_hidden_by_one_in_large_units():
    new, old = off_by(4, 0.04, scales=[12, 0.1]), off_by(5, 0.02, scales=[12, 0.1])
    assert decide(new, old, ("age", "height")).reasons == [
        "at site north, mean absolute error for height is 0.040 against the current model's 0.020 (margin 2%)"
    ]


def test_a_site_that_withholds_its_sums_is_judged_by_its_loss():
    def reasons(*losses):
        return decide(off_by(5), off_by(5), south=[off_by(5, loss=loss, min_count=99) for loss in losses]).reasons

    assert reasons(0.012, 0.01) == reasons(0.01, 0.5) == []
    assert reasons(0.02, 0.01) == ["at site south, the loss is 0.020 against the current model's 0.010 (margin 2%)"]
    assert decide(off_by(5, min_count=99)).reasons[0].endswith("and its loss cannot tell")


def test_versions_lists_the_highest_error(tmp_path):
    sites = decide(off_by(5), south=[off_by(6.5)]).sites
    Registry(open_storage(str(tmp_path))).add(*draft("a", sites=sites))
    head, row, *_ = command("versions", tmp_path).stdout.splitlines()
    assert "HIGHEST MAE" in head and row.split()[-2] == "6.500"


@pytest.mark.parametrize("patients", [4, 40])
def test_equally_good_models_seldom_seem_to_differ(patients):
    random, claims = np.random.default_rng(0), 0
    for _ in range(150):
        one, other = (measure(tally(errors)) for errors in random.normal(size=(2, patients)))
        noise = COMPARER.patient_noise(one, other, "mae")
        claims += statistics.patient_test([one.mae - other.mae], [noise]).p < 0.05
    assert claims <= 12


@pytest.fixture(scope="module")
def study():
    """Federating lowers the error from about 8 years to about 4."""
    result, random = make_result({"north": 20}, baselines=["local"], rounds=1), np.random.default_rng(0)
    runs = []
    for run in result.runs:
        test = KIND.scoring.score({"north": tally(random.normal(0, 10 if run.site else 5, 200))})
        runs.append(run.model_copy(update={"head": "values", "test": test}))
    return result.model_copy(update={"runs": runs, "classes": ["=age"]})


def test_a_gain_is_a_fall_of_the_error_with_an_interval_in_its_units(study):
    (gain,) = compare(study)
    low, high = gain.deciding.interval
    assert (gain.metric, gain.family, gain.verdict) == ("mae", "primary", "lower")
    assert low < gain.difference < high < -1 and gain.difference == pytest.approx(-4, abs=1)


def test_metrics_csv_has_each_targets_errors(study):
    rows = [row for row in csv.DictReader(io.StringIO(metrics_csv(study).decode())) if row["arm"] == "local"]
    assert [(row["unit"], row["target"]) for row in rows] == [
        (u, t) for u in ("image", "patient") for t in ("", "'=age")
    ]
    metrics = study.runs[0].test.sites["north"]
    assert [float(rows[1][name]) for name in ("mae", "mae_low", "mae_high")] == [metrics.mae, *metrics.intervals.mae]
    assert "auc" not in rows[0]

import csv

import pytest

from fedwright.results.publish import rendered
from fedwright.results.report.page import view_of
from fedwright.tasks.classification.calibration import ClassCalibration, Curve
from fedwright.tasks.classification.scoring import SCORING
from fedwright.tasks.classification.spec import OperatingPoint
from tests.support.results import make_result
from tests.support.retraining import counted


@pytest.mark.parametrize(
    ("fitted", "said"),
    [
        ({"threshold": 0.2}, "“amd” is at least 0.2. This threshold was set so that a rare class"),
        ({"threshold": 0.07, "operating_point": OperatingPoint(sensitivity=0.95)}, "0.07. This threshold was set to"),
    ],
)
def test_the_threshold_is_stated(fitted, said):
    result = make_result()
    calibration = ClassCalibration(curves=[Curve(), Curve()], shares=[0.8, 0.2], patients=40, **fitted)
    runs = [result.runs[0].model_copy(update={"calibration": calibration})]
    assert said in view_of(result.model_copy(update={"runs": runs})).decision_rule()
    assert "not calibrated" in view_of(result).decision_rule()


@pytest.mark.parametrize(
    ("classes", "said"),
    [(["amd", "normal"], "of “amd” is"), (["cnv", "normal", "dme"], "of any class but “normal” is")],
)
def test_the_threshold_is_stated_against_the_healthy_class_wherever_it_is_listed(classes, said):
    result, count = make_result(classes=classes), len(classes)
    calibration = ClassCalibration(curves=[Curve()] * count, shares=[1 / count] * count, healthy=1, threshold=0.3)
    runs = [result.runs[0].model_copy(update={"calibration": calibration})]
    assert said in view_of(result.model_copy(update={"runs": runs})).decision_rule()


def test_sensitivity_at_a_specificity_is_of_the_disease_where_normal_is_listed_second():
    result = make_result(classes=["amd", "normal"])
    test = SCORING.score({site: counted([[10, 10], [1, 19]]) for site in result.data})
    view = view_of(result.model_copy(update={"runs": [result.runs[0].model_copy(update={"test": test})]}))
    table = next(each for each in view.tables() if "ranking" in each.title)
    assert table.rows[0][table.head.index("Sensitivity at 90% specificity")] == "0.500"


@pytest.mark.parametrize(("classes", "rows"), [(["cnv", "Normal", "drusen"], 6), (["a", "b", "c"], 0)])
def test_any_disease_is_set_against_the_class_that_is_named_normal(classes, rows):
    files = rendered(result := make_result(classes=classes))
    found = [row for row in csv.DictReader(files["metrics.csv"].decode().splitlines()) if "disease" in row["class"]]
    assert len(found) == rows
    assert ("Any disease against “Normal”" in files["report.html"].decode()) == bool(rows)
    for row in found[1:2]:
        assert float(row["specificity"]) == result.runs[0].test.pooled.patients.classes[1].sensitivity

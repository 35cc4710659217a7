import pytest

from fedwright.api.resources.privacy import Privacy, Spent
from fedwright.results.report.page import report_files
from fedwright.results.schema import REPORT_FILE
from tests.support.results import make_result


def page(spent=None, **privacy):
    result = make_result()
    spec = result.spec.model_copy(update={"privacy": Privacy.model_validate(privacy)})
    return report_files(result.model_copy(update={"spec": spec, "privacy": spent or {}}))[REPORT_FILE].decode()


def test_there_is_no_section_without_privacy():
    assert 'id="privacy"' not in page()


def test_masking_alone_promises_no_bound():
    masked = page(secure_aggregation=True)
    assert "only the sum" in masked and "nothing bounds" in masked and "ε per image" not in masked


@pytest.mark.parametrize(("patient", "shown"), [(None, "no bound"), (1234.0, "1,240"), (20.01, "20.1")])
def test_bounds_are_never_rounded_down(patient, shown):
    spent = {"north": Spent(epsilon=1.2301, delta=1e-5, patient_epsilon=patient)}
    html = page(spent, differential={"epsilon": 8})
    assert f"north</th><td>1.24</td><td>{shown}</td>" in html and "south</th><td>no update arrived" in html

"""Two sites that were given the same folder."""

import fedwright
from fedwright.data import synthetic
from tests.support.specs import tiny, write_experiment


def check(folder, seed=0, **fields):
    synthetic.write_folders(folder / "scans", ["normal", "amd"], 80, "north")
    data = {"path": "scans", "patientPattern": r"-(\d+)-"}
    sites = [{"name": "north", "data": data}, {"name": "south", "data": data | {"splitSeed": seed}}]
    return fedwright.check(write_experiment(folder / "spec.yaml", tiny(sites=sites, **fields)))


def test_the_same_split_is_a_warning(tmp_path):
    checked = check(tmp_path)
    assert not checked.problems
    assert any("north and south hold the same images" in warning for warning in checked.warnings)


def test_different_splits_are_refused(tmp_path):
    (problem,) = check(tmp_path, seed=1).problems
    assert problem.bad_input
    assert "test patients" in problem.message


def test_check_also_refuses_a_model_that_does_not_fit(tmp_path):
    task = {"classes": ["normal", "amd"], "imageSize": 36}
    (problem,) = check(tmp_path, model={"name": "vit"}, task=task).problems
    assert "multiple of 8" in problem.message

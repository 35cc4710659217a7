"""Two sites that were given the same folder."""

import pytest

import fedwright
from fedwright.common.errors import InputError
from fedwright.data.across_sites import review
from tests.support.images import write_folders
from tests.support.specs import tiny, tiny_spec, write_experiment


def spec_file(folder, seed=0, **fields):
    write_folders(folder / "scans", ["normal", "amd"], 80, "north")
    data = {"path": "scans", "patientPattern": r"-(\d+)-"}
    sites = [{"name": "north", "data": data}, {"name": "south", "data": data | {"splitSeed": seed}}]
    return write_experiment(folder / "spec.yaml", tiny(sites=sites, **fields))


def as_in_a_cluster(file):
    """There, each site sees only its own images."""
    sites = {name: fedwright.check(file, site=name).sites[name].data for name in ("north", "south")}
    return review(tiny_spec(), sites)


def test_in_a_cluster_the_same_split_is_a_warning(tmp_path):
    assert any("north and south hold the same images" in each for each in as_in_a_cluster(spec_file(tmp_path)))


def test_in_a_cluster_different_splits_are_refused(tmp_path):
    with pytest.raises(InputError, match="test patients"):
        as_in_a_cluster(spec_file(tmp_path, seed=1))


def test_on_one_machine_each_site_uses_half_of_the_patients(tmp_path):
    checked = fedwright.check(spec_file(tmp_path, seed=1))
    assert (checked.problems, [site.data.class_images for site in checked.sites.values()]) == ([], [[20, 20]] * 2)
    assert any("left out: 10 at north, 10 at south" in warning for warning in checked.warnings)


def test_check_also_refuses_a_model_that_does_not_fit(tmp_path):
    task = {"classes": ["normal", "amd"], "imageSize": 36}
    (problem,) = fedwright.check(spec_file(tmp_path, model={"name": "vit"}, task=task)).problems
    assert "multiple of 8" in problem.message

"""The demo's experiment at full size. Its processes are threads here, which spares importing torch fifteen times."""

from importlib.resources import as_file, files

import pytest

from fedwright.api.load import load_experiment
from tests.support.federation import Lab, build_in_this_process

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(5))
def test_the_demo_s_model_decides_well_with_any_seed(seed, tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    with as_file(files("fedwright.cli") / "quickstart.yaml") as file:
        spec = load_experiment(file).spec
    spec = spec.model_copy(update={"training": spec.training.model_copy(update={"seed": seed})})
    (run,) = Lab(spec, tmp_path).run().runs
    assert min(run.test.pooled.balanced_accuracy, run.test.pooled.patients.balanced_accuracy) >= 0.9

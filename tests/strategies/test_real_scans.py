"""Every strategy learns to tell drusen on real OCT scans, from a random start."""

import shutil

import pytest

from fedwright.api.catalog import STRATEGIES
from tests.support.federation import Lab
from tests.support.networks import installed
from tests.support.specs import tiny_spec

pytestmark = pytest.mark.slow

# FedMRI's term is relative to a distance that grows with the model, and this one has 1/1000 of ResNet18's weights.
SETTINGS = {"fedmri": {"mu": 0.1}, "fedmri-exact": {"mu": 0.1}}


@pytest.fixture(scope="module")
def sites(real_data, tmp_path_factory):
    """Kermany's patients, dealt to a larger and a smaller site."""
    folder = tmp_path_factory.mktemp("oct")
    for scan in (real_data / "oct/kermany").glob("*/*.jpeg"):
        patient = int(scan.name.split("-")[1])
        home = folder / ("north" if patient % 5 < 3 else "south") / scan.parent.name
        home.mkdir(parents=True, exist_ok=True)
        shutil.copy(scan, home)
    labels = {"labelMap": {"DRUSEN": "amd"}, "patientPattern": r"-(\d+)-", "split": {"test": 0.2}}
    return [{"name": name, "data": {"path": str(folder / name), **labels}} for name in ("north", "south")]


@pytest.mark.parametrize(("plain_sgd", "rate"), [(False, 0.01), (True, 0.2)], ids=["adamw", "sgd"])
def test_every_strategy_learns(sites, tmp_path, plain_sgd, rate):
    names = [
        name for name, entry in STRATEGIES.items() if entry.needs_plain_sgd == plain_sgd and entry.least_sites <= 2
    ]
    training = {"rounds": 14, "localEpochs": 2, "batchSize": 16, "precision": "float32"}
    spec = tiny_spec(
        task={"preset": "oct", "classes": ["normal", "amd"], "augmentation": "none"},
        model={"name": "plugin/small"},
        sites=sites,
        training=training | {"optimizer": {"learningRate": rate}},
        study={"strategies": [{"name": name, "settings": SETTINGS.get(name, {})} for name in names]},
    )
    with installed(tmp_path / "package", "small"):
        aucs = {run.strategy: run.test.pooled.auc for run in Lab(spec, tmp_path / "out").run().runs}
    assert [*aucs] == names
    assert min(aucs.values()) > 0.7, aucs  # on these 90 images, three standard errors above chance

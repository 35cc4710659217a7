import pytest

from tests.support.commands import CLASSES, model_file
from tests.support.images import write_folders


@pytest.fixture(scope="package")
def model(tmp_path_factory, _plugin_models):
    return model_file(tmp_path_factory.mktemp("model") / "model.safetensors")


@pytest.fixture
def scans(tmp_path):
    """Eight files, in order, below `tmp_path / "scans"`."""
    write_folders(tmp_path / "scans", CLASSES, 8, "north")
    return sorted((tmp_path / "scans").rglob("*.png"))

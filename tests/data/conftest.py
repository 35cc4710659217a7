import pytest

from tests.support.images import write_folders


@pytest.fixture
def root(tmp_path):
    """Class folders of 12 patients with 4 scans each. Odd patients are normal."""
    write_folders(tmp_path / "scans", ["normal", "amd"], 48, "north")
    return tmp_path / "scans"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"

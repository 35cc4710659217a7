import os
from pathlib import Path

import pytest

# No test may look for AWS credentials at a metadata address, or let Flower call home.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans: oct/kermany, oct/noor and ceph/isbi."""
    folder = os.environ.get("FEDWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("real images: FEDWRIGHT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shared_s3(tmp_path_factory):
    """One SeaweedFS with the bucket `models`, since each takes 15 s to start. Tests use prefixes of their own."""
    from tests.support.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as running:
        running.bucket("models")
        yield running


@pytest.fixture(scope="session", autouse=True)
def _state_home(tmp_path_factory):
    """Keep the sites' state out of the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _plugin_models():
    """Make `plugin/tiny` known, here and in every process that a test starts."""
    folder = str(Path(__file__).parent / "support" / "plugin")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
        yield

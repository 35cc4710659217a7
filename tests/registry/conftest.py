import uuid

import pytest

from fedwright.registry.store import Registry
from fedwright.storage import open_storage
from tests.support.s3 import s3_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as running:
        running.bucket("models")
        yield running


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def connect(request, tmp_path):
    """Opens one empty registry, as often as there are writers."""
    if request.param == "folder":
        return lambda: Registry(open_storage(str(tmp_path / "registry")))
    url, secret = f"s3://models/{uuid.uuid4().hex}", request.getfixturevalue("server").credentials(tmp_path / "secret")
    return lambda: Registry(open_storage(url, secret))

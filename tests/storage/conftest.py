import uuid

import pytest

from tests.support.s3 import s3_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as running:
        running.bucket("models")
        yield running


@pytest.fixture
def url():
    """A prefix of the test's own."""
    return f"s3://models/{uuid.uuid4().hex}"


@pytest.fixture
def secret(server, tmp_path):
    return server.credentials(tmp_path / "secret")

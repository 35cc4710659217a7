import uuid

import pytest


@pytest.fixture(scope="package")
def server(shared_s3):
    return shared_s3


@pytest.fixture
def url():
    """A prefix of the test's own."""
    return f"s3://models/{uuid.uuid4().hex}"


@pytest.fixture
def secret(server, tmp_path):
    return server.credentials(tmp_path / "secret")

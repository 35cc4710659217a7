import uuid

import pytest

from fedwright.promotion.registry import Registry
from fedwright.storage import open_storage


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def connect(request, tmp_path):
    """Opens one empty registry, as often as there are writers."""
    if request.param == "folder":
        return lambda: Registry(open_storage(str(tmp_path / "registry")))
    url = f"s3://models/{uuid.uuid4().hex}"
    secret = request.getfixturevalue("shared_s3").credentials(tmp_path / "secret")
    return lambda: Registry(open_storage(url, secret))

import pytest

from tests.support.networks import installed


@pytest.fixture
def plugins(tmp_path):
    names = ["smooth", "Awkward", "without_norm", "tied_head", "softmax", "imagenet_head", "grey_only", "no_module"]
    with installed(tmp_path / "package", *names, "absent"):
        yield

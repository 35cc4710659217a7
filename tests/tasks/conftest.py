from tests.data.conftest import root, state  # noqa: F401

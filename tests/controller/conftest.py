import pytest

from tests.support.membership import TheHospital, TheHub


@pytest.fixture
def hub():
    with TheHub().listening() as listening:
        yield listening


@pytest.fixture
def east(hub):
    """A member that offers the data set `oct`, and approves nothing by itself."""
    hospital = TheHospital(hub, hub.invite())
    hospital.offer()
    hospital.settle()
    return hospital

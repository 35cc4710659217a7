import pytest

from fedwright.transport import grid
from tests.support.federation import Lab, build_in_this_process
from tests.support.specs import tiny_spec


@pytest.fixture
def on_disk(monkeypatch):
    """Every upload is spooled, as those of many sites or of a large model are."""
    monkeypatch.setattr(grid, "IN_MEMORY", 0)


@pytest.fixture
def make_lab(tmp_path, monkeypatch):
    """A `Lab` whose last round is, as a rule, its best: then the stored model shows a fault in any round."""
    build_in_this_process(monkeypatch)

    def make(name="lab", rounds=4, kind=Lab, **fields):
        training = {"rounds": rounds, "batchSize": 16, "patience": 0, "selection": "loss"}
        return kind(tiny_spec(training=training, **fields), tmp_path / name)

    return make

import pytest

from fedwright.errors import InputError
from fedwright.local.folder import claim
from fedwright.server.checkpoints import Checkpoints
from fedwright.storage import open_storage
from tests.support.specs import tiny_spec

LONGER = tiny_spec(training={"rounds": 9, "batchSize": 16})


def uid(folder, spec=None):
    with claim(folder, spec or tiny_spec()) as claimed:
        return claimed.uid


def test_a_spec_may_change_until_a_round_is_stored(tmp_path):
    first, checkpoints = uid(tmp_path, LONGER), Checkpoints(open_storage(str(tmp_path)))
    state = checkpoints.take_over()
    assert (second := uid(tmp_path)) != first
    checkpoints.commit(state)
    with pytest.raises(InputError, match=r"another spec \(spec.training.rounds was 3\)"):
        uid(tmp_path, LONGER)
    assert uid(tmp_path, tiny_spec(minSites=1, deadlines={"joinSeconds": 5})) == second


def test_a_folder_takes_one_run_at_a_time(tmp_path):
    with claim(tmp_path, tiny_spec()) as first:
        with pytest.raises(InputError, match="another fedwright run"):
            uid(tmp_path)
        assert first.scratch.exists()
    assert uid(tmp_path) == first.uid


@pytest.mark.parametrize("name", ["model.safetensors", "experiment.json"])
def test_a_users_own_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        uid(tmp_path)
    assert (tmp_path / name).read_text() == "mine"

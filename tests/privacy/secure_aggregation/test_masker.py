"""That a round has one update, whatever happens to the site's processes."""

import pytest

from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.splits.assignments import locked
from fedwright.privacy.secure_aggregation.keys import Occasion
from fedwright.privacy.secure_aggregation.masker import Updates
from fedwright.storage.state_volume import Volume


def first(folder, run, round, update, model="model"):
    """By a process that has just started."""
    updates = Updates(Volume(folder, "uid"))
    found = updates.first(Occasion("uid", run, round, model), update)
    assert updates.settle()
    return found


def test_only_the_last_two_rounds_are_repeated_and_only_from_their_own_model(tmp_path):
    for run, round in [(0, 9), (0, 10), (1, 1)]:
        first(tmp_path, run, round, bytes([round]))
    assert [first(tmp_path, 0, 10, b"other"), first(tmp_path, 1, 1, b"other")] == [bytes([10]), bytes([1])]
    for round, model, code in [(9, "model", SiteCode.STATE_LOST), (10, "another", SiteCode.MESSAGE_REFUSED)]:
        with pytest.raises(SiteError) as raised:
            first(tmp_path, 0, round, b"other", model)
        assert raised.value.code == code


def test_of_two_processes_that_train_one_round_only_one_may_send_its_update(tmp_path):
    volume, occasion = Volume(tmp_path, "uid"), Occasion("uid", 0, 1, "model")
    processes = {update: Updates(volume) for update in (b"old pod", b"new pod")}
    with locked(volume.folder / "private" / "masked"):
        assert [each.first(occasion, update) for update, each in processes.items()] == [*processes]
    [sent] = [update for update, each in processes.items() if each.settle()]
    assert {each.first(occasion, update) for update, each in processes.items()} == {sent}

import pytest

from fedwright.api.messages.protocol import Stamp
from fedwright.common.errors import SiteCode, SiteError
from fedwright.storage.state_volume import Volume


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "uid")


def stamp(round, epoch=5):
    return Stamp(epoch=epoch, run=0, round=round)


def held(volume, *stamps):
    return [bool(volume.private_checksum(each)) for each in stamps]


def test_only_the_states_that_a_checkpoint_refers_to_are_kept(volume):
    for round in (1, 2, 10, 11):
        volume.save_private(stamp(round), bytes([round]), keep=[stamp(1), stamp(10)])
    assert held(volume, *map(stamp, (1, 2, 10, 11))) == [True, False, True, True]
    assert volume.load_private(stamp(1)) == b"\1"


def test_an_older_server_removes_and_overwrites_nothing_of_a_newer_one(volume):
    volume.save_private(stamp(1, epoch=10), b"new", keep=[])
    volume.save_private(stamp(1, epoch=9), b"old", keep=[])
    assert volume.load_private(stamp(1, epoch=10)) == b"new"


def test_a_round_that_is_trained_again_replaces_its_state(volume):
    for data in (b"first", b"second", b"third"):
        volume.save_private(stamp(1), data, keep=[stamp(1)])
        assert volume.load_private(stamp(1)) == data


def test_half_written_files_go_and_strangers_stay(volume):
    volume.save_private(stamp(1), b"state", keep=[])
    for name in (".nfs0001", ".abc.partial"):
        (volume.folder / "private" / name).touch()
    volume.save_private(stamp(2), b"state", keep=[])
    assert [file.name for file in volume.folder.glob("private/.*")] == [".nfs0001"]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"statf")])
def test_a_state_that_is_gone_or_changed_is_lost(volume, damage):
    volume.save_private(stamp(1), b"state", keep=[])
    damage(*volume.folder.glob("private/*"))
    with pytest.raises(SiteError, match="after round 1") as caught:
        volume.load_private(stamp(1))
    assert caught.value.code is SiteCode.STATE_LOST


def test_a_damaged_record_of_a_test_allows_no_other(volume):
    assert volume.claim_test("0", "a")
    (volume.folder / "tested/0.json").write_text("")
    with pytest.raises(SiteError) as caught:
        volume.claim_test("0", "b")
    assert caught.value.code is SiteCode.STATE_LOST


def test_a_volume_that_cannot_be_written_has_its_own_code(tmp_path):
    (tmp_path / "file").touch()
    volume = Volume(tmp_path / "file", "uid")
    volume.record_error("must not raise")
    with pytest.raises(SiteError) as caught:
        volume.save_private(stamp(1), b"state", keep=[])
    assert caught.value.code is SiteCode.STATE_UNWRITABLE

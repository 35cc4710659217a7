import errno
import os
from pathlib import Path

import pytest

from fedwright.common.errors import FedwrightError, InputError
from fedwright.storage import open_storage, read_url


@pytest.mark.parametrize(
    ("code", "reason", "words"),
    [
        (errno.ENOSPC, "StorageFull", "disk is full; free some space"),
        (errno.EROFS, "StorageDenied", "choose another place"),
        (errno.EIO, "StorageFailed", "check the disk"),
    ],
)
def test_a_write_that_fails_says_why_and_keeps_the_old_file(tmp_path, monkeypatch, code, reason, words):
    def fail(_):
        raise OSError(code, os.strerror(code))

    storage = open_storage(str(tmp_path))
    storage.put("state", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(FedwrightError, match=words) as caught:
        storage.put("state", b"new")
    assert caught.value.reason == reason
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"state": b"old"}


def test_a_file_in_the_folders_place_is_bad_input(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="a file is where a folder should be"):
        open_storage(str(tmp_path / "out")).probe()
    assert (tmp_path / "out").read_text() == "mine"


def test_only_what_a_killed_writer_left_is_swept_away(tmp_path):
    left, current, users = (tmp_path / name for name in (f".{'a' * 32}.partial", f".{'b' * 32}.partial", ".my.partial"))
    for path in (left, current, users):
        path.touch()
    for path in (left, users):
        os.utime(path, (0, 0))
    storage = open_storage(str(tmp_path))
    storage.put("state", b"")
    assert (left.exists(), current.exists(), users.exists()) == (False, True, True)
    assert storage.list() == [".my.partial", "state"]


def test_deleting_removes_emptied_folders_but_not_the_root(tmp_path):
    storage = open_storage(str(tmp_path))
    storage.put("a/b/c", b"")
    storage.delete(["a/b/c"])
    assert list(tmp_path.iterdir()) == []


def test_a_bare_name_is_read_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights").write_bytes(b"here")
    assert read_url("weights") == b"here"

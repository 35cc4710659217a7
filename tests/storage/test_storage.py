"""What a folder and a bucket both do."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedwright.common.errors import InputError
from fedwright.storage import open_storage, read_url


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, tmp_path, url):
    """A URL and its credentials."""
    return (url, request.getfixturevalue("secret")) if request.param == "s3" else (str(tmp_path / "out"), None)


@pytest.fixture
def storage(place):
    return open_storage(*place)


@pytest.mark.parametrize("size", [0, 1, 9 * 2**20 + 1])
def test_what_is_put_comes_back(storage, size):
    data = random.Random(0).randbytes(size)
    storage.put("a/b/c", data)
    assert storage.put_verified("d", data) == hashlib.sha256(data).hexdigest()
    assert storage.get("a/b/c") == storage.get("d") == data


def test_nothing_is_there_at_first_or_after_a_probe(storage):
    assert (storage.get("a/b"), storage.list(), storage.list("a/")) == (None, [], [])
    storage.probe()
    assert storage.list() == []


def test_names_are_listed_by_prefix_and_deleted(storage):
    names = ["a/1", "a/2/x", "ab", "b/[ö] +%20&*.svg"]
    for name in reversed(names):
        storage.put(name, name.encode())
    assert storage.list("") == names
    assert (storage.list("a"), storage.list("a/"), storage.list("a/2"), storage.list("b/[")) == (
        names[:3],
        names[:2],
        names[1:2],
        names[3:],
    )
    storage.delete(["a/2/x", "never", names[3]])
    assert storage.list("") == ["a/1", "ab"]


def test_a_reader_sees_the_old_file_or_the_new_one(storage):
    versions = [bytes([index]) * 2**20 for index in range(8)]
    storage.put("file", versions[0])
    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(lambda: [storage.put("file", version) for version in versions])
        while not writing.done():
            assert storage.get("file") in versions
        writing.result()
    assert storage.get("file") == versions[-1]


def test_an_experiment_of_the_same_name_under_another_uid_shares_nothing(place):
    url, secret = place
    old, new = open_storage(f"{url}/amd-12", secret), open_storage(f"{url}/amd-1/", secret)
    old.put("state.json", b"old")
    assert (new.list(), new.get("state.json"), new.url) == ([], None, f"{url}/amd-1")
    new.put("state.json", b"new")
    new.delete(new.list())
    assert old.get("state.json") == b"old"


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", ""])
def test_a_name_cannot_leave_the_root(storage, name):
    for use in (lambda: storage.put(name, b""), lambda: storage.get(name), lambda: storage.delete([name])):
        with pytest.raises(ValueError, match="below the storage's root"):
            use()


def test_one_file_is_read_by_its_url(storage, place):
    storage.put("weights/resnet.safetensors", b"weights")
    assert read_url(f"{storage.url}/weights/resnet.safetensors", place[1]) == b"weights"
    with pytest.raises(InputError, match=r"weights/other does not exist") as caught:
        read_url(f"{storage.url}/weights/other", place[1])
    assert caught.value.reason == "FileMissing"


@pytest.mark.parametrize("url", ["s3://models", "s3://models/", "gs://models/x", "folder/"])
def test_a_url_that_names_no_file_is_refused(url):
    with pytest.raises(InputError) as caught:
        read_url(url)
    assert caught.value.reason == "StorageInvalid"

import hashlib

import pytest

from fedwright.common.errors import FedwrightError
from fedwright.server.checkpoints.state import State
from fedwright.server.checkpoints.store import RETAINED, Checkpoints, Superseded
from fedwright.storage import open_storage


class Server:
    def __init__(self, folder):
        self.checkpoints = Checkpoints(open_storage(str(folder)))
        self.state = self.checkpoints.take_over()

    def commit(self, *texts):
        for text in texts:
            self.state.descriptions = self.checkpoints.put(text.encode(), "sites.json")
            self.checkpoints.commit(self.state)

    @property
    def text(self):
        return self.state.descriptions and self.checkpoints.get(self.state.descriptions).decode()


def newest(folder, kind):
    return max((folder / "checkpoints" / kind).iterdir(), key=lambda file: int(file.name.split("-")[1]))


DAMAGES = {
    "flipped": lambda file: file.write_bytes(b"\0" + file.read_bytes()[1:]),
    "emptied": lambda file: file.write_bytes(b""),
}


def test_retention_is_bounded_across_restarts(tmp_path):
    for _ in range(3):
        server = Server(tmp_path)
        server.commit(*"abcd")
        server.checkpoints.put(b"never committed", "model.safetensors")
    assert Server(tmp_path).text == "d"
    counts = {folder.name: len(list(folder.iterdir())) for folder in (tmp_path / "checkpoints").iterdir()}
    assert counts == {"epochs": 1, "states": RETAINED, "files": RETAINED}


@pytest.mark.parametrize("kind", ["states", "files"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_falls_back_and_says_so_for_good(tmp_path, kind, damage):
    Server(tmp_path).commit(*"abc")
    Server(tmp_path)  # a restart keeps the one before
    DAMAGES[damage](newest(tmp_path, kind))
    for _ in range(2):
        server = Server(tmp_path)
        assert server.text == "b"
        assert ["the one before it" in warning for warning in server.state.warnings] == [True]


def test_with_every_checkpoint_damaged_the_experiment_starts_again(tmp_path):
    Server(tmp_path).commit(*"ab")
    for file in (tmp_path / "checkpoints/files").iterdir():
        file.unlink()
    server = Server(tmp_path)
    assert server.text is None
    assert "from the start" in server.state.warnings[0]


@pytest.mark.parametrize("before", ["", "ab"])
def test_what_a_replaced_server_still_writes_is_never_resumed(tmp_path, before):
    old = Server(tmp_path)
    old.commit(*before)
    new = Server(tmp_path)
    with pytest.raises(Superseded):
        old.commit("late")
    assert new.text == Server(tmp_path).text == (before[-1:] or None)


def test_taking_over_is_no_progress(tmp_path):
    Server(tmp_path)
    server = Server(tmp_path)
    assert not server.checkpoints.exist()
    server.commit("a")
    assert server.checkpoints.exist()


def test_a_file_managers_litter_is_ignored(tmp_path):
    Server(tmp_path).commit(*"ab")
    for folder in list((tmp_path / "checkpoints").iterdir()):
        (folder / "Thumbs.db").write_text("x")
    server = Server(tmp_path)
    assert (server.text, server.state.warnings) == ("b", [])


def test_a_newer_format_is_refused_and_kept(tmp_path):
    data = State().model_dump_json().replace('"format":2', '"format":3').encode()
    name = f"checkpoints/states/{1:015}-{1:09}-{hashlib.sha256(data).hexdigest()}.json"
    open_storage(str(tmp_path)).put(name, data)
    with pytest.raises(FedwrightError) as caught:
        Server(tmp_path)
    assert caught.value.reason == "CheckpointTooNew"
    assert (tmp_path / name).exists()

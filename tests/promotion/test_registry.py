import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedwright.common.errors import FedwrightError, InputError
from fedwright.promotion.registry import POINTER, Registry, model_name
from fedwright.storage import open_storage
from fedwright.storage.folder import FolderStorage
from tests.support.federation import Crash
from tests.support.retraining import draft


def test_every_version_is_kept_and_the_pointer_moves_both_ways(connect):
    registry = connect()
    registry.add(*draft("a"))
    registry.add(*draft("b", judged_against=1))
    held = registry.add(*draft("c", judged_against=2, outcome="HeldBack", reasons=["worse"]))
    assert (held.number, held.current, connect().version(3)) == (3, 2, held)
    assert registry.storage.get(json.loads(registry.storage.get(POINTER))["model"]) == b"model of b"
    for number in (3, 1, 1):
        registry.promote(number, by="someone", reason="why")
    moves = [(move.previous, move.version, move.by_hand) for move in connect().index().history]
    assert moves == [(None, 1, False), (1, 2, False), (2, 3, True), (3, 1, True)]
    assert registry.model(registry.current().sha256) == b"model of a"
    with pytest.raises(InputError, match="has no version 4; give one from 1 to 3"):
        registry.promote(4, by="someone")


def test_of_concurrent_runs_one_is_promoted_and_a_second_server_adds_nothing(connect):
    connect().add(*draft("first"))
    writers = [(connect(), uid) for uid in "aabbcdef"]
    with ThreadPoolExecutor(len(writers)) as pool:
        added = list(pool.map(lambda each: each[0].add(*draft(each[1], judged_against=1)), writers))
    index = connect().index()
    assert [entry.number for entry in index.versions] == [*range(1, 8)]
    assert {version.uid: version.number for version in added} == {each.uid: each.number for each in index.versions[1:]}
    assert (added[0], added[2]) == (added[1], added[3])
    assert [entry.outcome for entry in index.versions[1:]] == ["Promoted", *["HeldBack"] * 5] and index.current == 2
    assert connect().version(7).reasons == ["it was judged against version 1, but version 2 became current meanwhile"]


def test_a_writer_between_the_comparison_and_the_write_wins(connect, monkeypatch):
    """In a bucket only the store's own condition can see it. A folder is locked for that time."""
    storage, other = connect().storage, connect().storage
    for expected in (None, b"theirs 0"):
        theirs = b"theirs %d" % bool(expected)
        if isinstance(storage, FolderStorage):
            other.put("file", theirs)
        else:
            put = type(storage)._put.__get__(storage)
            monkeypatch.setattr(storage, "_put", lambda *a, put=put, data=theirs: other.put("file", data) or put(*a))
        assert not storage.swap("file", expected, b"ours")
        assert other.get("file") == theirs
    assert other.swap("file", b"theirs 1", b"ours") and storage.get("file") == b"ours"


class Dying(FolderStorage):
    def __init__(self, root, writes):
        super().__init__(root)
        self.left = writes

    def _write(self, name, data):
        super()._write(name, data)
        self.left -= 1
        if not self.left:
            raise Crash


@pytest.mark.parametrize("before", [0, 1])
def test_a_crash_after_any_write_leaves_a_whole_registry(tmp_path, before):
    for writes in itertools.count(1):
        registry = Registry(open_storage(str(tmp_path / str(writes))))
        for _ in range(before):
            registry.add(*draft("old"))
        new = draft("new", judged_against=before or None)
        try:
            Registry(Dying(tmp_path / str(writes), writes)).add(*new)
        except Crash:
            index = registry.index()
            assert (index.current or 0) == len(index.versions) == len(index.history)
            assert not index.current or registry.model(registry.current().sha256)
            assert registry.add(*new).number == registry.index().current == before + 1
        else:
            break
    assert writes > 3


def test_what_is_lost_is_said_and_never_taken_for_an_empty_registry(tmp_path):
    registry = Registry(open_storage(str(tmp_path)))
    old = registry.add(*draft("a"))
    registry.add(*draft("b", judged_against=1))
    (tmp_path / model_name(old.sha256)).write_bytes(b"rotten")
    with pytest.raises(FedwrightError, match="safetensors is missing, damaged"):
        registry.promote(1, by="someone")
    assert registry.index().current == 2
    (tmp_path / POINTER).unlink()
    with pytest.raises(FedwrightError, match=r"current\.json is missing"):
        registry.add(*draft("c"))

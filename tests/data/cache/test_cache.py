import os

import numpy as np
import pytest
from safetensors.numpy import load_file

from fedwright.api.images import Canvas
from fedwright.common.errors import SiteCode
from fedwright.data.cache import pictures
from fedwright.data.cache import store as cache
from tests.support.images import CANVAS, find, load, read_image, refusal, save, scan, write_folders


@pytest.fixture
def decodes(monkeypatch):
    """Grows by one with each file that is decoded."""
    calls, frames_in = [], pictures.frames_in
    monkeypatch.setattr(pictures, "frames_in", lambda *arguments: calls.append(1) or frames_in(*arguments))
    monkeypatch.setattr(pictures, "_SETTLED_NS", 0)
    return calls


def matches_files(site, root, canvas=CANVAS):
    return np.array_equal(
        site.pixels[site.rows], [read_image(root / e.name, canvas).pixels for e in find(root).entries]
    )


def test_only_new_content_is_decoded(root, state, decodes):
    first = load(root, state)
    assert (load(root, state).summary, len(decodes)) == (first.summary, 48)
    moved = root.rename(root.with_name("moved"))
    assert (load(moved, state).summary, len(decodes)) == (first.summary, 48)
    write_folders(moved, ["normal", "amd"], 52, "north")
    assert matches_files(load(moved, state), moved)
    assert len(decodes) == 52
    assert load_file(next(state.glob("cache/*/pixels.safetensors")))["rows"].shape == (52, 32 * 32)


def test_a_change_that_keeps_size_and_date_is_seen(root, state, decodes):
    path = save(root / "amd/a-2-9.bmp", scan(1))
    before, times = load(root, state), path.stat()
    os.utime(save(path, scan(2)), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert matches_files(load(root, state), root)
    assert (before.pixels[before.rows[0]] == read_image(save(root / "a.png", scan(1)), CANVAS).pixels).all()


@pytest.mark.parametrize("name", ["pixels.safetensors", "facts.safetensors", "index.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_damage_is_repaired(root, state, decodes, name, damage):
    summary = load(root, state).summary
    path = next(state.glob(f"cache/*/{name}"))
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.unlink()
    if damage != "remove":
        path.write_bytes(content if damage == "flip" else content[: len(content) // 2])
    site = load(root, state)
    assert site.summary == summary
    assert matches_files(site, root)
    if damage == "flip" and name != "index.json":
        assert len(decodes) == 49


def test_old_settings_are_evicted_unless_they_are_in_use(root, state):
    in_use = load(root, state)
    for size in range(33, 38):
        canvas = Canvas(size=size, channels=3, fit="pad")
        assert matches_files(load(root, state, canvas=canvas), root, canvas)
    assert len(list(state.glob("cache/*/index.json"))) == cache.MAX_SETTINGS + 1
    assert matches_files(in_use, root)
    del in_use
    load(root, state, canvas=canvas)
    assert len(list(state.glob("cache/*/index.json"))) == cache.MAX_SETTINGS


def test_replaced_images_do_not_pile_up(root, state):
    for version in range(6):
        write_folders(root, ["normal", "amd"], 48, f"scanner {version}")
        assert len(load(root, state).pixels) <= 3 * 48
    assert matches_files(load(root, state), root)


def test_a_state_folder_that_cannot_be_written(root, state):
    state.write_text("a file")
    assert str(state) in refusal(SiteCode.STATE_UNWRITABLE, load, root, state)

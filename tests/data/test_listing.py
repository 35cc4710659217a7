import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from fedwright.api.resources.sites import Data
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.discovery.folders import image_files
from fedwright.data.listing import find_images
from tests.support.images import OCT, find, load, refusal, save, scan


def test_classes_come_from_the_spec_whatever_the_folders_are_called(root):
    (root / "normal").rename(root / "Normal ")
    (root / "amd").rename(root / "DRUSEN")
    save(root / "DRUSEN/2019/left/x-77-1.PNG", scan())
    save(root / "CNV/x-78-1.png", scan(1))
    entries = find(root, label_map={"drusen": "AMD"}, ignore_labels=["cnv"]).entries
    assert {(entry.name.split("/")[0], entry.target.value) for entry in entries} == {("Normal ", 0), ("DRUSEN", 1)}
    assert (len(entries), entries[0].name, entries[0].patient) == (49, "DRUSEN/2019/left/x-77-1.PNG", "77")


def test_junk_is_ignored(root):
    before = image_files(root)
    for folder in (root, root / "amd"):
        for name in (".DS_Store", "._x.jpg", "Thumbs.db", "DICOMDIR", "notes.txt", "lost+found/a", "@eaDir/a/b.jpg"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("junk")
    assert image_files(root) == before == [root / entry.name for entry in find(root).entries]


def test_an_unknown_label_lists_those_found(root):
    (root / "amd").rename(root / "DRUSEN")
    message = refusal(SiteCode.UNKNOWN_LABEL, find, root)
    assert "'DRUSEN', 'normal'" in message
    assert "spec.sites[0].data.labelMap" in message


def test_a_site_may_lack_a_class_but_not_have_an_empty_one(root):
    shutil.rmtree(root / "normal")
    assert {entry.target.value for entry in find(root).entries} == {1}
    (root / "normal").mkdir()
    assert str(root / "normal") in refusal(SiteCode.EMPTY_CLASS, find, root)


def test_missing_data_names_its_field(root):
    assert f"spec.sites[0].data.path: the folder {root}/x" in refusal(SiteCode.DATA_MISSING, find, root / "x")
    assert "one folder per class" in refusal(SiteCode.DATA_MISSING, find, root / "amd")
    assert "spec.sites[0].data.table" in refusal(SiteCode.DATA_MISSING, find, root, table="x.csv")
    assert "need a table" in refusal(SiteCode.DATA_MISSING, find, root, columns={"patient": "pid"})


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [(None, "oneImagePerPatient"), ("amd-(.)", "normal-1-1"), (r"-\d+-", "no group"), ("(", "not a regular")],
)
def test_patients_are_never_guessed(root, pattern, cause):
    assert cause in refusal(SiteCode.PATIENTS_UNKNOWN, find, root, patient_pattern=pattern)


@pytest.mark.parametrize(("link", "target"), [("amd/a-1-1.png", "a-1-1.png"), ("amd/more", "."), ("AMD", ".")])
def test_a_link_cannot_leave_the_folder(root, tmp_path, link, target):
    save(tmp_path / "elsewhere/a-1-1.png", scan())
    (root / link).symlink_to(tmp_path / "elsewhere" / target)
    assert "leads outside" in refusal(SiteCode.DATA_MISSING, find, root)
    (root / "t.csv").write_text(f"image,label,patient\n{link}{'/a-1-1.png' * (target == '.')},amd,1")
    assert "leads outside" in refusal(SiteCode.DATA_MISSING, find, root, table="t.csv")


def test_links_inside_the_folder_are_followed_once(root, tmp_path):
    (root / "amd/loop").symlink_to(root / "amd")
    (root / "amd/up").symlink_to(root)
    (root / "amd/again-2-9.png").symlink_to("amd-2-1.png")
    (tmp_path / "alias").symlink_to(root)
    assert len(find(tmp_path / "alias").entries) == 49


def test_a_spec_cannot_leave_its_volume(root, tmp_path):
    (tmp_path / "t.csv").write_text("image,label\namd/amd-2-1.png,amd")
    for table in ("../t.csv", str(tmp_path / "t.csv")):
        assert "leads outside" in refusal(SiteCode.DATA_MISSING, find, root, table=table)
    message = refusal(SiteCode.DATA_MISSING, find_images, Data(), OCT, root / "..", field="data", confine=root)
    assert "data.path" in message


def test_masks_in_class_folders_are_not_images(root):
    for name in ("amd/masks/amd-2-1.png", "amd/amd-2-1_mask.png"):
        save(root / name, scan())
    found = find(root)
    assert len(found.entries) == 48 and "named as masks: 2 files" in found.notes[0]


@pytest.mark.skipif(os.geteuid(), reason="only root can act as another user")
@pytest.mark.parametrize(
    ("closed", "table"),
    [
        (".", None),
        ("scans", None),
        ("scans/amd", None),
        ("scans/t.csv", "t.csv"),
        ("scans/amd", "t.csv"),
        ("scans/amd/a-1-1.png", "t.csv"),
    ],
)
def test_a_permission_error_names_the_path_and_the_user(closed, table):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "scans")
        save(root / "amd/a-1-1.png", scan())
        (root / "t.csv").write_text("image,label,patient\na-1-1,amd,1")
        with suppress(SiteError):  # imports what it needs while it may
            load(root, root.parent / "first", table="t.csv")
        state = root.parent / "state"
        state.mkdir()
        os.chown(state, 10001, 0)
        root.parent.chmod(0o755)
        (root.parent / closed).chmod(0o700)
        os.seteuid(10001)
        try:
            message = refusal(SiteCode.DATA_DENIED, load, root, state, table=table)
        finally:
            os.seteuid(0)
    assert "id 10001" in message and str(root.parent / closed) in message

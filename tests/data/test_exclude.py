import shutil
import uuid

import numpy as np
import pytest
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.hospital import HospitalSpec
from fedwright.common.errors import SiteCode
from fedwright.controller.hub.offers import ask_of
from fedwright.hospital.terms import read_terms
from fedwright.site.dataset import SiteDataset
from tests.support.commands import command, folder_site
from tests.support.federation import Lab
from tests.support.images import find, load, refusal, save, save_dicom, scan
from tests.support.patients import table_site
from tests.support.specs import tiny, write_experiment


def without(root, state, listed, **options):
    (root / "out.txt").write_text(f"patient\n{listed}\n")
    return load(root, state, opt_out="out.txt", **options)


def splits_of(data):
    return {patient: split for (patient, _), split in zip(data.identities, data.splits.tolist(), strict=True)}


def cached(state):
    return b"".join(file.read_bytes() for file in (state / "cache").rglob("*") if file.is_file())


def test_the_site_is_as_if_the_patients_had_never_been_there(root, state, tmp_path):
    data = without(root, state, "3\n0008\n999")
    assert dict(data.opted_out) == {"patients": 2, "joined": 0, "files": 8}
    for file in [*root.glob("*/*-3-*"), *root.glob("*/*-8-*")]:
        file.unlink()
    expected = load(root, tmp_path / "other")
    assert data.summary == expected.summary
    assert np.array_equal(data.pixels[data.rows], expected.pixels[expected.rows])
    assert len(data.pixels) == 40


@pytest.mark.parametrize("deleted", [False, True])
def test_a_later_opt_out_empties_the_cache_and_moves_nobody(root, state, deleted):
    larger = Canvas(size=40, channels=1, fit="stretch")
    running, other = without(root, state, ""), without(root, state, "", canvas=larger)
    before = running.pixels.copy()
    theirs = [
        data.pixels[row].tobytes()
        for data in (running, other)
        for row, (patient, _) in zip(data.rows, data.identities, strict=True)
        if patient == "5"
    ]
    assert sum(image in cached(state) for image in theirs) == 8
    for file in root.glob("*/*-5-*") if deleted else ():
        file.unlink()
    for _ in range(2):
        later = without(root, state, "5")
        assert splits_of(later) == {patient: split for patient, split in splits_of(running).items() if patient != "5"}
        assert not any(image in cached(state) for image in theirs)
    assert later.summary.fingerprint != running.summary.fingerprint
    assert np.array_equal(running.pixels, before)
    kept = [index for index, (patient, _) in enumerate(running.identities) if patient != "5"]
    assert np.array_equal(later.pixels[later.rows], before[running.rows[kept]])
    assert deleted or without(root, state, "").summary == running.summary


def test_a_dicom_id_counts_even_where_the_table_gives_another(tmp_path, state):
    root, lines = tmp_path / "scans", ["image,label,patient"]
    for number in range(12):
        label = ("normal", "amd")[number % 2]
        save_dicom(root / f"{label}/{number}.dcm", scan(number), PatientID=f"MRN-00{70 + number}")
        lines.append(f"{label}/{number}.dcm,{label},study{number}")
    for _ in range(2):
        data = without(root, state, "mrn 73", one_image_per_patient=False)
        assert (len(splits_of(data)), "mrn-0073" in splits_of(data)) == (11, False)
        assert b"MRN-0073" not in cached(state)
    save(root / "more.png", scan(50))
    (root / "labels.csv").write_text("\n".join([*lines, "more.png,amd,study3"]))
    data = without(root, state, "MRN-0073\nSTUDY4", table="labels.csv")
    assert set(splits_of(data)) == {f"study{number}" for number in range(12) if number not in (3, 4)}


@pytest.mark.parametrize(
    "listed", ["amd/4703_left.png", "amd\\4703_left", "4703_LEFT", "4703", "D:\\scans\\amd\\4703_left.png", "Doe"]
)
def test_a_file_that_is_its_own_patient_is_listed_by_name(tmp_path, state, listed):
    root, folder = tmp_path / "scans", "Doe/" * (listed == "Doe")
    for number in range(10):
        save(root / ("normal", "amd")[number % 2] / f"{folder * (number == 3)}{4700 + number}_left.png", scan(number))
    names = splits_of(without(root, state, listed, one_image_per_patient=True))
    assert (len(names), any("4703" in name for name in names)) == (9, False)


def test_whoever_shares_a_picture_with_a_listed_patient_is_that_patient(root, state):
    shutil.copy(root / "normal/normal-1-1.png", root / "amd/amd-2-9.png")
    Image.open(root / "amd/amd-2-1.png").save(root / "amd/amd-4-9.jpg", quality=95)
    for _ in range(2):
        data = without(root, state, "1")
        assert {"1", "2", "4"}.isdisjoint(splits_of(data))
        assert dict(data.opted_out) == {"patients": 1, "joined": 2, "files": 14}
        assert (len(data.pixels), data.summary.duplicates, data.summary.shared_pictures) == (36, 0, 0)


def test_a_file_that_a_table_gives_to_two_patients_takes_both_out(root, state):
    rows = [f"{f.parent.name}/{f.name},{f.parent.name},{f.name.split('-')[1]}" for f in sorted(root.glob("*/*.png"))]
    (root / "labels.csv").write_text("\n".join(["image,label,patient", *rows, "normal/normal-1-1.png,normal,3"]))
    for _ in range(2):
        assert {"1", "3"}.isdisjoint(splits_of(without(root, state, "1", table="labels.csv")))


def test_a_listed_patients_unreadable_files_are_not_counted(root, state):
    for number in range(9):
        (root / f"amd/amd-77-{number}.png").write_bytes(b"broken")
    assert without(root, state, "77").summary.unreadable == 0


def test_ids_in_a_line_with_names_or_of_one_eye_are_found(tmp_path, state):
    root = table_site(tmp_path / "site", ["4705_L" if n == 5 else 4700 + n for n in range(24)])
    (root / "out.txt").write_text("4701-Muster\n4702:Beispiel\n4703/4704\n4705\n4706\n")
    data = load(root, state, table="labels.csv", opt_out="out.txt")
    assert set(splits_of(data)) == {"4700", *map(str, range(4707, 4724))}


def test_all_spellings_of_a_listed_patient_go_and_count_once(tmp_path, state):
    root = table_site(tmp_path / "site", [*(f"P{n}" for n in range(12)), "p-007"])
    data = without(root, state, "P7", table="labels.csv")
    assert (data.summary.patients, dict(data.opted_out)) == (11, {"patients": 1, "joined": 0, "files": 2})


def test_a_list_with_other_ids_stops_the_site_until_that_is_declared(root, state):
    message = refusal(SiteCode.OPT_OUT_INVALID, without, root, state, "H-8812345\nH-8812399")
    assert "'H-8812345'" in message
    assert "spec.sites[0].data.optOutIdsDiffer: true" in message
    data = without(root, state, "H-8812345\nH-8812399\n3", opt_out_ids_differ=True)
    assert (data.summary.patients, any("H-8812399" in note for note in data.notes)) == (11, True)


def test_a_run_and_a_members_site_stop_at_a_list_with_other_ids(tmp_path):
    sites = [folder_site(tmp_path, name, optOut="out.csv") for name in ("north", "south")]
    (tmp_path / "north/out.csv").write_text("1")
    (tmp_path / "south/out.csv").write_text("H-8812345")
    done = command(
        "run", write_experiment(tmp_path / "spec.yaml", tiny(sites=sites)), "--out", tmp_path / "o", status=2
    )
    assert "site south: " in done.stderr
    assert "another form" in done.stderr

    asked = tiny(sites=[{"name": "south", "member": "south", "data": {"dataset": "scans"}}])
    ask = ask_of({"metadata": {"namespace": "n", "name": "e", "uid": str(uuid.uuid4())}, "spec": asked}, "south")

    def start(**fields):
        offered = {"name": "scans", "data": sites[1]["data"] | {"claimName": "scans"} | fields}
        spec = read_terms(ask, HospitalSpec.model_validate({"datasets": [offered]}), "south").spec
        return SiteDataset(
            Lab(spec, tmp_path).site_launch("south").model_copy(update={"data": tmp_path / "south"})
        ).check()

    assert "another form" in refusal(SiteCode.OPT_OUT_INVALID, start)
    assert start(optOutIdsDiffer=True).summary.patients == 10


def test_those_who_withdrew_are_known_after_their_files_are_deleted(root, state):
    before = load(root, state)
    assert before.withdrawn is None
    for file in root.glob("*/*-5-*"):
        file.unlink()
    pictures = {picture for patient, picture in before.identities if patient == "8"}
    assert without(root, state, "5\n8\n99").withdrawn == {"5", "8", *pictures}


def test_a_list_must_be_there_and_leave_someone(root, state, tmp_path):
    assert "does not exist" in refusal(SiteCode.OPT_OUT_INVALID, find, root, opt_out="none.txt")
    (tmp_path / "far.txt").write_text("1")
    (root / "link.txt").symlink_to(tmp_path / "far.txt")
    assert "leads outside" in refusal(SiteCode.OPT_OUT_INVALID, find, root, opt_out="link.txt")
    everyone = " ".join(map(str, range(13)))
    assert "every patient" in refusal(SiteCode.OPT_OUT_INVALID, without, root, state, everyone)


def test_check_says_how_many_were_found_and_what_will_be_withheld(tmp_path):
    sites = [folder_site(tmp_path, "north", optOut="out.csv"), folder_site(tmp_path, "south", optOut="out.csv")]
    sites[1]["data"]["minCount"] = 5
    (tmp_path / "north/out.csv").write_text("1\n2\n500")
    (tmp_path / "south/out.csv").write_text("500")
    done = command("check", write_experiment(tmp_path / "spec.yaml", tiny(sites=sites)))
    assert "Site north: 32 images of 8 patients" in done.stdout
    assert "Patients on the opt-out list: 2. Their files, left out: 8" in done.stdout
    assert "Site south has no patient who is on its opt-out list" in done.stderr
    assert "Site south withholds all its counts" in done.stderr
    assert "north" not in done.stderr

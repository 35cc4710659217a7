import io
import shutil

import numpy as np
import openpyxl
import pytest
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.data.roster import read_roster
from fedwright.errors import SiteCode
from tests.support.commands import command, folder_site
from tests.support.images import find, load, refusal, save, save_dicom, scan
from tests.support.specs import tiny, write_experiment


def without(root, state, listed, **options):
    (root / "out.txt").write_text(f"patient\n{listed}\n")
    return load(root, state, opt_out="out.txt", **options)


def splits_of(data):
    return {patient: split for (patient, _), split in zip(data.identities, data.splits.tolist(), strict=True)}


def cached(state):
    return b"".join(file.read_bytes() for file in (state / "cache").rglob("*") if file.is_file())


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def roster(folder, content):
    (folder / "list").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_roster(folder / "list", folder.resolve(), "optOut")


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


@pytest.mark.parametrize(
    "content",
    [
        "0004711\nAB-12",
        "\ufeffPatient ID\r\n 4711 \r\n\r\nab-12\r\n",
        "4711\rAB12\r",
        "4711, AB-12",
        "4711;0\n47,1\nAB-12",
        "4711 AB-12",
        "4711  # by letter\nwithdrawn: AB-12",
        'patient,mrn\n"Doe, J",4711.0\n"Roe,="AB-12"',
        "Name;Nr\nDoe;4.711\nRoe;AB–12",
        'id,date\n"4,711",2026-01-05\nAB 12,2026-01-06',
        "'4711\t\n\u200b\uff21\uff22-\uff11\uff12\u00a0",
        "MRN4711\n12",
        "id\n4711\nAB-12\n".encode("utf-16"),
        workbook([["Opt-outs"], [], ["Name", "Number"], ["Doe", 4711.0]], [["AB-12"]]),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_a_list_is_read_as_people_save_it(tmp_path, content):
    names = roster(tmp_path, content).names
    assert [names(patient) for patient in ("0004711", "AB-12", "47110", "471", "AB-13", "")] == [1, 1, 0, 0, 0, 0]


def test_prefixes_that_differ_are_other_patients_and_lost_digits_are_not(tmp_path):
    names = roster(tmp_path, "A12\n123456789012345000").names
    assert [names("B12"), names("123456789012345678")] == [False, True]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("", "it is empty"),
        ("\ufeff\r\n,,\r\n", "it is empty"),
        (workbook([]), "it is empty"),
        ("id,name\n1.23457E+11,Doe", "rounded"),
        ("id;name\n1,23457E+11;Doe", "rounded"),
        ("Müller,4711".encode("cp1252"), "CSV UTF-8"),
        ("4711\n#REF!", "#REF! where an id"),
        ("4711".encode("utf-16-le"), "CSV UTF-8"),
        ("{\\rtf1 4711\\par}", "plain text"),
        (workbook([[4711]])[:-200], "not a readable .xlsx"),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_a_list_that_might_be_misread_is_refused(tmp_path, content, advice):
    assert advice in refusal(SiteCode.OPT_OUT_INVALID, roster, tmp_path, content)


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

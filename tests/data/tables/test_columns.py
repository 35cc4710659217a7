"""Tables with their own names for columns, files and labels."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode
from fedwright.data.discovery.locate import Files
from tests.support.images import OCT, find, load, refusal, save, save_dicom, scan

FILES = ("1.png", "2.png")


def listing(root, text, files=FILES, task=OCT, **data):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"no DICOM")
    (root / "t.csv").write_text(text, "utf-8")
    return find(root, task, table="t.csv", **data)


def read(*arguments, **data):
    return [(entry.name, entry.target.value, entry.patient) for entry in listing(*arguments, **data).entries]


def labels(*arguments, **data):
    return [label for _, label, _ in read(*arguments, one_image_per_patient=True, **data)]


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    "header",
    [
        "id_code,diagnosis,pid",
        "Image Index,Finding Labels,Patient ID",
        "image_name,target,patient_id",
        "image_id,dx,subjectId",
        "Path,Class,MRN",
        "Dateiname,Befund,Patienten-Nr.",
        "id,grade,PATIENTID",
    ],
)
def test_the_usual_names_of_columns(tmp_path, header):
    assert read(tmp_path, f"{header}\n1,amd,7\n2,normal,7\n") == [("1.png", 1, "7"), ("2.png", 0, "7")]


def test_the_spec_names_other_columns_and_overrides_the_usual(tmp_path):
    text = "Export\nAufnahme;label;Zweitleser;patient;Wer;Teil\n1;amd;normal;a;7;train\n2;amd;amd;b;8;test\n"
    columns = {"image": "aufnahme", "label": "Zweitleser", "patient": "Wer", "split": "Teil"}
    entries = listing(tmp_path, text, columns=columns).entries
    assert [(e.name, e.target.value, e.patient, e.split) for e in entries] == [
        ("1.png", 0, "7", 0),
        ("2.png", 1, "8", 2),
    ]
    message = refusal(SiteCode.TABLE_INVALID, read, tmp_path, text, columns=columns | {"patient": "who"})
    assert "columns.patient is 'who', but no column" in message and "'Wer'" in message


def test_of_several_columns_the_one_that_fits_is_used(tmp_path):
    text = "id,path,filename,diagnosis,target,mrn,patient_id\n2,x,1.png,wet,amd,a,7\n1,x,2.png,well,normal,b,7\n"
    assert read(tmp_path, text) == [("1.png", 1, "7"), ("2.png", 0, "7")]


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("image,diagnosis,class,patient\n1,amd,normal,1\n", "columns.label"),
        ("image,label,mrn,pid\n1,amd,1,5\n2,amd,1,6\n3,amd,2,6\n", "columns.patient"),
        ("ID,Left-Fundus,Right-Fundus,label\n1,1.png,2.png,amd\n", "columns.image"),
    ],
)
def test_columns_that_disagree_are_refused(tmp_path, text, field):
    assert field in refusal(SiteCode.TABLE_INVALID, read, tmp_path, text)


def test_a_column_of_splits_by_another_name_is_only_noted(tmp_path):
    found = listing(tmp_path, "image,label,patient,set\n1,amd,1,train\n2,amd,2,test\n")
    assert [entry.split for entry in found.entries] == [None, None]
    assert "'set' is not used" in found.notes[0]


def dicom_site(root, column, patient_of):
    for n in range(24):
        save_dicom(root / f"{n}.dcm", scan(n), PatientID=patient_of(n))
    rows = [f"{n}.dcm,IP{n // 2},{('normal', 'amd')[n // 2 % 2]}" for n in range(24)]
    (root / "t.csv").write_text("\n".join([f"image,{column},label", *rows]))


def test_a_patient_id_column_keeps_each_patient_in_one_split(tmp_path, state):
    dicom_site(tmp_path / "site", "patient_id", "IMG{}".format)
    data = load(tmp_path / "site", state, table="t.csv")
    assert data.summary.patients == len(set(zip(data.patients, data.splits, strict=True))) == 12


def test_dicom_ids_must_not_divide_a_column_that_looks_like_patients(tmp_path):
    dicom_site(tmp_path, "case_id", "IMG{}".format)
    assert "columns.patient to 'case_id'" in refusal(SiteCode.PATIENTS_UNKNOWN, find, tmp_path, table="t.csv")
    assert len(find(tmp_path, table="t.csv", columns={"patient": ""}).entries) == 24
    dicom_site(tmp_path, "case_id", lambda n: f"P{n // 4}")
    assert find(tmp_path, table="t.csv").notes == ()


def grouped(column, value):
    rows = "".join(f"{n}.png,amd,{value(n)}\n" for n in range(12))
    return f"image,label,{column}\n{rows}", [f"{n}.png" for n in range(12)]


@pytest.mark.parametrize("column", ["lesion_id", "Case No.", "ID", "patient name", "Fallnummer", "xyz", "patient"])
def test_one_image_per_patient_is_never_suggested_past_patients(tmp_path, column):
    table = grouped(column, lambda n: f"Q{n // 2}" if n else "")
    message = refusal(SiteCode.PATIENTS_UNKNOWN, read, tmp_path, *table)
    assert column in message and "oneImagePerPatient" not in message


def test_one_image_per_patient_is_refused_where_the_table_shows_otherwise(tmp_path):
    table = grouped("lesion_id", lambda n: n // 2)
    assert "'lesion_id'" in refusal(SiteCode.PATIENTS_UNKNOWN, labels, tmp_path, *table)
    assert len({patient for *_, patient in read(tmp_path, *table, columns={"patient": "lesion_id"})}) == 6


@pytest.mark.parametrize(("column", "value"), [("Patient Age", lambda n: 60 + n // 2), ("study", lambda n: n % 2)])
def test_other_columns_do_not_look_like_patients(tmp_path, column, value):
    assert listing(tmp_path, *grouped(column, value), one_image_per_patient=True).notes == ()


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("ISIC_01", "ISIC_01.jpg"),
        ("a1", "train_images/a1.png"),
        ("a1.png", "images_001/images/a1.png"),
        ("A1.png", "a1.PNG"),
        ("p1/a1", "scans/p1/a1.dcm"),
        ("1.2.840.1", "scans/1.2.840.1.dcm"),
        ("7", "007.png"),
        ('"1,007"', "1007.png"),
        ("Set-v1/train/p1/view.jpg", "train/p1/view.jpg"),
        ("D:\\study\\site\\p1\\a.png", "p1/a.png"),
        ("Müller/é.png", decomposed("Müller/é.png")),
        (decomposed("é"), "scans/é.png"),
    ],
)
def test_an_id_finds_its_file(tmp_path, written, file):
    assert read(tmp_path / "site", f"image,label,patient\n{written},amd,1\n", [file]) == [(file, 1, "1")]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.dictionaries(st.text("ab1é_-", min_size=1, max_size=4), st.sampled_from(["", "x/", "x/y/", "é/"]), min_size=1)
)
def test_distinct_ids_find_their_own_files_wherever_they_lie(tmp_path_factory, folders):
    root = tmp_path_factory.mktemp("ids")
    names = [decomposed(f"{folder}{stem}.png") for stem, folder in folders.items()]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert Files(root).matches(list(folders)) == [[name] for name in names]


def test_an_id_that_two_files_have_is_refused_unless_one_is_a_mask(tmp_path):
    text = "image,label,patient\n1,amd,1\n"
    assert read(tmp_path, text, ["train/1.png", "masks/1.png"]) == [("train/1.png", 1, "1")]
    message = refusal(SiteCode.TABLE_INVALID, read, tmp_path, text, ["test/1.png"])
    assert "row 2: the image '1' could be test/1.png, train/1.png" in message
    assert read(tmp_path, text, [], image_folder="test") == [("test/1.png", 1, "1")]
    assert "imageFolder" in refusal(SiteCode.DATA_MISSING, read, tmp_path, text, [], image_folder="..")


def test_a_missing_file_is_not_replaced_by_a_namesake(tmp_path):
    text = "image,label,patient\n1.png,amd,1\n2.png,amd,2\n3.png,amd,3\n"
    assert [name for name, *_ in read(tmp_path, text, [*FILES, "old/3.png"])] == [*FILES, "3.png"]


def test_unlisted_images_and_remarks_are_noted(tmp_path):
    text = "image,label,patient\n(file),,\n1,amd,1\n2,cnv,2\nTotal,,3\n"
    found = listing(tmp_path, text, [*FILES, "3.png", "more/4.png", "readme.txt"], ignore_labels=["cnv"])
    assert [entry.name for entry in found.entries] == ["1.png"]
    assert "does not list them: 2 files (3.png, more/4.png)" in found.notes[0]
    assert found.notes[1].endswith("remarks: 2, 5")


@pytest.mark.parametrize(("on", "off"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("x", ""), ("1.0E+00", "0.00")])
def test_one_hot_columns(tmp_path, on, off):
    assert labels(tmp_path, f"image,male,AMD,normal\n1,1,{on},{off}\n2,1,{off},{on}\n") == [1, 0]


def test_one_hot_rows_with_no_class_or_two_are_never_guessed(tmp_path):
    start = "image,amd,normal,cnv\n1,1,0,0\n"
    assert "row 3: both amd and normal" in refusal(SiteCode.TABLE_INVALID, labels, tmp_path, start + "2,1,1,0")
    assert "row 3: amd is '-1'" in refusal(SiteCode.TABLE_INVALID, labels, tmp_path, start + "2,-1,0,0")
    assert "row 3: the label is empty" in refusal(SiteCode.TABLE_INVALID, labels, tmp_path, start + "2,0,0,0")
    blank = {"label_map": {"": "normal"}}
    assert labels(tmp_path, start + "2,0,0,0", **blank) == [1, 0]
    assert "'cnv'" in refusal(SiteCode.UNKNOWN_LABEL, labels, tmp_path, start + "2,0,0,1", **blank)
    assert labels(tmp_path, start + "2,0,0,1", ignore_labels=["cnv"]) == [1]


@pytest.mark.parametrize(("cells", "keys"), [(("1.0", "-1.0"), ("1", "-1")), (("1", "-1.00"), ("1.0", "-1.0"))])
def test_numbers_and_blanks_mean_what_the_spec_says(tmp_path, cells, keys):
    text = f"Path,Edema\n1.png,{cells[0]}\n2.png,{cells[1]}\n3.png,\n"
    data = {"columns": {"label": "Edema"}, "ignore_labels": [keys[1]]}
    assert labels(tmp_path, text, label_map={keys[0]: "amd", "": "normal"}, **data) == [1, 0]
    assert labels(tmp_path, text, label_map={keys[0]: "amd"}, **data | {"ignore_labels": [keys[1], ""]}) == [1]


def test_classes_that_differ_only_as_numbers_stay_apart(tmp_path):
    assert labels(tmp_path, "image,label\n1,1.10\n2,1.1\n", task=Task(classes=["1.1", "1.10"])) == [1, 0]


def test_class_folders_label_a_table_of_patients(tmp_path):
    found = read(tmp_path, "file,patient\n1,7\n2,7\n", ["amd/1.png", "normal/2.png"])
    assert found == [("amd/1.png", 1, "7"), ("normal/2.png", 0, "7")]


def test_names_from_macos(tmp_path):
    save(tmp_path / decomposed("Zürich/Ödem/Müller-1.png"), scan())
    for task, data in ((Task(classes=["normal", "ödem"]), {}), (OCT, {"label_map": {"Ödem": "amd"}})):
        (entry,) = find(tmp_path / "Zürich", task, patient_pattern=r"(\w+)-", **data).entries
        assert (entry.name, entry.target.value, entry.patient) == (decomposed("Ödem/Müller-1.png"), 1, "müller")


@pytest.mark.parametrize(
    "column", ["deid_patient_id", "Patient ID (anonymised)", "study_subject_id", "Hashed MRN", "EMPI"]
)
def test_a_patient_column_among_other_words(tmp_path, column):
    dicom_site(tmp_path, column, "IMG{}".format)
    assert len({entry.patient for entry in find(tmp_path, table="t.csv").entries}) == 12


@pytest.mark.parametrize("column", ["anon_id", "Hospital No.", "case_id", "study_id"])
def test_patients_with_many_images_are_noticed(tmp_path, column):
    rows = "".join(f"{n}.png,amd,C{n // 210}\n" for n in range(630))
    table = f"image,label,{column}\n{rows}", [f"{n}.png" for n in range(630)]
    assert repr(column) in refusal(SiteCode.PATIENTS_UNKNOWN, labels, tmp_path, *table)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("visit", "1 2 3"),
        ("visit_no", "1 2 3"),
        ("SeriesNumber", "1 2 3 4 5"),
        ("study", "study1 study2 study3"),
        ("eye", "L R both"),
        ("lesion", "cyst mass calcification"),
        ("volume", "12 250 31 40 55 61 70"),
    ],
)
def test_what_recurs_in_many_patients_does_not_look_like_patients(tmp_path, column, values):
    values = values.split()
    table = grouped(column, lambda n: values[n % len(values)])
    assert listing(tmp_path, *table, patient_pattern=r"(\d+)").notes == ()
    assert "looks like patients" not in refusal(SiteCode.PATIENTS_UNKNOWN, read, tmp_path, *table)


@pytest.mark.parametrize("dicom_id", ["IMG{}".format, lambda n: "anonymous"])
def test_an_empty_patient_cell_is_refused_where_dicom_ids_are_not_patients(tmp_path, dicom_id):
    dicom_site(tmp_path, "patient", dicom_id)
    table = tmp_path / "t.csv"
    table.write_text(table.read_text().replace("5.dcm,IP2,", "5.dcm,,"))
    assert "row 7: patient is empty" in refusal(SiteCode.PATIENTS_UNKNOWN, find, tmp_path, table="t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image,label,patient\n1.png,amd,7\n2.png,normal,7\n,Total,2",
        "image,label,patient\n1.png,amd,7\n2.png,normal,7\n\n(2 rows affected)",
        "patient,image,label\n7,1.png,amd\n7,2.png,normal\nExported on 3.4.2021",
        "image label  patient\n1.png amd    7\n2.png normal 7 \n",
        '"image" "label" "patient"\n"1.png" "amd" 7\n"2.png" "normal" 7\n',
        "image,Diagnosis (final),patient\n'001,amd,7\n'002,normal,7",
        "image,result,patient\n1.dcm,amd,7\n2.dcm,normal,7",
    ],
)
def test_tables_as_other_programs_export_them(tmp_path, text):
    assert read(tmp_path, text) == [("1.png", 1, "7"), ("2.png", 0, "7")]


def test_an_empty_patient_cell_joins_the_rows_in_which_the_pattern_finds_the_same_id(tmp_path):
    files = ("a-1.png", "a-2.png", "b-1.png")
    text = "image,label,patient\na-1,amd,7\na-2,amd,\nb-1,amd,\n"
    assert [patient for *_, patient in read(tmp_path, text, files, patient_pattern="(.)-")] == ["7", "7", "b"]


@pytest.mark.parametrize(("column", "value"), [("study_id", lambda n: n % 6), ("scan", lambda n: f"V{n // 30}")])
def test_few_patients_with_many_images_are_not_passed_over(tmp_path, column, value):
    rows = "".join(f"{n}.png,amd,{value(n)}\n" for n in range(180))
    table = f"image,label,{column}\n{rows}", [f"{n}.png" for n in range(180)]
    assert f"{column!r} looks like patients" in refusal(SiteCode.PATIENTS_UNKNOWN, read, tmp_path, *table)

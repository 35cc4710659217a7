from pathlib import Path

import openpyxl
import pytest

from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode
from fedwright.data.tables import files as sheet
from tests.support.images import OCT, find, refusal

CLEAN = "image,label,patient,split\namd/a.png,amd,007,train\nnormal/é b.png,normal,12,test\n"
R_TABLE = (
    '"image" "label" "patient" "split"\n"1" "amd/a.png" "amd" 7 "train"\n"5" "normal/é b.png" "normal" 12 "test"\n'
)
MEANING = [("amd/a.png", 1, "7", 0), ("normal/é b.png", 0, "12", 2)]


def read(folder, content, task=OCT):
    if content is not None:
        (folder / "labels").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(e.name, e.target.value, e.patient, e.split) for e in find(folder, task, table="labels").entries]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("amd,", '"amd" ,'),
        CLEAN.replace("amd,", "\u200bamd\u00a0,") + "\x1a",
        CLEAN.replace("train\n", "train\n\ufeffimage,label,patient,split\n"),
        CLEAN.replace("split\n", "split,\n").replace("train", "train,a note without a column name"),
        CLEAN.replace("image,label,patient", "File name,Diagnosis,Patient ID"),
        CLEAN.replace("image,label", " Image ,LABEL").replace("amd,", "AMD ,").replace("train", "Train"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        'Retina study, "final"\n\n' + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("amd/", "./amd//"),
        CLEAN.replace("007", "7"),
        CLEAN.replace("007", "7.0"),
        CLEAN.replace("007", '="007"'),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ',"a note, with\ntwo lines"\n'),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
        "".join(f'"{line}"\r\n' for line in CLEAN.splitlines()),
        CLEAN.replace("amd/a.png,amd,007,train", '"amd/a.png,""amd"",007,train"'),
        R_TABLE,
        R_TABLE.replace('" ', '",').replace("7 ", "7,").replace("12 ", "12,"),
        CLEAN.replace("\namd", "\n1,amd").replace("\nnormal", "\n5,normal").replace(",", "\t"),
        CLEAN.replace("image", "n,image").replace("\namd", '\n"1",amd').replace("\nnormal", ',\n"2",normal')[:-1] + ",",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == MEANING


def test_a_workbook_reads_like_a_clean_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    page = book.create_sheet("Scans")
    for row in (["Title"], [], ["Image", "Label", "Patient", "Split"], ["amd\\a.png", 1, 7.0, "train"], []):
        page.append(row)
    page.append(["normal/é b.png", "no", "012", "test"])
    book.save(tmp_path / "labels")
    assert read(tmp_path, None, Task(classes=["no", "1"])) == MEANING
    book.copy_worksheet(page)
    book.save(tmp_path / "labels")
    assert "several sheets" in refusal(SiteCode.TABLE_INVALID, read, tmp_path, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("xyz,label\n1,amd\n", "no column is named 'image'"),
        (CLEAN.partition("\n")[2], "no row names the columns"),
        (CLEAN.replace("label", "xyz").replace("amd/", ""), "no column is named 'label'"),
        (CLEAN.replace("split", "Label"), "'label' appears twice"),
        (CLEAN.replace(",normal,", ",,"), "row 3: the label is empty"),
        (CLEAN.replace("amd/a.png", ""), "row 2: the image is empty"),
        (CLEAN.replace("amd/a", "amd/a,b"), "row 2 has more cells"),
        ("patient,weight,image,label\n1,70,5,a.png,amd\n2,80,5,b.png,normal\n", "row 2 has more cells"),
        (CLEAN.replace("amd/a", '"amd/a'), "quotes"),
        (CLEAN.replace("007", "1.23457E+11"), "row 2: the patient is '1.23457E+11'"),
        (CLEAN.encode("utf-16-le"), "CSV UTF-8"),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
        *[(CLEAN.replace("amd/", start), "not a path below") for start in ("../", "a/../../", "/", "C:\\", "\\\\s\\")],
    ],
)
def test_a_broken_table_is_refused_with_the_cause(tmp_path, content, cause):
    message = refusal(SiteCode.TABLE_INVALID, read, tmp_path, content)
    assert message.startswith("spec.sites[0].data.table")
    assert cause in message


@pytest.mark.parametrize("missing", ["", "NA", "#N/A", "-"])
def test_a_missing_patient_is_not_a_name(tmp_path, missing):
    assert read(tmp_path, CLEAN.replace("007", missing))[0][2] is None


@pytest.mark.parametrize("word", ["", "holdout"])
def test_every_row_needs_a_known_split(tmp_path, word):
    assert "row 3" in refusal(SiteCode.SPLIT_INVALID, read, tmp_path, CLEAN.replace("test", word))


def test_a_table_past_the_limits_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "labels").open("wb") as sparse:
        sparse.truncate(sheet.MAX_BYTES + 1)
    assert "256 MiB" in refusal(SiteCode.TABLE_INVALID, read, tmp_path, None)
    monkeypatch.setattr(sheet, "MAX_ROWS", 100)
    assert "100 rows" in refusal(SiteCode.TABLE_INVALID, read, tmp_path, CLEAN + "a.png,amd,1,test\n" * 200)


@pytest.mark.parametrize("name", ["labels.xls", "labels.ods"])
def test_other_workbooks_read_like_a_clean_table(tmp_path, name):
    assert read(tmp_path, (Path(__file__).parents[2] / "fixtures/tables" / name).read_bytes()) == MEANING


@pytest.mark.parametrize("label", ["Ödem", "œdème", "año", "não", "Blødning", "età", "Sjögren’s – 5 µm"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_accents_survive_each_encoding(tmp_path, label, encoding):
    assert (
        read(tmp_path, CLEAN.replace(",amd,", f",{label},").encode(encoding), Task(classes=["normal", label]))
        == MEANING
    )


def test_another_code_page_is_refused_only_where_a_label_needs_it(tmp_path):
    text = "image,label,patient,note\na.png,amd,1,отёк\n"
    assert read(tmp_path, text.encode("cp1251")) == [("a.png", 1, "1", None)]
    content, task = text.replace("amd", "отёк").encode("cp1251"), Task(classes=["normal", "отёк"])
    assert "CSV UTF-8" in refusal(SiteCode.UNKNOWN_LABEL, read, tmp_path, content, task)

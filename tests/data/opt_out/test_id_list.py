import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.common.errors import SiteCode
from fedwright.data.opt_out.id_list import OptOutList, find_lists, read_opt_outs
from tests.support.images import refusal

SMALL, LONG = {*map(str, range(1, 25))}, {*map(str, range(4700, 4724))}
PREFIXED = {f"p{number:03}" for number in range(1, 25)}
YEARLY = {f"2019-{number:04}" for number in range(1, 25)}


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def opt_outs(folder, content):
    (folder / "list").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_opt_outs(folder / "list", folder.resolve(), "optOut")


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
        "Müller,4711\nAB-12".encode("cp1252"),
        "id\n4711\nAB-12\n".encode("utf-16"),
        workbook([["Opt-outs"], [], ["Name", "Number"], ["Doe", 4711.0]], [["AB-12"]]),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_a_list_is_read_as_people_save_it(tmp_path, content):
    listed = opt_outs(tmp_path, content).among({"0004711", "AB-12", "47110", "471", "AB-13", ""})
    assert (listed.ids, listed.other_form) == ({"0004711", "AB-12"}, False)


def test_prefixes_that_differ_are_other_patients_and_lost_digits_are_not(tmp_path):
    assert opt_outs(tmp_path, "A12\n123456789012345000").names({"B12", "123456789012345678"}) == {"123456789012345678"}


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("", "it is empty"),
        ("\ufeff\r\n,,\r\n", "it is empty"),
        (workbook([]), "it is empty"),
        ("id,name\n1.23457E+11,Doe", "rounded"),
        ("id;name\n1,23457E+11;Doe", "rounded"),
        ("4711\n#REF!", "#REF! where an id"),
        ("{\\rtf1 4711\\par}", "plain text"),
        (workbook([[4711]])[:-200], "not a readable .xlsx"),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_a_list_that_might_be_misread_is_refused(tmp_path, content, advice):
    assert advice in refusal(SiteCode.OPT_OUT_INVALID, opt_outs, tmp_path, content)


@pytest.mark.parametrize(
    ("content", "ids", "expected"),
    [
        ("4701-Muster\n4702:Beispiel\nDoe_4703\n4704Roe", LONG, "4701 4702 4703 4704"),
        ("4703/4704\n4705+4706 & 4707\n4708und4709", LONG, "4703 4704 4705 4706 4707 4708 4709"),
        ("4701-4703\n4710 to 4712", LONG, "4701 4702 4703 4710 4711 4712"),
        ("4701-03\n4710/12\n4720 through 4722", LONG, "4701 4702 4703 4710 4712 4720 4721 4722"),
        ("P011-13", PREFIXED, "p011 p012 p013"),
        ("patient,Opt-out date\nP011,3/4/21\nP012,5/6/22 9:10", PREFIXED, "p011 p012"),
        ("patients,date\n3/4/21,5/6/22", SMALL, "3 4 21"),
        ("Pat.-Nr.4701.\n[4702]\n* 4703\n\u0664\u0667\u0660\u0664", LONG, "4701 4702 4703 4704"),
        ("4705", {"4705_l", "4705-od", "4705_2", "left_4705", "47050", "4706_l"}, "4705_l 4705-od 4705_2 left_4705"),
        ("4705_L\n4706_1", {"4705_r", "4706_1", "4706_2", "4707_1"}, "4705_r 4706_1 4706_2"),
        ("Muster-7\nMRN 9\np11", PREFIXED, "p007 p009 p011"),
        (
            "Opt-outs 2019\n2019-0007 Doe\n2019/8\n20190009\n2019-0777\n11",
            YEARLY,
            "2019-0007 2019-0008 2019-0009 2019-0011",
        ),
        ("943 476 5919", {"943 476 5919", "943 111 2222", "111 476 5919", "9434765919"}, "943 476 5919|9434765919"),
        ("20,2026-01-05 10:12\n21,05.01.2026\n22,1/5/2026\n23 on 5 Jan 2026", SMALL, "20 21 22 23"),
        ("study2019p07", {f"study{year}p{n:02}" for year in range(2018, 2022) for n in range(9)}, "study2019p07"),
        ("3fa2c91b", {"3fa2c91b", "3ab2d91c", "91be02f3"}, "3fa2c91b"),
        ("amd/3.png", {"file amd/3.png", "file normal/3.png"}, "file amd/3.png|"),
        ("Doe, John", {"doe, john", "roe, jane"}, "doe, john|"),
    ],
    ids=lambda each: ascii(sorted(each) if isinstance(each, set) else each)[:20],
)
def test_whoever_a_line_could_mean_is_named(tmp_path, content, ids, expected):
    listed = opt_outs(tmp_path, content).among(ids)
    assert listed.ids == set(expected.split("|" if "|" in expected else None)) - {""}
    assert not listed.other_form


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(sorted(LONG)), min_size=1, max_size=3),
    st.sampled_from(["", "Doe", "MRN", "Ödön Roe", "00"]),
    st.sampled_from(["", "Muster", "left eye", "05.01.2026"]),
    st.lists(st.sampled_from([*"-:/_,;|()#+\t \u2013\u00a0", ", ", " - "]), min_size=3, max_size=3),
)
def test_an_id_is_found_whatever_stands_around_it(ids, before, after, marks):
    line = f"{before}{marks[0]}{marks[1].join(ids)}{marks[2]}{after}"
    assert OptOutList("list", [line], {}).names(LONG) >= set(ids)


@pytest.mark.parametrize(
    "content",
    [
        "Nr;Patient\n1;17\n2;19\n3;21",
        ",patient_id\n0,17\n1,19\n2,21",
        ",patient_id\n4,17\n9,19\n11,21",
        "Opt-outs\n\n#,Name,Case\n1,Doe,17\n2,Roe,19\n3,Poe,21",
        'id,name,mrn\n1,"Doe, J",17\n2,Roe,19\n3,Poe,21',
        "Patient\tRow\n17\t1\n19\t2\n21\t3",
        'Nr,Patient,Name\n-,-,\n,17,Doe\n2,19,"Roe; J\nand more"\n3,21,Poe\tJ',
        "1. 17\n2. 19\n3. 21",
        "1) 17, Doe\n2) 19, Roe\n3) 21, Poe",
        "No Patient\n1 17\n2 19\n3 21",
        workbook([["No.", "Patient ID"], [1, 17], [2, 19], [3, 21], [4, None], [5, None]]),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_row_numbers_name_nobody(tmp_path, content):
    assert opt_outs(tmp_path, content).among(SMALL).ids == {"17", "19", "21"}


@pytest.mark.parametrize(
    "content", ["1\n2\n3", "1,2,3", "patient,name\n1,Doe\n2,Roe\n3,Poe", "1,2026-01-05\n2,2026-01-06\n3,2026-01-06"]
)
def test_ids_that_count_up_are_ids(tmp_path, content):
    assert opt_outs(tmp_path, content).among(SMALL).ids == {"1", "2", "3"}


@pytest.mark.parametrize("content", ["1,17\n2,19\n3,21", "1 17\n2 19\n3 21", "Nr;Name\n1;Doe\n2;Roe\n3;Poe"])
def test_a_column_that_could_be_either_is_refused(tmp_path, content):
    assert "1, 2, 3, which could be row numbers" in refusal(
        SiteCode.OPT_OUT_INVALID, opt_outs(tmp_path, content).among, SMALL
    )


@pytest.mark.parametrize(("ids", "listed"), [(LONG, ["4717", "4719"]), (PREFIXED, ["p017", "p019"])])
def test_row_numbers_are_told_from_ids_of_another_form(tmp_path, ids, listed):
    assert opt_outs(tmp_path, f"1,{listed[0]}\n2,{listed[1]}").among(ids).ids == set(listed)


@pytest.mark.parametrize(
    ("content", "ids", "other_form"),
    [
        ("patient", LONG, False),
        ("Opt-outs 2026\nPatient ID;Date\n9001;2026-01-05\n9002;2026-01-06", LONG, False),
        ("P901\nP902", PREFIXED, False),
        ("500", SMALL, False),
        ("9001", {f"mrn{each}" for each in LONG}, False),
        ("2020-0815", YEARLY, False),
        ("MRN4701\nMRN9001\nMRN9002", LONG, False),
        ("90012345\n90012346", LONG, True),
        ("Opt-outs 2026\nH-9001", LONG, True),
        ("MRN-4711\nMRN-4712", PREFIXED, True),
        ("name\nDoe, Jane", LONG, True),
        ("3fa2c91b", LONG, True),
        ("Nr,Patient\n1,8812345\n2,8812346", SMALL, True),
        ("Ward 3\n8812345\n8812346", SMALL, True),
    ],
    ids=lambda each: ascii(sorted(each) if isinstance(each, set) else each)[:20],
)
def test_a_list_may_name_nobody_but_must_have_the_form_of_the_ids(tmp_path, content, ids, other_form):
    assert opt_outs(tmp_path, content).among(ids).other_form == other_form


def test_lists_are_noticed_by_their_names(tmp_path):
    names = ["Opt-Outs 2026.xlsx", "consent_revoked.ods", "optout.json", "widerspruch.xls", "admin/2026/withdrawn.csv"]
    (tmp_path / "admin/2026").mkdir(parents=True)
    for name in [*names, "labels.csv", "opt-out.png"]:
        (tmp_path / name).touch()
    assert find_lists(tmp_path) == names

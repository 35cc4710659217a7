import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.data.patient_ids import by_dicom_id, one_spelling
from fedwright.data.splits.dealing import TEST, TRAIN
from tests.support.images import load, save_dicom
from tests.support.patients import noise, table_site

WAYS = [("P00{}", "P{}"), ("MRN-470{}", "MRN470{}"), ("'480{}", "480{}"), ("4,90{}", "490{}"), ("\u200e500{}", "500{}")]


def test_spellings_of_one_id_are_one_patient_in_splits_and_folds(tmp_path, state):
    root = table_site(tmp_path / "site", [way.format(n) for pair in WAYS for n in range(1, 5) for way in pair])
    data = load(root, state, table="labels.csv")
    order = np.argsort([int(name.partition(".")[0]) for name in data.names])
    assert (data.summary.images, data.summary.patients, data.summary.shared_pictures) == (40, 20, 0)
    for splits in (data.splits, *(data.fold(index, 3) for index in range(3))):
        assert np.array_equal(splits[order][::2], splits[order][1::2])
    assert data.aliases["p001"] == {"p1"}
    assert load(root, state, table="labels.csv").summary == data.summary


@pytest.mark.parametrize(
    "ids",
    [
        ["p007", "P 7", "p_07", "\uff30\uff17", "p\u00ad7", "P\u20137"],
        ["4711", "4711.0", "4.711", "4 711", "4'711", "#4711", "MRN4711", "Patient 04711", "\u0664\u0667\u0661\u0661"],
        ["01-002", "1-2", "1/02", "01002"],
        ["ab-12", "a.b.12"],
    ],
)
def test_these_are_one_id(ids):
    assert set(one_spelling(ids).values()) == {min(ids)}


@pytest.mark.parametrize(
    "ids",
    [
        ["a12", "b12", "12", "12a", "120", "1.5"],
        ["1-23", "12-3"],
        ["p7", "mrn7"],
        ["file a/1.png", "file a/01.png"],
        ["王伟", "王芳", "किरण", "करण", "***", "+++"],
    ],
)
def test_these_are_different_ids(ids):
    assert one_spelling(ids) == {each: each for each in ids}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("aAb"), st.sampled_from(["", "-", " ", "_0", "00", "\u200b"]), st.integers(0, 20)),
        min_size=1,
    )
)
def test_ids_are_one_exactly_if_their_letter_and_number_are(parts):
    meant = {f"{letter}{filler}{number}": (letter.lower(), number) for letter, filler, number in parts}
    found = one_spelling(meant)
    assert len({(found[name], patient) for name, patient in meant.items()}) == len({*meant.values()})
    assert len({*found.values()}) == len({*meant.values()})


def test_a_test_patient_who_is_given_a_trained_picture_is_never_tested_again(root, state):
    before = load(root, state)
    label = before.targets["label"] == 0
    trained, tested = (np.flatnonzero(label & (before.splits == split))[0] for split in (TRAIN, TEST))
    patient = before.identities[tested][0]
    (root / before.names[trained]).rename(root / f"normal/refiled-{patient}-9.png")
    for _ in range(2):
        after = load(root, state)
        own = [split for (each, _), split in zip(after.identities, after.splits, strict=True) if each == patient]
        assert (own, after.summary.images, after.summary.duplicates) == ([TRAIN], 44, 0)


def test_a_dicom_id_joins_any_spellings_of_one_patient_and_never_two_patients():
    files = [("h1", "H1"), ("p7", "H1"), ("p007", "H1"), ("h2", "H2"), ("p8", "H2"), ("p9", "H2")]
    assert by_dicom_id(files) == [("h1", "p007")]


def test_a_row_without_a_patient_joins_the_rows_with_its_dicom_id(tmp_path, state):
    root, rows = tmp_path / "site", ["image,label,patient"]
    for n in range(24):
        save_dicom(root / f"{n}.dcm", noise(n), PatientID=f"H{7100 + n // 2}")
        rows.append(f"{n}.dcm,amd,{'' if n % 2 else f'study{n // 2}'}")
    (root / "labels.csv").write_text("\n".join(rows))
    (root / "out.txt").write_text("study3")
    summary = load(root, state, table="labels.csv", opt_out="out.txt").summary
    assert (summary.images, summary.patients) == (22, 11)

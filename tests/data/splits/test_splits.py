import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.common.errors import SiteCode
from fedwright.data.splits.dealing import TEST, TRAIN, UNDEALT, VALIDATION, deal, fold, shuffled
from tests.support.images import find, load, refusal, write_folders

seeded = settings(derandomize=True, deadline=None)


def by_patient(root, state, **data):
    site = load(root, state, **data)
    pairs = set(zip((entry.patient for entry in find(root, **data).entries), site.splits.tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)), "a patient is in two splits"
    return dict(pairs)


def write_table(root, split_of):
    entries = find(root).entries
    rows = [f"{e.name},{e.name.split('/')[0]},{e.patient},{split_of(int(e.patient), e.name)}" for e in entries]
    (root / "t.csv").write_text("\n".join(["image,label,patient,split", *rows]))


@seeded
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=40), min_size=1, max_size=6))
def test_patients_who_arrive_in_batches_move_nobody_and_hold_the_shares(batches):
    splits, stratum = np.zeros(0, np.int8), np.zeros(0, np.int64)
    for batch in batches:
        stratum, before = np.append(stratum, batch), splits
        order = shuffled([str(patient) for patient in range(len(stratum))], "0")
        splits = deal(np.append(before, np.full(len(batch), UNDEALT, np.int8)), stratum, order, 0.15, 0.15)
        assert (splits[: len(before)] == before).all()
        for label in set(stratum):
            counts = np.bincount(splits[stratum == label], minlength=3)
            assert np.abs(counts - counts.sum() * np.array([0.7, 0.15, 0.15])).max() < 1.5
            assert counts.all() or counts.sum() < 3


@seeded
@given(st.integers(5, 60), st.integers(5, 60), st.integers(2, 5), st.integers(0, 99))
def test_folds_test_every_patient_once_with_every_class_everywhere(first, second, folds, seed):
    stratum = np.repeat([0, 1], [first, second])
    table = np.array([fold(stratum, seed, index, folds) for index in range(folds)])
    assert ((table == TEST).sum(0) == 1).all()
    assert np.ptp((table == TEST).sum(1)) <= 1
    for splits in table:
        assert len(set(zip(splits, stratum, strict=True))) == 6
        assert abs((splits == VALIDATION).sum() - 0.15 * (splits != TEST).sum()) <= 1.5


def test_a_split_is_kept_as_data_comes_and_goes(root, state):
    first = by_patient(root, state)
    assert by_patient(root, state.with_name("other"), split_seed=1) != first
    shutil.move(root / "amd", root.parent)
    by_patient(root, state, split_seed=1)
    write_folders(root, ["normal", "amd"], 160, "north")
    later = by_patient(root, state, split_seed=2)
    assert first.items() <= later.items()
    assert np.bincount(list(later.values())).tolist() == [28, 6, 6]


def test_renamed_patients_keep_their_split(root, state):
    first = by_patient(root, state)
    for path in list(root.glob("*/*")):
        path.rename(path.with_name(path.name.replace("-", "-90", 1)))
    assert by_patient(root, state) == {f"90{patient}": split for patient, split in first.items()}


def test_experiments_that_start_together_agree(root, state):
    with ThreadPoolExecutor(4) as pool:
        sites = list(pool.map(lambda seed: load(root, state, split_seed=seed), range(4)))
    assert len({(site.splits.tobytes(), site.pixels[site.rows].tobytes()) for site in sites}) == 1


def test_a_tables_splits_are_followed(root, state):
    write_table(root, lambda patient, _: ("train", "validation", "test")[patient % 3])
    assert by_patient(root, state, table="t.csv") == {str(patient): patient % 3 for patient in range(1, 13)}


def test_validation_is_drawn_from_training_when_the_table_names_none(root, state):
    by_patient(root, state)
    write_table(root, lambda patient, _: "test" if patient > 10 else "train")
    splits = by_patient(root, state, table="t.csv")
    assert {patient for patient, split in splits.items() if split == TEST} == {"11", "12"}
    assert [list(splits.values()).count(split) for split in (TRAIN, VALIDATION)] == [8, 2]
    assert by_patient(root, state, table="t.csv", split_seed=5) == splits


def test_a_patient_in_two_splits_is_refused(root, state):
    write_table(root, lambda patient, name: "test" if patient > 9 or name.endswith("-3-1.png") else "train")
    assert "more than one split: '3'" in refusal(SiteCode.SPLIT_INVALID, load, root, state, table="t.csv")


def test_too_few_patients_are_refused_and_nothing_is_kept(root, state):
    assert "with 2 patients" in refusal(SiteCode.SPLIT_INVALID, load, root, state, patient_pattern="^(.)")
    assert not (state / "splits.json").exists()
    assert "fewer folds" in refusal(SiteCode.SPLIT_INVALID, load(root, state).fold, 14, 20)


@pytest.mark.parametrize("content", ["", '{"format": 2}', '{"format": 1, "patients": {"1": "x"}}'])
def test_damaged_assignments_are_never_dealt_again_silently(root, state, content):
    state.mkdir()
    (state / "splits.json").write_text(content)
    assert "splits.json" in refusal(SiteCode.STATE_LOST, load, root, state)
    assert (state / "splits.json").read_text() == content

import numpy as np
import pytest

from fedwright.api.images import DataSummary
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode
from fedwright.data.across_sites import data_warnings
from fedwright.tasks.regression.targets import Moments
from tests.support.images import find, load, refusal, save, scan

AGE = Task(kind="regression", targets=["age"])


def table(folder, cells, header="Age", pictures=False):
    rows = [f"{number}.png;{number};{cell}" for number, cell in enumerate(cells)]
    (folder / "t.csv").write_text("\n".join([f"image;patient;{header}", *rows]))
    for number in range(len(cells) if pictures else 0):
        save(folder / f"{number}.png", scan(number))


def read(folder, cells, header="Age", task=AGE, **data):
    table(folder, cells, header)
    entries = find(folder, task, table="t.csv", **data).entries
    return [value for entry in entries for value in entry.target.value]


def site(folder, cells):
    table(folder, cells, pictures=True)
    return load(folder, folder / ".state" / "data", AGE, table="t.csv")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["62", "62,5", " 62.50 ", ",5", "−3", "+4", "1e-3", "2,5E+01"], [62, 62.5, 62.5, 0.5, -3, 4, 0.001, 25]),
        (["1.052", "0.987"], [1.052, 0.987]),
        (["1,052", "1,1"], [1.052, 1.1]),
        (["3,250", "2,980.5"], [3250, 2980.5]),
        (["3.250", "1.000.000"], [3250, 1e6]),
        (["3 250", "3\u00a0250,5", "3'250.5"], [3250, 3250.5, 3250.5]),
    ],
)
def test_numbers_as_people_type_them(tmp_path, cells, values):
    assert read(tmp_path, cells) == values


@pytest.mark.parametrize("cell", ["62 y", ">89", "45%", "inf", "1_000", "10²", "1.2.3", "1e99", "3,250", "3.250"])
def test_anything_else_is_refused_by_its_row(tmp_path, cell):
    assert f"row 3: Age is {cell!r}" in refusal(SiteCode.TABLE_INVALID, read, tmp_path, ["980", cell])


def test_a_decimal_point_elsewhere_does_not_make_a_comma_a_thousands_separator(tmp_path):
    assert "thousands" in refusal(SiteCode.TABLE_INVALID, read, tmp_path, ["1.25", "1,250"])


def test_rows_with_a_blank_target_are_left_out_with_a_note(tmp_path):
    both = Task(kind="regression", targets=["bmi", "age"])
    assert read(tmp_path, ["60;21", ";22", "62;N/A", "0;24"], "age;BMI", both) == [21, 60, 24, 0]
    assert find(tmp_path, both, table="t.csv").notes == ("Left out, because a target is blank, 2 of 4 rows: 3, 4",)
    assert "Fill in age" in refusal(SiteCode.DATA_MISSING, read, tmp_path, ["", "NA"])


def test_a_site_may_have_its_own_name_for_the_column(tmp_path):
    message = refusal(SiteCode.TABLE_INVALID, read, tmp_path, ["60"], "Alter")
    assert "'Alter'" in message and "columns.label" in message
    assert read(tmp_path, ["60"], "Alter", columns={"label": "alter"}) == [60]
    assert "needs a table" in refusal(SiteCode.DATA_MISSING, find, tmp_path, AGE)


@pytest.mark.parametrize("ages", [[50, 60, 70], [60] * 25, [*range(20, 31)], [60] * 38 + [1, 99]])
def test_small_sites_and_ties_fill_every_split(tmp_path, ages):
    data = site(tmp_path, ages)
    assert all(count >= max(1, len(ages) // 10) for (count,) in data.summary.splits.values())


def test_every_split_covers_the_range(tmp_path):
    data = site(tmp_path, np.random.default_rng(0).permutation(60).tolist())
    values = data.targets["values"]
    assert (values.shape, values.dtype) == ((60, 1), np.float32)
    for splits in (data.splits, data.fold(1, 5)):
        assert all({*values[splits == split, 0] // 10} == {*range(6)} for split in range(3))


def test_moments_are_of_the_training_images_and_are_withheld_with_the_counts(tmp_path):
    data = site(tmp_path, range(40, 60))
    ages = data.targets["values"][data.splits == 0, 0].tolist()
    moments = DataSummary.model_validate_json(data.summary.model_dump_json()).details
    assert (moments.images, moments.mean, moments.variance) == (
        len(ages),
        [np.mean(ages)],
        [pytest.approx(np.var(ages))],
    )
    assert data.summary_to_send(2, None) == data.summary
    sent = data.summary_to_send(5, None)
    assert (sent.withheld, sent.details, sent.size("train")) == ([0], None, len(ages))


def test_two_patients_get_no_moments(tmp_path):
    assert site(tmp_path, [50, 60, 70, 80]).summary.details is None


def test_copies_with_different_values_are_left_out(tmp_path):
    table(tmp_path, [50, 51, "52", "52,0", 54, 55], pictures=True)
    for original, copy in ((0, 1), (2, 3)):
        save(tmp_path / f"{copy}.png", scan(original))
    data = load(tmp_path, tmp_path / ".state" / "data", AGE, table="t.csv")
    assert data.targets["values"][:, 0].tolist() == [52, 54, 55]


def test_synthetic_targets_follow_the_scans(tmp_path):
    data = load(None, tmp_path / "data", AGE, synthetic={"images": 56})
    assert np.corrcoef(data.targets["values"][:, 0], np.arange(56) // 4 % 7)[0, 1] > 0.95


def summary(mean, deviation, patients=100):
    return DataSummary(
        images=patients,
        unreadable=0,
        duplicates=0,
        patients=patients,
        splits={"train": [patients], "validation": [0], "test": [0]},
        histogram=[1 / 256] * 256,
        fingerprint="0" * 64,
        details=Moments(images=patients, mean=[mean], variance=[deviation**2]),
    )


def test_warnings_across_sites():
    years = {"a": summary(58, 12), "b": summary(64, 10), "small": summary(50, 9, 5)}
    assert data_warnings(years, AGE) == []
    (warning,) = data_warnings(years | {"months": summary(700, 140)}, AGE)
    assert "Site months's age is far from that of 3 other sites: 700 ± 140, against 64 ± 10 at b" in warning
    (warning,) = data_warnings({"a": summary(0, 0)}, AGE)
    assert "the same age, 0, for every training image" in warning

import re

import numpy as np
import pytest

from fedwright.api.images import DataSummary
from fedwright.api.resources.task import Task
from fedwright.common.errors import InputError
from fedwright.data import across_sites
from fedwright.data.across_sites import review
from tests.support.specs import tiny_spec

CLASSES = ["normal", "amd"]
GREYS = np.arange(256)


def data_warnings(summaries, classes):
    return across_sites.data_warnings(summaries, Task(classes=list(classes)))


def bell(mean, spread=25):
    curve = np.exp(-0.5 * ((GREYS - np.asarray(mean)[..., None]) / spread) ** 2)
    return curve / curve.sum(-1, keepdims=True)


def summary(train, test=None, *, patients=None, greys=None):
    test = test or [0] * len(train)
    return DataSummary(
        images=sum(train) + sum(test),
        unreadable=0,
        duplicates=0,
        patients=sum(train) if patients is None else patients,
        splits={"train": train, "validation": [0] * len(train), "test": test},
        histogram=(bell(80) if greys is None else greys).tolist(),
        fingerprint="0" * 64,
    )


def sampled_site(draws, patients, shares):
    """Patients from one population, who differ in brightness and, widely, in how many images they have."""
    images = draws.geometric(1 / 8, patients)
    counts = np.bincount(draws.choice(len(shares), patients, p=shares), images, len(shares)).astype(int)
    greys = np.average(bell(draws.normal(100, 25, patients)), 0, images)
    return summary(counts.tolist(), patients=patients, greys=greys)


@pytest.mark.parametrize(("sites", "patients"), [(2, 6), (2, 20), (2, 100), (3, 40), (20, 15), (20, 100)])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.6, 0.3, 0.1]])
def test_sites_from_one_population_are_rarely_called_far_apart(sites, patients, shares):
    draws, trials, alarms = np.random.default_rng(0), 600 // sites, 0
    for _ in range(trials):
        summaries = {f"s{n}": sampled_site(draws, patients, shares) for n in range(sites)}
        alarms += any("far from" in warning for warning in data_warnings(summaries, "abc"[: len(shares)]))
    assert alarms <= 0.03 * trials


def test_a_skewed_site_is_named_with_its_figures():
    (warning,) = data_warnings({"north": summary([100, 100]), "south": summary([180, 20])}, CLASSES)
    assert "Site south's class mix" in warning
    assert "normal is 90% of its images, against 50%" in warning


def test_the_skewed_one_of_two_sites_is_named_wherever_it_is_listed():
    (warning,) = data_warnings({"south": summary([180, 20]), "north": summary([100, 100])}, CLASSES)
    assert "Site south's class mix" in warning


@pytest.mark.parametrize(("b", "c"), [([810, 45, 45], [450, 450, 0]), ([540, 180, 180], [720, 90, 90])])
def test_a_balanced_site_is_not_blamed_and_every_share_is_some_sites(b, c):
    counts = {"balanced": [300, 300, 300], "b": b, "c": c}
    said = " ".join(data_warnings({site: summary(row) for site, row in counts.items()}, ["normal", "cnv", "drusen"]))
    assert "class mix" in said and "Site balanced" not in said
    assert set(re.findall(r"\d+%", said)) <= {f"{each / 900:.0%}" for row in counts.values() for each in row}


def test_a_site_that_lacks_a_class_is_named_however_rare_the_class():
    sites = {"a": summary([50, 45, 5]), "b": summary([50, 50, 0]), "c": summary([50, 45, 5])}
    (warning,) = data_warnings(sites, ["normal", "cnv", "drusen"])
    assert warning.startswith("Site b has no image of the class drusen.")
    (warning,) = data_warnings(sites | {"c": sites["b"]}, ["normal", "cnv", "drusen"])
    assert warning.startswith("Sites b and c have no image of the class drusen.")


def test_the_same_skew_among_few_patients_is_noise():
    sites = {"north": summary([100, 100], patients=8), "south": summary([180, 20], patients=8)}
    assert data_warnings(sites, CLASSES) == []


def test_a_small_difference_is_no_warning_however_certain():
    sites = {"north": summary([50_000, 50_000]), "south": summary([60_000, 40_000], greys=bell(95))}
    assert data_warnings(sites, CLASSES) == []


def test_one_large_inverted_site_does_not_accuse_the_others():
    sites = {"a": summary([30, 30]), "big": summary([9000, 9000], greys=bell(80)[::-1]), "c": summary([30, 30])}
    (warning,) = data_warnings(sites, CLASSES)
    assert (
        "Site big's intensities are far from those of a and c: grey level 175 ± 25 of 255, against 80 ± 25" in warning
    )


def test_counts_that_make_no_sense_do_not_crash_the_server():
    odd = summary([0, 0], patients=0, greys=-np.ones(256))
    assert isinstance(data_warnings({"north": summary([5, 5]), "odd": odd}, CLASSES), list)


def test_a_class_that_no_site_trains_on_is_an_error():
    sites = {"north": summary([9, 0], [2, 2]), "south": summary([9, 0])}
    with pytest.raises(InputError, match=r"no site has a training image of 'amd'.*labelMap"):
        review(tiny_spec(), sites)
    (warning,) = review(tiny_spec(study={"folds": 2}), sites)  # folds train on the kept test split too
    assert "south has no image of the class amd" in warning


def test_it_is_a_warning_while_an_absent_site_may_have_the_class():
    (warning,) = review(tiny_spec(), {"north": summary([9, 0]), "_pooled": summary([9, 9])})
    assert "No image of the class amd is at north" in warning

"""Finding the patients whose pictures are at several sites of a local run, and using each at only one.

That keeps them on one side of every split and fold, and counts them once in pooled figures.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fedwright.api.images import SPLITS
from fedwright.common.errors import SiteError
from fedwright.data.duplicates import FEW_PATIENTS, similar_pairs
from fedwright.data.patient_ids import components
from fedwright.data.splits.assign import Sample
from fedwright.data.splits.assignments import kept_assignments
from fedwright.data.splits.dealing import TEST
from fedwright.data.splits.elsewhere import read_elsewhere, write_elsewhere
from fedwright.site.dataset import SiteDataset


class _Patient(NamedTuple):
    site: int
    id: str


_Images = dict[_Patient, list[Sample]]


def keep_apart(datasets: Sequence[SiteDataset]) -> dict[str, int]:
    """Tell each site whom to leave out, and return how many those are at the sites that have any."""
    real = [dataset for dataset in datasets if not dataset.is_synthetic]  # generated scans differ by site
    images, persons = _persons(real) if len(real) > 1 else ({}, [])
    homes = _homes(real, images, persons)
    leaving = [dict[str, str]() for _ in real]
    for person, home in homes:
        for patient in person:
            if patient.site != home:
                leaving[patient.site][patient.id] = real[home].site
    for dataset, patients in zip(real, leaving, strict=True):
        with at_site(dataset.site):
            write_elsewhere(dataset.state, patients)
    _share_splits(real, images, homes)
    return {dataset.site: len(patients) for dataset, patients in zip(real, leaving, strict=True) if patients}


@contextmanager
def at_site(site: str) -> Iterator[None]:
    """Name the site in its errors."""
    try:
        yield
    except SiteError as error:
        raise SiteError(error.code, f"site {site}: {error}") from error


def _persons(datasets: Sequence[SiteDataset]) -> tuple[_Images, list[list[_Patient]]]:
    """All patients' images, and the groups of patients who are joined by pictures."""
    images: _Images = defaultdict(list)
    holders: defaultdict[str, set[_Patient]] = defaultdict(set)
    signatures = []
    for site, dataset in enumerate(datasets):
        with at_site(dataset.site):
            samples, textures = dataset.survey()
        first_rows = []
        for sample in samples:
            if sample.digest not in holders:
                first_rows.append(sample.row)
            holders[sample.digest].add(patient := _Patient(site, sample.patient))
            images[patient].append(sample)
        signatures.append(textures[first_rows])
    identical = [group if _most_at_one_site(group) <= FEW_PATIENTS else set() for group in holders.values()]
    alike: defaultdict[int, set[_Patient]] = defaultdict(set)
    pictures = components(range(len(identical)), similar_pairs(np.concatenate(signatures))).values()
    for picture, group in zip(pictures, identical, strict=True):
        alike[picture] |= group
    crowd = max(FEW_PATIENTS, _most_at_one_site(set(images)) // 10)
    copies = [*identical, *(group for group in alike.values() if _most_at_one_site(group) <= crowd)]
    persons = defaultdict(list)
    for patient, person in components(sorted(images), copies).items():
        persons[person].append(patient)
    return images, list(persons.values())


def _most_at_one_site(patients: set[_Patient]) -> int:
    return len(patients) if len(patients) < 2 else max(Counter(patient.site for patient in patients).values())


def _homes(
    datasets: Sequence[SiteDataset], images: _Images, persons: list[list[_Patient]]
) -> list[tuple[list[_Patient], int]]:
    """Each person who is at several sites, with the one that uses them.

    It is the site where their split is already nearest to training, since training cannot be undone. Failing that it
    is the one with the fewest patients like them, so that no site is emptied.
    """
    held = Counter[tuple[int, int]]()
    left_before, homes = [read_elsewhere(dataset.state) for dataset in datasets], []

    def place(patient: _Patient) -> tuple[int, int]:
        return patient.site, datasets[patient.site].targets.column(images[patient][0].target)

    def rank(patient: _Patient) -> tuple[int, bool, int, int]:
        first = images[patient][0]
        split = next((each for each in (first.earlier, first.declared) if each is not None), TEST + 1)
        return split, patient.id in left_before[patient.site], held[place(patient)], patient.site

    for person in sorted(persons, key=_is_shared):
        home = min(person, key=rank)
        held[place(home)] += 1
        if _is_shared(person):
            homes.append((person, home.site))
    return homes


def _is_shared(person: list[_Patient]) -> bool:
    return person[0].site != person[-1].site


def _share_splits(datasets: Sequence[SiteDataset], images: _Images, homes: list[tuple[list[_Patient], int]]) -> None:
    """Keep a person's split at the sites that leave them out too, for the day when only those still have them."""
    dealt = {}
    for site in {home for _, home in homes}:
        with at_site(datasets[site].site):
            datasets[site].check()
            with kept_assignments(datasets[site].state) as kept:
                dealt[site] = kept.patients
    for site in {patient.site for person, home in homes for patient in person if patient.site != home}:
        with at_site(datasets[site].site), kept_assignments(datasets[site].state) as kept:
            for person, home in homes:
                splits = [dealt[home][each.id] for each in person if each.site == home and each.id in dealt[home]]
                for patient in (each for each in person if splits and each.site == site != home):
                    kept.patients[patient.id] = split = min(splits, key=SPLITS.index)
                    for sample in images[patient]:
                        earlier = kept.pictures.get(sample.digest, split)
                        kept.pictures[sample.digest] = min(split, earlier, key=SPLITS.index)

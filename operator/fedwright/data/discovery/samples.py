"""Joining a listing with its decoded pictures, and refusing a site whose data has too many holes."""

import numpy as np

from fedwright.api.images import Canvas
from fedwright.common.errors import SiteCode, SiteError
from fedwright.data.cache.pictures import Pictures, Source
from fedwright.data.discovery.folders import require_permission
from fedwright.data.discovery.listing import Entry, Listing, patient_key, patients_unknown, some
from fedwright.data.splits.assign import Sample
from fedwright.data.splits.history import file_id
from fedwright.tasks.cephalometry import landmarks

MAX_UNREADABLE_SHARE = 0.05


def patient_of(entry: Entry, source: Source) -> str:
    """A file that names no patient is its own."""
    patient = entry.patient or patient_key(source.patient) or file_id(entry.name)
    return patient.encode(errors="backslashreplace").decode()  # names may be any bytes


def unreadable_files(listing: Listing, entries: list[Entry], pictures: Pictures) -> list[str]:
    """Each unreadable file with its reason, if they are few enough to go on without."""
    pairs = list(zip(entries, pictures.sources, strict=True))
    scans = [(entry, source) for entry, source in pairs if source.is_scan] or pairs
    problems = [f"{entry.name} ({source.problem})" for entry, source in scans if source.problem]
    usable = {entry.name.partition("/")[0] for entry, source in pairs if source.rows}
    too_many = len(problems) > max(1, MAX_UNREADABLE_SHARE * len(scans)) or not usable
    if too_many:
        require_permission(f"{listing.root}/{entry.name}" for entry, source in scans if source.problem)
    if not listing.data.table:
        for entry, source in pairs:
            if (folder := entry.name.partition("/")[0]) not in usable:
                raise SiteError(
                    SiteCode.EMPTY_CLASS,
                    f"{listing.field}.path: the class folder {listing.root}/{folder} holds no usable image: "
                    f"{entry.name} ({source.problem}). Add images, or remove the folder.",
                )
    if too_many:
        raise SiteError(
            SiteCode.UNREADABLE_IMAGES,
            f"{listing.field}: {len(problems)} of {len(scans)} files in {listing.root} cannot be read, which is more "
            f"than {MAX_UNREADABLE_SHARE:.0%}: {some(problems)}. Repair or remove them.",
        )
    return problems


def collect(listing: Listing, entries: list[Entry], pictures: Pictures, canvas: Canvas) -> list[Sample]:
    """One sample per decoded frame, with its patient, and its landmarks upright."""
    samples, unknown, shapes = [], [], []
    digests = pictures.facts["digest"].tolist()
    for entry, source in zip(entries, pictures.sources, strict=True):
        if source.rows and not (entry.patient or patient_key(source.patient) or listing.data.one_image_per_patient):
            unknown.append(entry.name)
        patient = patient_of(entry, source)
        for row in source.rows:
            name = entry.name if len(source.rows) == 1 else f"{entry.name} (image {row - source.rows.start + 1})"
            sample = Sample(name, entry.label, patient, entry.split, digests[row].decode(), row)
            sample.file, sample.dicom_id = entry.name, source.patient
            if entry.landmarks is not None:
                (geometry,) = pictures.geometries([row], canvas)
                sample.landmarks = landmarks.upright(entry, geometry, listing)
                shapes.append(geometry.to_square(sample.landmarks))
            samples.append(sample)
    if unknown:
        raise patients_unknown(unknown, listing.data, listing.field)
    if listing.has_landmarks:  # a declared facing speaks of the upright image, which may mirror the stored one
        labels = landmarks.classify(np.array(shapes), listing.data, listing.task, listing.field)[1]
        for sample, label in zip(samples, labels.tolist(), strict=True):
            sample.label = label
    return samples

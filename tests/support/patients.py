"""Sites whose patients are named in a table, and the data that the stored fixtures of site state were made from."""

import hashlib

import numpy as np

from tests.support.images import save, save_dicom
from tests.support.specs import tiny


def noise(seed):
    """A picture that is the same in every release, and no copy of any other seed's."""
    return np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(48 * 48), np.uint8).reshape(48, 48)


def table_site(root, ids, first=0):
    """One image for each id, from picture `first` on. Neighbours share a label."""
    numbers = range(first, first + len(ids))
    rows = [f'{n}.png,{("normal", "amd")[n // 2 % 2]},"{each}"' for n, each in zip(numbers, ids, strict=True)]
    for number in numbers:
        save(root / f"{number}.png", noise(number))
    (root / "labels.csv").write_text("\n".join(["image,label,patient", *rows]), "utf-8")
    return root


def ct_site(root, column="patient_id"):
    """40 slices, each with a DICOM id of its own. By the table, the first 24 are of 12 patients, spelled two ways."""
    rows = [f"image,label,{column}"]
    for n in range(40):
        tags = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -300, "PatientID": f"IMG{n}"}
        save_dicom(root / f"{n}.dcm", noise(n).astype(np.uint16) * 3, bits=12, **tags)
        patient = (f"P{n // 2:03}", f"p-{n // 2}")[n % 2] if n < 24 else f"P{n:03}"
        rows.append(f"{n}.dcm,{('normal', 'amd')[n // 2 % 2]},{patient}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def interrupted_spec():
    training = {"rounds": 12, "batchSize": 16, "patience": 0, "selection": "loss"}
    sites = [{"name": "north", "data": {"path": "north", "table": "labels.csv"}}]
    return tiny(sites=sites, strategy={"name": "apfl"}, training=training)

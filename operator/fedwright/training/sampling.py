"""Which images a run trains on, and in how many steps. The trainer and the accountant both go by this."""

import math

import numpy as np

from fedwright.api.planning.plan import Run, Steps
from fedwright.training.images import Images, Indices


def training_rows(run: Run, images: Images) -> Indices:
    rows = images.indices("train", run.fold, run.folds)
    most = run.differential.max_images_per_patient if run.differential else None
    if most is None:
        return rows
    rows = rows[np.argsort(images.patients[rows], kind="stable")]
    patients = np.split(rows, np.flatnonzero(np.diff(images.patients[rows])) + 1)
    # Evenly spaced, since neighbouring files are often neighbouring slices.
    kept = [own if len(own) <= most else own[(2 * np.arange(most) + 1) * len(own) // (2 * most)] for own in patients]
    return np.sort(np.concatenate(kept))


def steps_per_epoch(rows: Indices, steps: Steps) -> int:
    """Under differential privacy, each step draws each image with one over this chance."""
    return math.ceil(len(rows) / steps.batch_size)

"""Images and trainers to measure on. It imports neither flwr nor kopf, so it runs wherever torch does."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.machine import usable_cpus
from fedwright.site.dataset import SiteDataset
from fedwright.strategies import site_half
from fedwright.strategies.assemble import assemble
from fedwright.tasks import kind_with
from fedwright.training.device import Device
from fedwright.training.images import Images
from fedwright.training.trainer import Trainer


def write_jpegs(root: Path, count: int, size: tuple[int, int]) -> Path:
    """Class folders `a` and `b` of noisy generated images, which cost as much to decode as scans of that size."""

    def write(index: int) -> None:
        draws = np.random.default_rng(index)
        shapes = Image.fromarray(draws.integers(0, 200, (24, 24), np.uint8)).resize(size, Image.Resampling.BICUBIC)
        noisy = np.asarray(shapes) + draws.integers(0, 20, size[::-1], np.uint8)
        Image.fromarray(noisy).save(root / "ab"[index % 2] / f"{index}.jpg", quality=90)

    for name in "ab":
        (root / name).mkdir(parents=True)
    with ThreadPoolExecutor(usable_cpus()) as pool:
        list(pool.map(write, range(count)))
    return root


def trainer_for(document: dict, state: Path, device: Device, *, graphs: bool = True, stream: bool = False) -> Trainer:
    """The trainer of a spec's first site and run, from seeded random weights, made as a site makes it."""
    spec = ExperimentSpec.model_validate(document)
    site = spec.sites[0]
    launch = SiteLaunch(
        name="benchmark",
        uid="benchmark",
        spec=spec,
        address="",
        certificates=state,
        site=site.name,
        data=site.data.path and Path(site.data.path),
        dataset=site.name,
        state=state,
        device="auto",
    )
    holding = SiteDataset(launch)
    run = plan(spec, holding.head)[0].first
    images = Images([holding.data(run.preprocessing.canvas)], device.torch, share=0 if stream else 1)
    torch.manual_seed(run.seed)
    objective = kind_with(run.head).objective.of_site(spec.task, site.data)
    trainer = Trainer(run, site.name, assemble(run), objective, site_half(run.strategy), images, device, graphs=graphs)
    trainer.learner.initialize()
    return trainer

"""One site's real trainer, without a server."""

import torch

from fedwright.api.planning.plan import plan
from fedwright.site.dataset import SiteDataset
from fedwright.strategies import site_half
from fedwright.strategies.assemble import assemble
from fedwright.tasks import kind_of, kind_with
from fedwright.training.device import open_device
from fedwright.training.images import Images
from fedwright.training.trainer import Trainer
from tests.support.federation import Lab


def first_run(spec):
    return plan(spec, kind_of(spec.task).spec.possible_heads(spec.task)[0])[0].first


def site_data(spec, folder, site="north"):
    return SiteDataset(Lab(spec, folder).site_launch(site)).data(first_run(spec).preprocessing.canvas)


def objective_of(spec, run):
    return kind_with(run.head).objective.of_site(spec.task, None)


def site_trainer(spec, folder, site="north", *, run=None, data=None, strategy=None):
    """Ready for round 1, with the same first weights every time."""
    run, device = run or first_run(spec), open_device("cpu", 1)
    images = Images([data or site_data(spec, folder, site)], device.torch)
    torch.manual_seed(0)
    trainer = Trainer(
        run, site, assemble(run), objective_of(spec, run), strategy or site_half(run.strategy), images, device
    )
    trainer.learner.initialize()
    return trainer


def oct_inputs(data, rows):
    """The OCT preset's unaugmented input and the labels, worked out without fedwright's `View`."""
    grey = torch.from_numpy(data.pixels[data.rows[rows]]) / 127.5 - 1
    return grey.repeat(1, 3, 1, 1), torch.from_numpy(data.targets["label"][rows])


def copy_of(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}

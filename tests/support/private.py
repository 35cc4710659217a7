"""Specs and sites with differential privacy."""

from fedwright.api.messages.protocol import Train
from fedwright.models import weights
from fedwright.privacy.differential.budget import Budget
from fedwright.site.participant import Participant
from fedwright.storage.state_volume import Volume
from fedwright.strategies.assemble import assemble
from fedwright.training.device import open_device
from fedwright.training.images import Images
from tests.support.federation import Lab
from tests.support.specs import tiny_spec
from tests.support.training import first_run, objective_of, site_data


def private_spec(differential=None, **fields):
    return tiny_spec(privacy={"differential": {"epsilon": 8} | (differential or {})}, **fields)


def launch_of(spec, folder, **changes):
    return Lab(spec, folder).site_launch("north").model_copy(update=changes)


class PrivateSite:
    """A site that has just started, asked as a hub would ask it."""

    def __init__(self, spec, folder, data=None, **changes):
        launch, run, device = launch_of(spec, folder, **changes), first_run(spec), open_device("cpu", 1)
        images = Images([data or site_data(spec, folder)], device.torch)
        self.volume = Volume(launch.state, launch.uid)
        self.participant = Participant(
            run, "north", objective_of(spec, run), images, device, self.volume, Budget(launch)
        )

    def train(self, round):
        """From other weights each time. Returns the loss and the upload."""
        order = Train(run=0, round=round, state=None, epoch=1, keep=[])
        return self.participant.train(order, weights.to_bytes(assemble(self.participant.run).state_dict()), None)

"""One study of every strategy through the real server and sites, with all that crossed the wire."""

from dataclasses import dataclass, field

import pytest
from safetensors.torch import load, load_file

from fedwright.api.messages.protocol import EVALUATE, TRAIN, Evaluate, Train
from fedwright.api.planning.plan import plan
from fedwright.transport import records
from tests.support.federation import UID, Lab
from tests.support.images import write_folders
from tests.support.networks import installed
from tests.support.specs import tiny_spec
from tests.support.strategies import FOR_TWO_SITES

# FedMRI's term is relative to a distance that grows with the model, so its published weight would swamp these.
SETTINGS = {"fedmri": {"mu": 0.01}, "fedmri-exact": {"mu": 0.01}}


@dataclass
class Exchange:
    site: str
    order: Train | Evaluate
    message: object
    reply: object
    private: dict
    """What was on the site's state volume for this round, just after it trained."""

    def down(self, name="weights"):
        return load(data) if (data := records.bytes_of(self.message.content, name)) else {}

    def model(self):
        """The global model, with the statistics that came beside its weights."""
        return self.down() | self.down("statistics")

    def up(self):
        return load(data) if (data := records.bytes_of(self.reply.content, "weights")) else {}


@dataclass
class Study:
    lab: Lab
    exchanges: list = field(default_factory=list)
    result: object = None

    def volume(self, site):
        return self.lab.folder / "sites" / site / "experiments" / UID

    def tap(self, site, message, answer):
        reply, private = answer(message), {}
        if kind := {TRAIN: Train, EVALUATE: Evaluate}.get(message.metadata.message_type):
            order = records.body_of(message.content, kind)
            if kind is Train:
                for file in self.volume(site).glob(f"private/*-run{order.run}-round{order.round}-*.safetensors"):
                    private = load_file(file)
            self.exchanges.append(Exchange(site, order, message, reply, private))
        return reply

    def run(self, model, strategy):
        """`strategy` is a label in the study, or None for the local baseline."""
        cells = plan(self.lab.spec, "class")
        return next(cell.first for cell in cells if (cell.model, cell.strategy) == (f"plugin/{model}", strategy))

    def of(self, run, kind=Train, **fields):
        return [
            each
            for each in self.exchanges
            if isinstance(each.order, kind)
            and all(getattr(each.order, name) == value for name, value in (fields | {"run": run.index}).items())
        ]

    def results(self, model, strategy):
        return [run for run in self.result.runs if (run.model, run.strategy) == (f"plugin/{model}", strategy)]


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strategies")
    sites = []
    for name, images in [("north", 96), ("south", 48)]:
        write_folders(folder / name, ["normal", "amd"], images, name)
        sites.append({"name": name, "data": {"path": str(folder / name), "patientPattern": r"-(\d+)-"}})
    strategies = [{"name": name, "settings": SETTINGS.get(name, {})} for name in FOR_TWO_SITES]
    spec = tiny_spec(
        task={"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32, "augmentation": "none"},
        sites=sites,
        training={
            "rounds": 3,
            "localEpochs": 2,
            "batchSize": 24,
            "precision": "float32",
            "optimizer": {"name": "sgd", "learningRate": 0.2},
        },
        study={
            "baselines": ["local"],
            "models": [{"name": "plugin/smooth"}, {"name": "plugin/Awkward"}],
            "strategies": [*strategies, {"name": "fedprox", "settings": {"mu": 0}}],
        },
    )
    with installed(folder / "package", "smooth", "Awkward"):
        study = Study(Lab(spec, folder / "out"))
        study.result = study.lab.run(study.tap)
        yield study

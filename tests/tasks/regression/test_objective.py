"""Regression's head and loss, at a real site under every strategy that declares it."""

import numpy as np
import pytest
import torch
from PIL import Image

from fedwright.api.catalog import STRATEGIES
from fedwright.api.planning.plan import plan
from fedwright.models.adaptation import frozen_names
from fedwright.site.dataset import SiteDataset
from fedwright.site.worker import Worker
from fedwright.strategies.assemble import assemble
from tests.support.federation import Lab
from tests.support.specs import synthetic_sites, tiny_spec
from tests.support.training import site_data, site_trainer

TASK = {"kind": "regression", "targets": ["age", "length"], "imageSize": 32, "augmentation": "none"}
SITES = synthetic_sites("north", "south", "east", images=120)


def test_the_targets_units_do_not_change_what_is_learnt(tmp_path):
    def trained(shift, factor):
        spec = tiny_spec(task=TASK, sites=SITES)
        data = site_data(spec, tmp_path)
        values = data.targets["values"]
        values[:] = values * factor + shift
        trainer = site_trainer(spec, tmp_path, data=data)
        trainer.network.head.mean.copy_(torch.from_numpy(values.mean(0)))
        trainer.network.head.scale.copy_(torch.from_numpy(values.std(0)))
        loss = trainer.train(1, {}).loss
        sums = trainer.evaluate("test", trainer.network).images
        return loss, sums.estimate(lambda mean: mean.absolute, 1)[0] / factor

    assert trained(0, 1) == pytest.approx(trained(5000, 1000), rel=1e-3)


def test_the_scaling_is_frozen():
    assert frozen_names(assemble(plan(tiny_spec(task=TASK), "values")[0].first)) == {"head.mean", "head.scale"}


def test_under_differential_privacy_no_training_target_sets_the_scaling(tmp_path):
    spec = tiny_spec(task=TASK, sites=SITES, privacy={"differential": {"epsilon": 8}})
    launch = Lab(spec, tmp_path).site_launch("north")
    dataset = SiteDataset(launch)
    data = dataset.check()
    validation = data.targets["values"][data.splits == 1]
    sent = Worker(launch, [dataset]).describe().data.details
    assert [*sent.mean, *sent.variance] == pytest.approx([*validation.mean(0), *validation.var(0)], rel=1e-4)


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    """Three sites of noisy pictures with a bright bar, whose height gives both targets, in very different units."""
    random, sites = np.random.default_rng(0), []
    for name in ("north", "south", "east"):
        folder, rows = tmp_path_factory.mktemp(name), ["image,patient,age,length"]
        for number, height in enumerate(random.integers(2, 30, 50)):
            pixels = random.integers(0, 60, (32, 32)) + 180 * (np.arange(32) < height)[:, None]
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
            rows.append(f"{number}.png,{name}{number},{20 + 2 * height},{900_000 - 5000 * height}")
        (folder / "table.csv").write_text("\n".join(rows))
        sites.append({"name": name, "data": {"path": str(folder), "table": "table.csv"}})
    return sites


DECLARING = [name for name, entry in STRATEGIES.items() if "values" in entry.outputs]


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        *({"strategy": {"name": name}} for name in DECLARING),
        {"privacy": {"differential": {"epsilon": 50, "layers": "all"}}},
    ],
    ids=lambda fields: fields.get("strategy", {"name": "private"})["name"],
)
def test_it_learns(fields, bars, tmp_path):
    """No constant answer has an R² above 0. In these few steps the slowest strategies reach about 0.2."""
    training = {"rounds": 5, "localEpochs": 2, "batchSize": 12, "optimizer": {"learningRate": 0.03}}
    result = Lab(tiny_spec(task=TASK, sites=bars, training=training, **fields), tmp_path).run()
    assert all(target.r2 > 0.1 for target in result.runs[0].test.pooled.targets)

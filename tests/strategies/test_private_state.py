"""What is private stays at its site, and makes a complete model there."""

import csv
import io

import numpy as np
import pytest

from fedwright.api.messages.protocol import Instruction
from fedwright.inference.predict import Predictor
from fedwright.transport import records
from tests.support.federation import Lab
from tests.support.specs import fedwright, tiny_spec
from tests.support.strategies import FOR_TWO_SITES
from tests.support.training import site_data

pytestmark = pytest.mark.slow

HEAD = {"head.weight", "head.bias"}
NORM = {f"body.1.{key}" for key in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")}
BUFFERS = NORM - {"body.1.weight", "body.1.bias"}
ALL = {"body.0.weight", "body.3.weight", "body.3.bias"} | NORM | HEAD
# Of plugin/smooth: the network's private tensors, and the strategy's own. None is the local baseline.
PRIVATE = {
    "fedsr": (set(), {"means", "spreads", "log_scale"}),
    "fedmri": (HEAD, set()),
    "fedmri-exact": (HEAD, set()),
    "apfl": (set(), {"alpha"} | {f"own.{name}" for name in ALL}),
    "fedbn": (NORM, set()),
    "scaffold": (set(), ALL - BUFFERS),
    "ditto": (set(), ALL),
    None: (ALL, set()),
}
PERSONAL = ["fedmri", "fedmri-exact", "apfl", "fedbn", "ditto"]


@pytest.mark.parametrize("strategy", [*FOR_TWO_SITES, None])
def test_only_shared_names_cross_the_wire(study, strategy):
    run, (in_network, outside) = study.run("smooth", strategy), PRIVATE.get(strategy, (set(), set()))
    shared = ALL - in_network
    if strategy == "fedsr":
        layers = {f"head.{layer}.{key}" for layer in ("encode", "classify") for key in ("weight", "bias")}
        shared = ALL - HEAD | layers | {"head.noise"}
    changes = {f"control_change/{name}" for name in outside if strategy == "scaffold"}
    broadcast = {
        "fedmri": {"distance"},
        "fedmri-exact": {f"{site}/{name}" for site in (0, 1) for name in shared - BUFFERS},
        "scaffold": outside,
    }.get(strategy, set())

    assert len(study.of(run)) == 2 * run.rounds
    for each in study.of(run):
        assert set(each.private) == {f"network/{n}" for n in in_network} | {f"strategy/{n}" for n in outside}
        assert set(each.up()) == shared | changes
        assert set(each.down("broadcast")) == (broadcast if each.order.round > 1 else set())
    for each in study.of(run, Instruction):
        first = each in study.of(run, round=1)  # the server makes the first values of everything in the network
        assert set(each.down()) == (shared | in_network if first else shared)
        assert each in study.of(run) or not each.up()


@pytest.mark.parametrize("model", ["smooth", "Awkward"])
@pytest.mark.parametrize("strategy", PRIVATE)
def test_no_private_value_crosses_the_wire_or_reaches_the_hub(study, model, strategy):
    run = study.run(model, strategy)
    contents = [message.content for each in study.of(run, Instruction) for message in (each.message, each.reply)]
    sent = [array.data for content in contents for group in content.array_records.values() for array in group.values()]
    hub = [file for file in study.lab.folder.rglob("*.safetensors") if "sites" not in file.parts]
    assert sent and hub
    outside = b"".join([*sent, *(file.read_bytes() for file in hub)])
    text = "".join(str(dict(record)) for content in contents for record in content.config_records.values())
    first = b"".join(part for each in study.of(run, round=1) for part in records.parts(each.message.content))
    checked = 0
    for each in study.of(run):
        if strategy == "scaffold" and each.order.round == 1:
            continue  # a control is the sum of its uploaded changes, so the first change is the control itself
        for name, tensor in each.private.items():
            value = tensor.numpy().tobytes()
            if tensor.is_floating_point() and value not in first:  # counters and frozen tensors hold nothing learnt
                assert value not in outside, name
                assert f"{tensor.flatten()[0].item():.9f}"[:-1] not in text, name
                checked += 1
    assert checked >= 2 * len(study.of(run))


def scans_to_test(study, site):
    files = sorted((study.lab.folder.parent / site).rglob("*.png"))
    data = site_data(study.lab.spec, study.lab.folder, site)
    assert [file.parent.name == "amd" for file in files] == data.targets["label"].tolist()
    return [files[row] for row in np.flatnonzero(data.splits == 2)], data.targets["label"][data.splits == 2]


def assert_reproduces(metrics, labels, chances):
    confusion = np.zeros((2, 2), int)
    np.add.at(confusion, (labels, chances.argmax(1)), 1)
    assert confusion.tolist() == metrics.confusion
    assert -np.log(chances[np.arange(len(labels)), labels]).mean() == pytest.approx(metrics.loss, abs=1e-5)


@pytest.mark.parametrize("model", ["smooth", "Awkward"])
@pytest.mark.parametrize("strategy", [*PERSONAL, None])
@pytest.mark.parametrize("site", ["north", "south"])
def test_a_sites_own_model_reproduces_its_test(study, model, strategy, site):
    files, labels = scans_to_test(study, site)
    own = Predictor(study.volume(site) / f"model-plugin-{model}-{strategy or 'local'}.safetensors")
    assert (own.card.site, own.card.complete) == (site, True)
    (result,) = (run for run in study.results(model, strategy) if run.site in (None, site))
    chances = np.array([[*each.probabilities.values()] for each in own.predict(files)])
    assert_reproduces(result.test.sites[site], labels, chances)


def test_other_strategies_leave_no_model_at_a_site(study):
    kept = {file.name for file in study.volume("north").glob("model-plugin-smooth-*")}
    assert kept == {f"model-plugin-smooth-{name}.safetensors" for name in [*PERSONAL, "local"]}


def test_the_command_predicts_with_a_sites_own_model(study):
    files, labels = scans_to_test(study, "south")
    done = fedwright("predict", study.volume("south") / "model-plugin-smooth-apfl.safetensors", *files)
    chances = np.array([[row["p_normal"], row["p_amd"]] for row in csv.DictReader(io.StringIO(done.stdout))], float)
    assert_reproduces(study.results("smooth", "apfl")[0].test.sites["south"], labels, chances)


def test_an_incomplete_model_refuses_to_predict(study, tmp_path):
    Lab(tiny_spec(strategy={"name": "fedbn"}, training={"rounds": 1}), tmp_path).run()
    done = fedwright("predict", tmp_path / "model.safetensors", scans_to_test(study, "south")[0][0], status=2)
    assert "incomplete: fedbn keeps part of the model private" in done.stderr
    assert not done.stdout
    (own,) = tmp_path.glob("sites/north/experiments/*/model.safetensors")
    assert Predictor(own).card.site == "north"

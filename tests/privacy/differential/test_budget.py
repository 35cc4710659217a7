"""That no hub, crash or second experiment gets more than the stated epsilon."""

import dataclasses
import subprocess
import sys

import pytest
from safetensors.torch import load

from fedwright.api.resources.privacy import Cap
from fedwright.common.errors import SiteCode, SiteError
from fedwright.privacy.differential import accounts
from fedwright.privacy.differential.budget import Budget
from fedwright.site.dataset import SiteDataset
from fedwright.site.worker import Worker
from tests.support.federation import Lab
from tests.support.private import PrivateSite, launch_of, private_spec
from tests.support.specs import ROOT, tiny_spec
from tests.support.training import site_data


class Killed(Exception):
    pass


def kill(*_):
    raise Killed


def refused(action, code=SiteCode.BUDGET_SPENT):
    with pytest.raises(SiteError) as caught:
        action()
    assert caught.value.code == code
    return str(caught.value)


@pytest.mark.parametrize("strategy", ["fedavg", "scaffold", "fedmri"])
def test_a_round_that_is_asked_for_again_gives_the_same_outcome_at_no_cost(strategy, tmp_path):
    spec = private_spec(strategy={"name": strategy})

    def outcome(site):
        loss, upload = site.train(1)
        private = [file.read_bytes() for file in site.volume.folder.glob("private/*.safetensors")]
        return loss, upload, private, site.participant.spent

    site = PrivateSite(spec, tmp_path)
    first = outcome(site)
    assert first == outcome(site) == outcome(PrivateSite(spec, tmp_path))
    assert any(name.startswith("control") for name in load(first[1])) == (strategy == "scaffold")


def test_a_hub_that_keeps_asking_gets_no_more_than_epsilon(tmp_path):
    site, uploads = PrivateSite(private_spec(training={"rounds": 5}), tmp_path), set()
    for round in (1, 1, 2, 1, 3, 2, 4, 5, 3, 4, 5):
        uploads.add(site.train(round)[1])
    assert len(uploads) == 5
    assert "no longer stored" in refused(lambda: site.train(1), SiteCode.STATE_LOST)
    assert "would pass" in refused(lambda: site.train(6))
    assert 7.95 < site.participant.spent.epsilon <= 8
    site.volume.discard_private()
    refused(lambda: site.train(5), SiteCode.STATE_LOST)


@pytest.mark.parametrize("moment", ["training", "charging"])
def test_a_round_that_was_cut_short_is_trained_again_and_charged_once(moment, tmp_path, monkeypatch):
    spec = private_spec()
    site = PrivateSite(spec, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(
            *((site.participant.trainer, "train") if moment == "training" else (accounts, "write_atomically")), kill
        )
        site.train(1)
    site = PrivateSite(spec, tmp_path)
    for round in (1, 2, 3):
        site.train(round)
    assert site.participant.spent.history[0].steps == 3 * site.participant.trainer.cost.steps


def test_other_data_after_a_restart_cannot_pass_epsilon(tmp_path):
    spec = private_spec({"epsilon": 2})
    data, site = site_data(spec, tmp_path), PrivateSite(spec, tmp_path)
    site.train(1), site.train(2)
    fewer = dataclasses.replace(data, splits=(data.patients > 1).astype("int8"))
    site = PrivateSite(spec, tmp_path, fewer)
    assert "would pass" in refused(lambda: [site.train(round) for round in (3, 4, 5)])
    assert site.participant.spent.epsilon <= 2
    assert "began with epsilon 2" in refused(lambda: PrivateSite(private_spec({"epsilon": 9}), tmp_path))


def test_the_cap_holds_over_all_experiments_on_a_data_set(tmp_path):
    def start(uid, epsilon, delta=1e-5, dataset="data"):
        spec, cap = private_spec({"epsilon": epsilon, "delta": delta}), Cap(epsilon=10, delta=3e-5)
        return PrivateSite(spec, tmp_path, uid=uid, cap=cap, dataset=dataset)

    PrivateSite(private_spec({"epsilon": 4}), tmp_path, uid="before-the-cap").train(1)
    start("second", 4).train(1)
    assert "others have taken 8 and 2e-05" in refused(lambda: start("third", 2.1))
    refused(lambda: start("third", 1, delta=2e-5))
    start("third", 2).train(1)
    start("second", 4).train(2)  # resuming is not charged again
    refused(lambda: start("fourth", 0.05, delta=1e-12))
    start("fourth", 10, dataset="other")


def test_the_cap_follows_images_that_are_moved_or_offered_twice(tmp_path):
    def start(uid, dataset, site="north"):
        spec = private_spec(sites=[{"name": site, "data": {"synthetic": {"images": 40}}}])
        changes = {"uid": uid, "dataset": dataset, "cap": Cap(epsilon=10), "state": tmp_path}
        launch = Lab(spec, tmp_path).site_launch(site).model_copy(update=changes)
        return Worker(launch, [SiteDataset(launch)])

    running = [start("first", "old-claim")]
    assert "others have taken 8" in refused(lambda: start("second", "new-claim"))
    running.append(start("third", "other-images", site="south"))


def test_a_stored_outcome_with_one_changed_bit_is_not_sent(tmp_path):
    site = PrivateSite(private_spec(), tmp_path)
    site.train(1)
    [file] = site.volume.folder.glob("private/released/*")
    data = file.read_bytes()
    file.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    assert "damaged" in refused(lambda: site.train(1), SiteCode.STATE_LOST)


def test_an_experiment_holds_its_share_while_it_runs_and_loses_it_if_it_never_trained(tmp_path):
    def start(uid):
        return Budget(launch_of(private_spec(), tmp_path, uid=uid, cap=Cap(epsilon=10)))

    first = start("first")
    refused(lambda: start("second"))
    del first
    second = start("second")
    refused(lambda: start("first"))
    assert second.spent.epsilon == 0


def test_a_cap_refuses_a_run_without_differential_privacy(tmp_path):
    assert "without privacy" in refused(lambda: Budget(launch_of(tiny_spec(), tmp_path, cap=Cap(epsilon=1e6))))


def test_a_damaged_account_is_not_taken_for_an_empty_one(tmp_path):
    PrivateSite(private_spec(), tmp_path).train(1)
    [file] = tmp_path.glob("sites/north/budget/*.json")
    file.write_text(file.read_text()[:-5])
    for changes in ({}, {"uid": "other", "cap": Cap(epsilon=100)}):
        refused(lambda changes=changes: Budget(launch_of(private_spec(), tmp_path, **changes)), SiteCode.STATE_LOST)


@pytest.mark.parametrize("study", [{"baselines": ["centralized"]}, {"newcomers": True}])
def test_a_site_itself_refuses_training_that_its_budget_would_miss(study, tmp_path):
    refused(lambda: Budget(launch_of(private_spec(study=study), tmp_path)), SiteCode.MESSAGE_REFUSED)


@pytest.mark.slow
def test_a_run_without_it_imports_neither_opacus_nor_torchvision_nor_the_compiler(tmp_path):
    program = """
import sys, pathlib
import fedwright, fedwright.server.builder, fedwright.site.worker
from fedwright.api.model_card import ModelCard
from fedwright.api.model_card import with_hash
from fedwright.inference.predict import Predictor
from fedwright.models import weights
from fedwright.models.build import build
from tests.support.specs import ROOT, tiny_spec
from tests.support.training import site_trainer

folder = pathlib.Path(sys.argv[1])
trainer = site_trainer(tiny_spec(model={"name": "resnet18"}), folder)
trainer.train(1, {})
trainer.evaluate("validation", trainer.network)
card = ModelCard.of(trainer.run, tiny_spec(), {})
(folder / "model.safetensors").write_bytes(with_hash(weights.to_bytes(trainer.network.state_dict(), card.metadata())))
Predictor(folder)
build("densenet121", "class", 2, 32)
print(*{"opacus", "torchvision", "torch._dynamo", "scipy.signal"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr

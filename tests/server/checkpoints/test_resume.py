"""Servers that crash or meet, and state that is damaged, lost or cannot be written."""

import dataclasses
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedwright.api.messages.protocol import TRAIN, Train
from fedwright.common.errors import EXIT_BAD_INPUT, FedwrightError
from fedwright.local.launcher import free_address
from fedwright.server import app
from fedwright.server.checkpoints.store import RETAINED, Superseded
from fedwright.server.initial import InitialModels
from fedwright.server.progress import Tracker
from fedwright.training.trainer import Trainer
from fedwright.transport import records
from tests.support.disks import small_disk
from tests.support.federation import UID, Crash, Hooked, Lab, crash, outcome, wait_for
from tests.support.firewall import Firewall
from tests.support.s3 import s3_server
from tests.support.specs import synthetic_sites

pytestmark = pytest.mark.slow

APFL = {"strategy": {"name": "apfl"}}
RATE = "training.optimizer.learningRate"


@pytest.fixture
def pair(make_lab):
    """A lab, and the outcome that it has when nothing goes wrong."""

    def make(**fields):
        calm = make_lab("calm", **fields)
        calm.run()
        return make_lab(**fields), outcome(calm.folder)

    return make


def private(lab, site="south"):
    return lab.folder / "sites" / site / "experiments" / UID / "private"


def damage_newest(lab):
    max((lab.folder / "checkpoints/states").iterdir()).write_text("{")


def noting(rounds):
    def tap(site, message, answer):
        if (site, message.metadata.message_type) == ("north", TRAIN):
            order = records.body_of(message.content, Train)
            rounds.append((order.run, order.round))
        return answer(message)

    return tap


@pytest.mark.parametrize("strategy", ["fedprox", "fedsr", "fedmri", "fedbn", "fedavgm", "fedadam", "scaffold", "ditto"])
def test_every_strategy_resumes_bit_for_bit(pair, strategy):
    lab, calm = pair(strategy={"name": strategy}, rounds=3)
    lab.crash_after(2)
    lab.run()
    assert outcome(lab.folder) == calm
    assert not (lab.folder / "checkpoints").exists()


def test_a_damaged_checkpoint_falls_back_with_the_private_state_in_step(pair):
    (lab, calm), rounds = pair(**APFL), []
    lab.crash_after(3)
    damage_newest(lab)
    result = lab.run(noting(rounds))
    assert (outcome(lab.folder), rounds) == (calm, [(0, 3), (0, 4)])
    assert any("checkpoint was damaged" in warning for warning in result.warnings)


@pytest.mark.parametrize("damaged", [1, RETAINED])
def test_checkpoints_that_are_damaged_after_the_test_do_not_block_the_result(pair, monkeypatch, damaged):
    lab, calm = pair(**APFL)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(app, "publish", lambda *arguments: crash())
        lab.run()
    for file in sorted((lab.folder / "checkpoints/states").iterdir())[-damaged:]:
        file.write_text("{")
    lab.run()
    assert outcome(lab.folder) == calm


@pytest.mark.parametrize("how", ["gone", "one bit"])
def test_lost_private_state_is_reported_and_a_restored_volume_resumes(pair, tmp_path, how):
    lab, calm = pair(**APFL)
    lab.crash_after(2)
    shutil.copytree(private(lab), tmp_path / "backup")
    for file in private(lab).iterdir():
        data = file.read_bytes()
        file.unlink() if how == "gone" else file.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    with pytest.raises(FedwrightError, match="site south: its stored state is missing or damaged") as caught:
        lab.run()
    assert caught.value.reason == "StateLost"
    shutil.copytree(tmp_path / "backup", private(lab), dirs_exist_ok=True)
    lab.run()
    assert outcome(lab.folder) == calm


def test_changed_data_is_refused_on_resuming(make_lab):
    make_lab().crash_after(1)
    lab = make_lab(sites=[*synthetic_sites("north"), *synthetic_sites("south", images=64)])
    with pytest.raises(FedwrightError, match="site south: its images or labels have changed") as caught:
        lab.run()
    assert (caught.value.reason, caught.value.exit_status) == ("DataChanged", EXIT_BAD_INPUT)


def test_retention_is_bounded_at_the_server_and_at_a_site(make_lab):
    lab, counts = make_lab(rounds=20, strategy={"name": "scaffold"}), []

    def count():
        folders = [lab.folder / "checkpoints/states", lab.folder / "checkpoints/files", private(lab)]
        counts.append([len(list(folder.iterdir())) for folder in folders])

    lab.tracker = Hooked(dict.fromkeys(range(1, 21), count))
    lab.run()
    states, files, private_states = map(max, zip(*counts, strict=True))
    assert states == RETAINED
    assert files <= 3 * RETAINED + 1  # of each: the model, the best model and the strategy's state; and the sites
    assert private_states <= 2 * RETAINED + 1  # of each: the last and the best; and the round under way


def test_a_round_whose_upload_is_lost_is_not_trained_twice(pair, monkeypatch):
    (lab, calm), trained, train = pair(**APFL), [], Trainer.train

    def counted(self, round, received):
        trained.append((self.site, round))
        if trained.count(("south", 2)) == 1 and trained[-1] == ("south", 2):
            firewall.cut()
        return train(self, round, received)

    monkeypatch.setattr(Trainer, "train", counted)
    with lab.hub() as grid, Firewall(lab.address) as firewall:
        sites = [lab.start_site("north"), dataclasses.replace(lab, address=firewall.address).start_site("south")]
        lab.serve(grid)
        grid.finish(True)
        for site in sites:
            site.join(30)
    assert (len(trained), grid.streams_opened(3), outcome(lab.folder)) == (8, 2, calm)


@pytest.mark.parametrize("old_has_sites", [True, False])
def test_a_second_live_server_cannot_corrupt_the_result(pair, old_has_sites):
    old, calm = pair(**APFL)
    new = dataclasses.replace(old, address=free_address())
    paused, replaced = threading.Event(), threading.Event()
    old.tracker = Hooked({2: lambda: (paused.set(), replaced.wait(120))})
    with ThreadPoolExecutor(1) as pool, old.hub() as old_grid, Firewall(old.address) as firewall:
        sites = [dataclasses.replace(old, address=firewall.address).start_site(site) for site in ("north", "south")]
        running = pool.submit(old.serve, old_grid)
        assert paused.wait(120)
        if not old_has_sites:
            firewall.blocked = True
            firewall.cut()
        new.tracker = Hooked({1: lambda: (replaced.set(), running.exception(120))})
        new.run()
        old_grid.finish(False)
        firewall.blocked = False
        for site in sites:
            site.join(30)
    assert isinstance(running.exception(), Superseded)
    assert outcome(new.folder) == calm


def test_an_interrupted_study_repeats_no_finished_round_and_builds_no_model_again(pair, monkeypatch):
    search = {"over": [{"field": RATE, "values": [0.001, 0.01]}]}
    study = {"baselines": ["local"], "strategies": [{"name": "fedbn"}], "search": search, "newcomers": True}
    (lab, calm), rounds = pair(rounds=2, study=study), []
    for count in (1, 2, 1, 3, 2, 2):
        lab.crash_after(count, noting(rounds))
        monkeypatch.setattr(InitialModels, "ask", None)
    lab.run(noting(rounds))
    assert len(rounds) == len(set(rounds)) == 2 * 5
    assert outcome(lab.folder) == calm


def test_a_trial_that_diverges_does_not_end_a_study(make_lab, monkeypatch):
    rates = Trainer.rates
    monkeypatch.setattr(
        Trainer, "rates", lambda self, n: rates(self, n) * (1e38 if self.steps.learning_rate == 1 else 1)
    )
    result = make_lab(rounds=2, study={"search": {"over": [{"field": RATE, "values": [1, 0.01]}]}}).run()
    assert result.runs[0].settings["searched"] == {RATE: 0.01}
    assert sum("diverged" in warning for warning in result.warnings) == 1
    with pytest.raises(FedwrightError) as caught:
        make_lab("all", study={"search": {"over": [{"field": RATE, "values": [1]}]}}).run()
    assert caught.value.reason == "Diverged"


@pytest.mark.parametrize(
    ("folder", "reason"),
    [("sites/south", "StateUnwritable"), ("checkpoints", "StorageFull"), ("scratch", "ScratchFull")],
)
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(pair, on_disk, tmp_path, folder, reason):
    (lab, calm), rounds = pair(**APFL), []
    with small_disk(tmp_path / "disk") as disk:
        (disk.path / "used").mkdir()
        (lab.folder / folder).parent.mkdir(parents=True)
        (lab.folder / folder).symlink_to(disk.path / "used")
        lab.tracker = Hooked({2: disk.fill})
        with pytest.raises(FedwrightError, match=r"free space|free some space|make room") as caught:
            lab.run()
        disk.make_room()
        lab.tracker = Tracker()
        lab.run(noting(rounds))
        assert (caught.value.reason, rounds[0], outcome(lab.folder)) == (reason, (0, 3), calm)


def test_a_store_that_is_away_at_the_start_and_in_mid_run_is_waited_for(make_lab, tmp_path):
    with s3_server(tmp_path / "s3") as s3, Firewall(f"{s3.host}:{s3.port}") as firewall, ThreadPoolExecutor(2) as pool:
        secret = s3.credentials(tmp_path / "secret", AWS_ENDPOINT_URL=f"http://{firewall.address}")
        place = {"results": f"s3://{s3.bucket('models')}/run", "credentials": secret}

        class InBucket(Lab):
            def server_launch(self):
                return super().server_launch().model_copy(update=place)

        def outage():
            s3.stop()
            pool.submit(lambda: (time.sleep(5), s3.start()))

        lab, calm = make_lab(kind=InBucket, **APFL), make_lab("calm", **APFL).run()
        lab.tracker, firewall.blocked = Hooked({2: outage}), True
        running = pool.submit(lab.run)
        assert "does not answer" in wait_for(lambda: lab.tracker.progress.warnings)[0]
        firewall.blocked = False
        result = running.result(400)
        assert (result.files["model.safetensors"], result.warnings) == (calm.files["model.safetensors"], calm.warnings)
        s3.credentials(secret, AWS_SECRET_ACCESS_KEY="wrong")
        with pytest.raises(FedwrightError) as caught:
            lab.run()
        assert caught.value.reason == "StorageCredentialsRefused"

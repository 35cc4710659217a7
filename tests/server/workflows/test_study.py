"""A study's run list, end to end over the real transport."""

import pytest
from safetensors.numpy import load, load_file

from fedwright.api.messages.protocol import EVALUATE, TRAIN, Evaluate, Train, Trained
from fedwright.inference.model_file import read_card
from fedwright.server.progress import Tracker
from fedwright.transport import records
from tests.support.federation import UID, Lab
from tests.support.specs import synthetic_sites, tiny_spec

pytestmark = pytest.mark.slow

RATE = "training.optimizer.learningRate"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    sites = synthetic_sites()
    sites[0]["shareLocalModel"] = True
    spec = tiny_spec(
        sites=sites,
        training={"rounds": 2, "batchSize": 16},
        study={
            "baselines": ["local", "centralized"],
            "strategies": [{"name": "fedavg"}, {"name": "apfl"}, {"name": "fedbn"}],
            "folds": 2,
            "newcomers": True,
            "search": {"over": [{"field": RATE, "values": [1e-6, 1e-2]}]},
        },
    )
    lab, log = Lab(spec, tmp_path_factory.mktemp("study")), []

    def tap(site, message, answer):
        log.append((site, message))
        return answer(message)

    return lab, lab.run(tap), log


def runs_of(result, **fields):
    return [run for run in result.runs if all(getattr(run, name) == value for name, value in fields.items())]


def test_every_arm_runs_on_every_fold(study):
    _, result, _ = study
    arms = [("local", "north", None), ("local", "south", None), ("centralized", None, None)]
    arms += [("federated", None, name) for name in ("fedavg", "apfl", "fedbn")]
    assert [(run.fold, run.arm, run.site, run.strategy) for run in result.runs] == [
        (fold, *arm) for fold in (0, 1) for arm in arms
    ]


def test_all_arms_test_the_same_patients_and_the_folds_cover_everyone(study):
    _, result, _ = study
    for site, data in result.data.items():
        supports = [
            {
                tuple(map(sum, run.test.sites[site].confusion))
                for run in runs_of(result, fold=fold)
                if site in run.test.sites
            }
            for fold in (0, 1)
        ]
        assert [len(each) for each in supports] == [1, 1]
        assert sum(sum(each.pop()) for each in supports) == data.images


def test_a_local_baseline_travels_only_with_its_sites_consent(study):
    _, result, _ = study
    assert [set(run.test.sites) for run in runs_of(result, arm="local", fold=0)] == [{"north", "south"}, {"south"}]


def test_personalised_strategies_report_their_global_model_or_newcomers(study):
    _, result, _ = study
    reported = {
        run.strategy: (run.personal, run.global_test is not None, run.newcomer_test and set(run.newcomer_test.sites))
        for run in runs_of(result, arm="federated")
    }
    assert reported == {
        "fedavg": (False, False, None),
        "apfl": (True, True, None),
        "fedbn": (True, False, {"north", "south"}),
    }


def test_validation_chooses_one_trial_and_only_that_is_tested(study):
    _, result, log = study
    for run in result.runs:
        (chosen,) = (trial for trial in run.trials if trial.chosen)
        assert [trial.values[RATE] for trial in run.trials] == [1e-6, 1e-2]
        (other,) = (trial.validation for trial in run.trials if not trial.chosen)
        assert chosen.validation.loss <= other.loss or chosen.validation.auc > other.auc
        assert run.settings["searched"] == chosen.values
    orders = [(site, records.body_of(m.content, Evaluate)) for site, m in log if m.metadata.message_type == EVALUATE]
    tests = [order for site, order in orders if (site, order.split, order.variant) == ("north", "test", "own")]
    assert len(tests) == len({order.run for order in tests}) == 2 * 5


def test_a_model_that_was_validated_whole_is_stored_before_a_personalised_one(study):
    lab, result, _ = study
    (stored,) = runs_of(result, stored=True)
    assert (stored.arm, stored.strategy, stored.fold) == ("federated", "fedavg", 0)
    assert read_card(lab.folder / "model.safetensors").complete


def test_a_model_that_clearly_beats_the_first_listed_is_stored(tmp_path):
    strategies = [{"name": "fedavgm", "settings": {"serverRate": 0}}, {"name": "fedavg"}, {"name": "fedprox"}]
    training, shown = {"rounds": 2, "localEpochs": 12, "optimizer": {"learningRate": 0.01}}, []

    class Watched(Tracker):
        def update(self, **fields):
            super().update(**fields)
            shown.append(self.progress)

    spec = tiny_spec(training=training, sites=synthetic_sites(images=240), study={"strategies": strategies, "folds": 2})
    lab = Lab(spec, tmp_path, tracker=Watched())
    result = lab.run()
    for progress in (each for each in shown if each.latest and each.phase != "Succeeded"):
        assert progress.latest.value == result.runs[progress.run - 1].rounds[progress.round - 1].validation.auc

    def mean_validation(strategy):
        return sum(run.rounds[run.best_round - 1].validation.auc for run in runs_of(result, strategy=strategy))

    (stored,) = runs_of(result, stored=True)
    assert (stored.arm, stored.fold) == ("federated", 0)
    assert stored.strategy != "fedavgm" and mean_validation(stored.strategy) > mean_validation("fedavgm")
    assert load_file(lab.folder / "model.safetensors")


def test_scaffolds_control_is_the_mean_over_the_folds_training_images(tmp_path):
    seen = {}

    def tap(site, message, answer):
        reply = answer(message)
        if message.metadata.message_type == TRAIN and records.body_of(message.content, Train).run == 0:
            if message.metadata.group_id == "1":
                seen[site] = (
                    records.body_of(reply.content, Trained).images,
                    load(records.bytes_of(reply.content, "weights")),
                )
            else:
                seen["server"] = load(records.bytes_of(message.content, "broadcast"))
        return reply

    Lab(tiny_spec(strategy={"name": "scaffold"}, training={"rounds": 2}, study={"folds": 2}), tmp_path).run(tap)
    (m, north), (n, south), name = seen["north"], seen["south"], "control_change/head.weight"
    assert seen["server"]["head.weight"] == pytest.approx((m * north[name] + n * south[name]) / (m + n), abs=1e-6)


def test_sites_keep_their_own_models(study):
    lab, _, _ = study
    names = {file.name for file in (lab.folder / "sites/south/experiments" / UID).glob("model*")}
    assert names == {f"model-plugin-tiny-{arm}.safetensors" for arm in ("local", "apfl", "fedbn")}

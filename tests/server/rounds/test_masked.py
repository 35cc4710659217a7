"""Secure aggregation between the real server and sites."""

import numpy as np
import pytest
from flwr.app import Message
from safetensors.numpy import load, load_file, save

from fedwright.api.messages.protocol import MASK, TRAIN, PeerKeys, Train
from fedwright.common.errors import FedwrightError
from fedwright.privacy.secure_aggregation import masks as words
from fedwright.server.rounds.loop import Rounds
from fedwright.site.app import SiteApp
from fedwright.site.dataset import SiteDataset
from fedwright.site.worker import Worker
from fedwright.transport import records
from tests.support.federation import Crash, outcome
from tests.support.messages import first_model

pytestmark = pytest.mark.slow

SITES = [{"name": name, "data": {"synthetic": {"images": n}}} for name, n in [("a", 40), ("b", 60), ("c", 90)]]
MASKED = {"sites": SITES, "privacy": {"secureAggregation": True}}


def changing_updates(monkeypatch, change):
    """As if training had given `change(site, tensors)`."""
    train = Worker.train

    def changed(worker, *arguments):
        answer, upload = train(worker, *arguments)
        return answer, save(change(worker._launch.site, load(upload)))

    monkeypatch.setattr(Worker, "train", changed)


@pytest.mark.parametrize("strategy", ["fedavg", "scaffold", "fedavgm", "fedbn"])
def test_the_model_is_the_unmasked_run_s(make_lab, strategy):
    labs = [
        make_lab(name, 1, strategy={"name": strategy}, **on) for name, on in [("a", {"sites": SITES}), ("b", MASKED)]
    ]
    for lab in labs:
        lab.run()
    plain, masked = (load_file(lab.folder / "model.safetensors") for lab in labs)
    assert plain.keys() == masked.keys()
    for name in plain:
        np.testing.assert_allclose(masked[name], plain[name], rtol=0, atol=1e-5, strict=True)


def test_no_reply_holds_a_site_s_tensors_in_a_study_with_local_baselines(make_lab):
    sent = []

    def tap(site, message, answer):
        reply = answer(message)
        sent.extend(load(records.bytes_of(reply.content, "weights") or save({})).items())
        return reply

    result = make_lab(rounds=2, study={"baselines": ["local"]}, **MASKED).run(tap)
    assert [run.arm for run in result.runs] == ["local"] * 3 + ["federated"]
    numbers = [tensor for name, tensor in sent if not words.is_counter(name)]
    assert numbers and all(tensor.dtype.kind == "u" for tensor in numbers)
    assert len({tensor.tobytes() for tensor in numbers}) == len(numbers)  # no mask is used twice
    assert np.unpackbits(np.concatenate([each.reshape(-1).view(np.uint8) for each in numbers])).mean() == pytest.approx(
        0.5, abs=0.01
    )


def test_a_restarted_site_and_a_crashed_server_change_nothing_even_if_training_differs(make_lab, monkeypatch, on_disk):
    """Training a round again gives other numbers here, as on a GPU. Those must never enter a second sum."""
    calm, lab = make_lab("calm", 3, **MASKED), make_lab("hit", 3, **MASKED)
    calm.run()
    again, masks, restarted = set(), [], {}

    def tap(site, message, answer):
        kind, number = message.metadata.message_type, message.metadata.group_id
        if kind == MASK:
            masks.append((site, number))
        if (site, kind, number) == ("c", MASK, "1") and not restarted:
            tls = lab.credentials("site", site).write(lab.folder / "restarted")
            restarted["app"] = SiteApp(lab.site_launch(site).model_copy(update={"certificates": tls})).app
            again.add(site)
        reply = answer(message, restarted.get("app") if site == "c" else None)
        if (site, kind, number) == ("c", TRAIN, "1"):
            again.discard(site)
        return reply

    changing_updates(monkeypatch, lambda site, found: {k: np.asarray(v + (site in again)) for k, v in found.items()})
    lab.crash_after(2, tap)
    assert masks.count(("a", "1")) == 3  # the update twice, and the statistics
    # The checkpoint of round 2 is lost, so the server has had one sum of that round and now gets a second.
    max((lab.folder / "checkpoints/states").iterdir()).unlink()
    again.add("b")

    def only_round_two(site, message, answer):
        if message.metadata.group_id == "3":
            again.clear()
        return answer(message)

    lab.run(only_round_two)
    assert outcome(lab.folder) == outcome(calm.folder)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_site_checks_its_own_update_before_masking(make_lab, monkeypatch, value):
    def spoil(site, found):
        return {k: np.full_like(v, value) if site == "b" and v.ndim == 4 else v for k, v in found.items()}

    changing_updates(monkeypatch, spoil)
    with pytest.raises(FedwrightError, match="site b") as raised:
        make_lab(**MASKED).run()
    assert raised.value.reason == "Diverged"


def test_updates_that_are_all_past_the_range_of_masking_are_refused(make_lab, monkeypatch):
    changing_updates(monkeypatch, lambda _, found: {k: v + 1000 if v.ndim == 4 else v for k, v in found.items()})
    with pytest.raises(FedwrightError) as raised:
        make_lab(**MASKED).run()
    assert raised.value.reason == "Diverged"


def test_a_site_masks_only_with_everyone(make_lab):
    def tap(site, message, answer):
        if (site, message.metadata.message_type) == ("a", MASK):
            peer_keys = records.body_of(message.content, PeerKeys)
            fewer = peer_keys.model_copy(update={"adverts": {"a": peer_keys.adverts["a"]}})
            return answer(Message(records.content(fewer), 2, MASK))
        return answer(message)

    with pytest.raises(FedwrightError, match="site a") as raised:
        make_lab(**MASKED).run(tap)
    assert raised.value.reason == "MessageRefused"


def test_with_differential_privacy_a_repeated_round_gives_the_same_sum_at_no_cost(make_lab, monkeypatch):
    privacy = MASKED["privacy"] | {"differential": {"epsilon": 3}}
    lab = make_lab(rounds=2, sites=SITES, privacy=privacy, strategy={"name": "scaffold"})
    models, validate = [], Rounds._validate

    def dying(rounds, number, trained):
        models.append(rounds._weights)
        if len(models) == 2:
            raise Crash
        return validate(rounds, number, trained)

    monkeypatch.setattr(Rounds, "_validate", dying)
    with pytest.raises(Crash):
        lab.run()
    result = lab.run()
    assert len(models) == 3 and models[0] != models[1] == models[2]
    assert [2.98 < result.privacy[site].epsilon <= 3 for site in "abc"] == [True] * 3


def test_masks_that_do_not_cancel_give_no_model(make_lab, monkeypatch):
    mask = words.mask
    monkeypatch.setattr(words, "mask", lambda *arguments: mask(*arguments[:-1], arguments[-1][:1]))
    with pytest.raises(FedwrightError, match="masks do not cancel"):
        make_lab(**MASKED).run()


def test_a_second_experiment_on_the_same_data_sends_other_updates_and_a_restart_does_not(make_lab):
    lab = make_lab(**MASKED)
    model = first_model(lab.spec).weights

    def update(uid):
        launch = lab.site_launch("a").model_copy(update={"uid": uid})
        order = Train(run=0, round=1, state=None, epoch=0, keep=[])
        return Worker(launch, [SiteDataset(launch)]).train(order, model, None)[1]

    first, second, third = map(update, "123")
    assert len({first, second, third}) == 3
    assert [update("1"), update("2")] == [first, second]

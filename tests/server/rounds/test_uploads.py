"""Updates that would harm the global model."""

import json

import numpy as np
import pytest
from flwr.app import Error, Message
from safetensors.numpy import load, load_file, save

from fedwright.api.messages.protocol import DESCRIBE, SHARE, TRAIN
from fedwright.common.errors import FedwrightError
from fedwright.transport import records
from tests.support.federation import outcome
from tests.support.specs import synthetic_sites

pytestmark = pytest.mark.slow


def tensors(change):
    def spoil(body, weights):
        found = load(weights)
        name = next(name for name in sorted(found) if found[name].ndim == 4)
        changed = change(found.pop(name).copy())
        return body, save(found if changed is None else found | {name: changed})

    return spoil


def one(value):
    def change(tensor):
        tensor.flat[-1] = value
        return tensor

    return tensors(change)


def fields(**changes):
    return lambda body, weights: (body | changes, weights)


FAULTS = {
    "NaN": (one(np.nan), "Diverged"),
    "infinity": (one(-np.inf), "Diverged"),
    "a loss that is not finite": (fields(loss=None), "Diverged"),
    "a shape that would broadcast": (tensors(lambda tensor: tensor[:1]), "UpdateRefused"),
    "another type": (tensors(lambda tensor: tensor.astype(np.float16)), "UpdateRefused"),
    "a missing tensor": (tensors(lambda tensor: None), "UpdateRefused"),
    "too many bytes": (tensors(lambda tensor: np.zeros(1 << 20, np.float32)), "UpdateRefused"),
    "too many tensors": (lambda body, _: (body, save({str(n): np.zeros(0) for n in range(320)})), "UpdateRefused"),
    "a pickle": (lambda body, _: (body, b"\x80\x04N."), "UpdateRefused"),
    "no tensors": (lambda body, _: (body, None), "UpdateRefused"),
    "negative images": (fields(images=-5), "UpdateRefused"),
    "more images than it has": (fields(images=10**6), "UpdateRefused"),
    "a loss that would overflow": (fields(loss=1e308), "UpdateRefused"),
}


def spoiling(spoil, kind=TRAIN):
    def tap(site, message, answer):
        reply = answer(message)
        if (site, message.metadata.message_type) != ("south", kind):
            return reply
        body, weights = spoil(json.loads(reply.content["body"]["json"]), records.bytes_of(reply.content, "weights"))
        return Message(records.content(json.dumps(body), weights=weights), reply_to=message)

    return tap


@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_update_is_refused_and_attributed(make_lab, request, fault, spooled):
    if spooled:
        request.getfixturevalue("on_disk")
    spoil, reason = FAULTS[fault]
    lab = make_lab()
    with pytest.raises(FedwrightError, match=r"^site south: ") as caught:
        lab.run(spoiling(spoil))
    assert (caught.value.reason, caught.value.site) == (reason, "south")
    assert not (lab.folder / "model.safetensors").exists()


def test_with_a_quorum_the_model_is_that_of_the_sound_sites(make_lab):
    lab, alone = make_lab(minSites=1), make_lab("alone", sites=synthetic_sites("north"))
    result = lab.run(spoiling(one(np.nan)))
    alone.run()
    assert [each.missed for each in result.runs[0].rounds] == [["south"]] * 4
    assert any("south missed rounds" in warning and "NaN" in warning for warning in result.warnings)
    assert all(np.isfinite(tensor).all() for tensor in load_file(lab.folder / "model.safetensors").values())
    assert outcome(lab.folder)["model.safetensors"] == outcome(alone.folder)["model.safetensors"]


def test_a_description_without_a_split_is_refused(make_lab):
    def spoil(body, weights):
        del body["data"]["splits"]["train"]
        return body, None

    with pytest.raises(FedwrightError, match="site south: its answer was refused"):
        make_lab().run(spoiling(spoil, DESCRIBE))


def test_a_bad_local_baseline_is_blamed_on_the_site_that_shares_it(make_lab):
    sites = [site | {"shareLocalModel": True} for site in synthetic_sites()]
    with pytest.raises(FedwrightError, match=r"^site south: .*NaN"):
        make_lab(rounds=1, sites=sites, study={"baselines": ["local"]}).run(spoiling(one(np.nan), SHARE))


def test_an_error_that_is_no_fixed_code_is_not_repeated(make_lab):
    def tap(site, message, answer):
        return Message(Error(0, "patient 4711"), reply_to=message)

    with pytest.raises(FedwrightError) as caught:
        make_lab().run(tap)
    assert caught.value.reason == "SiteCrashed"
    assert "4711" not in str(caught.value)

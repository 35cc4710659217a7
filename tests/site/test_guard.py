import pytest

from fedwright.api.messages.protocol import Evaluate, Instruction, Stamp, Train
from fedwright.common.errors import SiteCode, SiteError
from fedwright.site.guard import Guard
from fedwright.storage.state_volume import Volume
from tests.support.specs import synthetic_sites, tiny_spec

LOCAL, CENTRALIZED, FEDERATED, WITHOUT_NORTH = range(4)


def guard(folder, site="north"):
    north, south = synthetic_sites()
    study = {"baselines": ["local", "centralized"], "strategies": [{"name": "fedbn"}], "newcomers": True}
    spec = tiny_spec(sites=[north, south | {"shareLocalModel": True}], study=study)
    return Guard(spec, "class", site, Volume(folder, "uid"))


def stamp(run=FEDERATED, round=1, epoch=1):
    return Stamp(epoch=epoch, run=run, round=round)


def train(run=FEDERATED, round=2, state=None):
    return "train", Train(run=run, round=round, state=state, epoch=1, keep=[])


def evaluate(run=FEDERATED, round=3, state=None, split="test", **fields):
    return "evaluate", Evaluate(run=run, round=round, state=state, split=split, **fields)


def share(run=LOCAL):
    return "share", Instruction(run=run, round=1, state=stamp(run))


REFUSED = {
    "an extra round": ("north", train(round=4)),
    "round 0": ("north", train(round=0)),
    "an unknown run": ("north", train(run=99)),
    "another run's state": ("north", train(state=stamp(LOCAL))),
    "a state from the future": ("north", train(state=stamp(round=2))),
    "training the pooled arm": ("north", train(CENTRALIZED)),
    "training as the newcomer": ("north", train(WITHOUT_NORTH)),
    "validating as the newcomer": ("north", evaluate(WITHOUT_NORTH, split="validation")),
    "a test in another's newcomer run": ("south", evaluate(WITHOUT_NORTH)),
    "a visitor that is not shared": ("south", evaluate(LOCAL, variant="visitor", source="north")),
    "a second test under another name": ("north", evaluate(source="south")),
    "sharing without consent": ("north", share()),
    "sharing a federated run's private part": ("south", share(FEDERATED)),
}
ALLOWED = [
    ("north", train(round=3, state=stamp())),
    ("_pooled", train(CENTRALIZED)),
    ("north", evaluate(WITHOUT_NORTH, variant="newcomer")),
    ("north", evaluate(LOCAL, variant="visitor", source="south")),
    ("south", share()),
]


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_outside_the_spec_is_refused(tmp_path, case):
    site, (kind, order) = REFUSED[case]
    with pytest.raises(SiteError) as caught:
        getattr(guard(tmp_path, site), kind)(order)
    assert caught.value.code is SiteCode.MESSAGE_REFUSED


def test_what_the_spec_calls_for_is_allowed(tmp_path):
    for site, (kind, order) in ALLOWED:
        assert getattr(guard(tmp_path, site), kind)(order).index == order.run


def test_the_test_images_judge_one_model_even_across_restarts(tmp_path):
    first, same, other = stamp(), stamp(epoch=2), stamp(epoch=3)
    for each, data in ((first, b"private"), (same, b"private"), (other, b"other")):
        Volume(tmp_path, "uid").save_private(each, data, [first, same])
    for each in (first, first, same):
        guard(tmp_path).claim_test(evaluate(state=each)[1], b"weights")
    for (_, order), weights in [
        (evaluate(state=first), b"other weights"),
        (evaluate(state=other), b"weights"),
        (evaluate(state=first, calibration={"threshold": 0.3}), b"weights"),
    ]:
        with pytest.raises(SiteError, match="already judged"):
            guard(tmp_path).claim_test(order, weights)

"""That one site cannot wreck the others' model."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from fedwright.api.messages.protocol import Change
from fedwright.api.planning.plan import plan
from fedwright.strategies.proportion import outliers
from tests.support.specs import synthetic_sites, tiny_spec


def sites_with(names, rates, **optimizer):
    own = {name: {"training": {"optimizer": {"learningRate": rate, **optimizer}}} for name, rate in rates.items()}
    return [site | own.get(site["name"], {}) for site in synthetic_sites(*names)]


def found(lengths, images=None, rates=None):
    run = plan(tiny_spec(sites=sites_with(lengths, rates or {})), "class")[0].first
    changes = {site: Change(length=length, start=100) for site, length in lengths.items()}
    return outliers(changes, dict.fromkeys(lengths, 160) | (images or {}), run.steps)


def test_an_update_is_judged_against_the_other_sites():
    assert found({"a": 5, "b": 5000}, rates={"b": 10}) == {"b": 0.001}
    assert found({"a": 5, "b": 8, "c": 800}) == {"c": 0.01}
    assert found({"a": 5, "b": 5000}, images={"b": 1600}) == {"b": pytest.approx(0.0001)}


def test_what_sound_sites_do_is_in_proportion():
    assert not found({"a": 5000})
    assert not found({"a": 0, "b": 15}), "a site that has learnt its data hardly moves"
    assert not found({"a": 0, "b": 50, "c": 60}), "one idle site among three"
    assert not found({"a": 3, "b": 150}, images={"b": 80_000}), "a large site takes more steps"
    assert not found({"a": 0.1, "b": 50}, rates={"a": 1e-6}), "a low rate at one site is not the other's fault"


def largest_weight(lab):
    return max(np.abs(each).max() for each in load_file(lab.folder / "model.safetensors").values() if each.ndim > 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "rate", "optimizer", "fields"),
    [
        ("ab", 10, "adamw", {}),
        ("ab", 0.1, "adamw", {}),
        ("ab", 10, "sgd", {}),
        ("abc", 10, "adamw", {"strategy": {"name": "median"}}),
        ("abc", 10, "adamw", {"privacy": {"secureAggregation": True}}),
    ],
)
def test_a_site_with_a_wild_learning_rate_is_named_and_does_no_harm(make_lab, names, rate, optimizer, fields):
    calm = make_lab("calm", 2, sites=sites_with(names, {}), **fields)
    lab = make_lab("hit", 2, sites=sites_with(names, {"b": rate}, name=optimizer), **fields)
    expected, result = calm.run(), lab.run()
    named = [warning.split()[1] for each in (expected, result) for warning in each.warnings if "proportion" in warning]
    assert named == ["b"]
    assert result.runs[0].rounds[0].missed == ([] if "privacy" in fields else ["b"])
    assert result.runs[0].rounds[-1].validation.loss < 1.2 * expected.runs[0].rounds[-1].validation.loss
    assert largest_weight(lab) < 2 * largest_weight(calm)

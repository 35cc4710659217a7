"""A regression's results without training: simulated errors, put through the real tallies and metrics."""

import numpy as np

from fedwright.results.comparisons import compare
from fedwright.tasks.regression.scoring import SCORING
from fedwright.tasks.regression.tally import ValueCounter
from fedwright.tasks.regression.targets import Moments
from tests.support.results import make_result

AGE = {"age": (60.0, 12.0)}
"""Each target's mean and standard deviation."""


def _tally(targets, patients, noise, seed, min_count=0):
    """Two images a patient. The answers are too high by a tenth of the spread, and `noise` is in its units too."""
    (means, scales), random = np.array([*targets.values()]).T, np.random.default_rng(seed)
    truth = np.repeat(random.normal(means, scales, (patients, len(means))), 2, axis=0)
    counter = ValueCounter(means, scales)
    counter.add(truth + scales * random.normal(0.1, noise, truth.shape), truth, np.arange(len(truth)) // 2)
    return counter.tally(noise**2, min_count=min_count)


def regression(targets=AGE, sites=None, noise=lambda *_: 0.4, min_count=0, **options):
    """`sites` gives each site's test patients, and `noise` goes by the arm and the site."""
    sites = sites or {"north": 200, "south": 40}
    result, runs = make_result(sites, **options), []
    for seed, run in enumerate(result.runs):
        tallies = {
            site: _tally(targets, sites[site], noise(run.arm, site), [seed, sites[site]], min_count)
            for site in run.test.sites
        }
        rounds = [each.model_copy(update={"validation": SCORING.validate(tallies)}) for each in run.rounds]
        changes = {
            "head": "values",
            "selected_by": "mae",
            "rounds": rounds,
            "test": SCORING.score(tallies),
        }
        runs.append(run.model_copy(update=changes))
    means, scales = np.array([*targets.values()]).T
    moments = Moments(images=100, mean=[*means], variance=[*scales**2])
    splits = {"train": [100], "validation": [20], "test": [20]}
    data = {site: each.model_copy(update={"splits": splits, "details": moments}) for site, each in result.data.items()}
    result = result.model_copy(update={"classes": [*targets], "runs": runs, "data": data})
    return result.model_copy(update={"comparisons": compare(result)})

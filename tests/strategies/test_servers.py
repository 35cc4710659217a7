"""The strategies' server halves."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.catalog import STRATEGIES
from fedwright.api.messages.protocol import Trained
from fedwright.server.checkpoints.state import Layout
from fedwright.server.federation import Reply
from fedwright.server.rounds.aggregation import Aggregation
from fedwright.server.rounds.encodings import Encoding
from fedwright.strategies import server_half
from fedwright.transport import records

LAYOUT = Layout(shared={"w": ("F32", [4]), "variance": ("F32", [4])}, trainable=["w"], complete=True, personal=False)
SITES = ["a", "b", "c", "d", "e"]


def two_rounds(name, seed, arrivals):
    """The bytes of the model and of the strategy's state."""
    defaults = {key: setting.default for key, setting in STRATEGIES[name].settings.items()}
    aggregator = server_half(name)(defaults, LAYOUT.trainable, 50)
    described = dict.fromkeys(SITES, SimpleNamespace(data=SimpleNamespace(images=10)))
    federation = SimpleNamespace(limit_uploads=lambda size: None, descriptions=described)
    aggregation = Aggregation(aggregator, LAYOUT, federation, Encoding())
    random, names = np.random.default_rng(seed), [*LAYOUT.shared, *aggregator.extra_uploads()]
    model = safetensors.numpy.save({key: np.zeros(4, np.float32) for key in LAYOUT.shared})
    for round, order in enumerate(arrivals, 1):
        replies = {}
        for site, huge in zip(SITES, [1e18, 0, -1e18, 0, 0], strict=True):  # even float64 sums depend on their order
            tensors = {key: (huge + random.normal(size=4)).astype(np.float32) for key in names}
            answer = Trained(fingerprint="", images=10, loss=1.0, seconds=0)
            content = records.content(answer, weights=safetensors.numpy.save(tensors))
            replies[site] = Reply(site, answer, SimpleNamespace(content=content))
        aggregation.begin_round(model)
        for site in order:
            aggregation.check_upload(replies[site])
        model = aggregation.aggregate(round, dict.fromkeys(order, 10))
    return model, safetensors.numpy.save(aggregator.state)


@pytest.mark.parametrize("name", ["fedavg", *(name for name, entry in STRATEGIES.items() if entry.aggregates)])
@settings(derandomize=True, max_examples=12, deadline=None)
@given(seed=st.integers(0, 1000), arrivals=st.tuples(st.permutations(SITES), st.permutations(SITES)))
def test_arrival_order_cannot_matter(name, seed, arrivals):
    assert two_rounds(name, seed, arrivals) == two_rounds(name, seed, [SITES, SITES])


def test_no_server_half_imports_torch():
    code = (
        "import sys; from fedwright.strategies import STRATEGIES, server_half; "
        "[*map(server_half, STRATEGIES)]; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

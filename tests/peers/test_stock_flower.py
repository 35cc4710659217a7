"""The server and the site are ordinary Flower apps: on Flower's own runtime they train the same model."""

import pytest
import safetensors.numpy

from benchmarks.lab import can_isolate, isolated
from benchmarks.peers.superlink import run_app
from tests.support.federation import Lab
from tests.support.specs import read_result, tiny_spec

SERVER = """
import os
from fedwright.api.messages.launch import ServerLaunch
from fedwright.server.app import server_app
from fedwright.server.progress import Tracker

app = server_app(ServerLaunch.model_validate_json(os.environ["LAUNCH"]), Tracker())
"""
SITE = """
import os
from fedwright.api.messages.launch import SiteLaunch
from fedwright.site.app import SiteApp

app = SiteApp(SiteLaunch.model_validate_json(os.environ["LAUNCH"])).app
"""


def stored_tensors(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    return {name: (tensor.dtype, tensor.shape, tensor.tobytes()) for name, tensor in tensors.items()}


@pytest.mark.slow
def test_a_stock_superlink_trains_the_same_model_bit_for_bit(tmp_path):
    if not can_isolate():
        pytest.skip("stock Flower: `unshare` and `ip` cannot make a loopback-only network namespace here")
    spec = tiny_spec(training={"rounds": 1, "batchSize": 16})
    stock, own = Lab(spec, tmp_path / "stock"), Lab(spec, tmp_path / "own")

    isolated(
        run_app,
        server=SERVER,
        site=SITE,
        server_environment={"LAUNCH": stock.server_launch().model_dump_json()},
        site_environments=[{"LAUNCH": stock.site_launch(site.name).model_dump_json()} for site in spec.sites],
        seconds=400,
    )
    own.run()

    assert stored_tensors(stock.folder) == stored_tensors(own.folder) != {}
    (on_stock,), (on_own,) = (read_result(lab.folder)["runs"] for lab in (stock, own))
    assert on_stock["test"] == on_own["test"]
    assert set(on_stock["test"]["sites"]) == {"north", "south"}

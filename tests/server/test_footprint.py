"""What a long experiment costs the network and the server."""

import dataclasses
from contextlib import closing

import psutil
import pytest
from flwr.app import Message

from fedwright.api.messages.protocol import TRAIN
from fedwright.transport.control import Control
from tests.support.federation import UID, Hooked, wait_for
from tests.support.firewall import Firewall

pytestmark = pytest.mark.slow

MODEL = {"name": "shufflenet", "pretrained": False}
MODEL_BYTES = 5_100_000


def answering_once(on_round=lambda number: None):
    """Sites that repeat their first answers, which costs no training."""
    answers = {}

    def tap(site, message, answer):
        kind = message.metadata.message_type
        if (site, kind) not in answers:
            answers[site, kind] = answer(message).content
        if (site, kind) == ("north", TRAIN):
            on_round(int(message.metadata.group_id))
        return Message(answers[site, kind], reply_to=message)

    return tap


def test_the_model_crosses_once_each_way_per_round_and_no_upload_stays_on_disk(make_lab, on_disk):
    lab, counted, spooled = make_lab(model=MODEL), [], []
    with lab.hub() as grid, Firewall(lab.address) as firewall:

        def count():
            counted.append((firewall.bytes_up, firewall.bytes_down))
            spooled.append(len([file for file in (lab.folder / "scratch").iterdir() if len(file.name) == 32]))

        lab.tracker = Hooked(dict.fromkeys([1, 4], count))
        behind = dataclasses.replace(lab, address=firewall.address)
        sites = [behind.start_site(site, answering_once()) for site in ("north", "south")]
        result = lab.serve(grid)
        grid.finish(True)
        for site in sites:
            site.join(30)
    size, last = (lab.folder / "model.safetensors").stat().st_size, result.runs[0].rounds[-1]
    on_the_wire = [(after - before) / 3 for before, after in zip(*counted, strict=True)]
    assert [*on_the_wire, last.bytes_sent, last.bytes_received] == pytest.approx([2 * size] * 4, rel=0.02)
    assert spooled == [0, 0]


def test_the_servers_memory_is_flat_over_200_rounds_and_holds_no_torch(make_lab):
    lab, sizes = make_lab(model=MODEL, rounds=200), []
    with lab.program("server") as process, closing(Control(lab.address, UID, lab.credentials("operator"))) as control:
        server = psutil.Process(process.pid)
        tap = answering_once(lambda number: sizes.append(server.memory_info().rss))
        for site in [lab.start_site(site, tap) for site in ("north", "south")]:
            site.join(500)
        assert wait_for(control.progress).phase == "Succeeded"
        assert not [each.path for each in server.memory_maps() if "torch" in each.path]
        assert not server.children()
        late = lab.start_site("north")  # a site that comes after the end is sent home
        late.join(30)
        assert not late.is_alive()
    assert len(sizes) == 200
    assert max(sizes[150:]) - max(sizes[:50]) < 5 * MODEL_BYTES

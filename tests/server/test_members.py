"""What a member's site keeps for its hospital: the audit log, the model and the report."""

import hashlib
import json

import pytest
from flwr.app import Message

from fedwright.api.messages.launch import Approval
from fedwright.api.messages.protocol import DELIVER
from fedwright.common.errors import FedwrightError
from fedwright.transport import records
from tests.support.commands import command
from tests.support.federation import UID, Lab
from tests.support.specs import synthetic_sites

pytestmark = pytest.mark.slow

SITES = [*synthetic_sites("north"), synthetic_sites("east")[0] | {"member": "east-hospital"}]
APPROVAL = Approval(digest="abc", requester="research/amd", basis="policy", time="2027-01-01T00:00:00Z")


class Approved(Lab):
    def site_launch(self, site):
        own = {"approval": APPROVAL, "termination_log": self.folder / "ended"} if site == "east" else {}
        return super().site_launch(site).model_copy(update=own)


def test_a_member_gets_the_results_and_logs_all_that_left(make_lab):
    lab, left = make_lab(rounds=2, kind=Approved, sites=SITES), []

    def tap(site, message, answer):
        reply = answer(message)
        if site == "east":
            data = b"".join(records.parts(reply.content))
            left.append((message.metadata.message_type, len(data), hashlib.sha256(data).hexdigest()))
        return reply

    lab.run(tap)
    assert lab.tracker.progress.phase == "Succeeded" and not any(
        "did not get" in w for w in lab.tracker.progress.warnings
    )
    for name in ("model.safetensors", "result.json", "report.html"):
        assert (lab.folder / f"sites/east/experiments/{UID}/results" / name).read_bytes() == (
            lab.folder / name
        ).read_bytes()
    assert not [*lab.folder.glob("sites/north/**/results"), *lab.folder.glob("sites/north/**/audit.jsonl")]

    log = lab.folder / "sites/east/datasets/data/audit.jsonl"
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    facts = [entry.get("facts", entry) for entry in entries if entry["kind"] == "sent"]
    assert entries[0]["kind"] == "approved"
    assert [(each["message"], each["bytes"], each["sha256"]) for each in facts] == left
    assert "research/amd" in command("audit", log, "--head", (lab.folder / "ended").read_text()).stdout


def test_nothing_leaves_that_cannot_be_logged(make_lab):
    lab = make_lab(kind=Approved, sites=SITES)
    (lab.folder / "sites/east/datasets/data/audit.jsonl").mkdir(parents=True)
    with pytest.raises(FedwrightError, match="site east") as raised:
        lab.run()
    assert raised.value.reason == "StateUnwritable"


def test_results_that_a_member_refuses_cost_a_warning_and_not_the_experiment(make_lab):
    def tap(site, message, answer):
        if message.metadata.message_type == DELIVER:
            result = records.bytes_of(message.content, "result")
            message = Message(records.content(None, weights=b"\x80\x04N.", result=result), 2, DELIVER)
        return answer(message)

    lab = make_lab(rounds=1, kind=Approved, sites=SITES)
    lab.run(tap)
    assert lab.tracker.progress.phase == "Succeeded"
    assert "Site east did not get the model and the report" in lab.tracker.progress.warnings[-1]
    assert not [*lab.folder.glob("sites/east/**/results")]

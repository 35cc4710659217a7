"""One consortium's life, in order: each test goes on from the one before."""

import base64
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import grpc
import pytest

from fedwright.api.messages.membership import Enrol, Offers, Poll, Sign, Signed, Token
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.common.errors import FedwrightError
from fedwright.transport.certificates import ENROLMENT_NAME, MEMBERSHIP_NAME, Credentials, new_key, signing_request
from fedwright.transport.channel import PROTOCOL_HEADER, SERVICE, Route, open_channel
from fedwright.transport.membership import MembershipClient
from tests.support.cluster import CommandError, eventually
from tests.support.cluster_lab import NOWHERE, Experiment, Lab, light, manifest
from tests.support.cluster_local import script

pytestmark = pytest.mark.e2e

EAST = {"name": "east", "member": "east-hospital", "data": {"dataset": "oct"}}
WEST = {"name": "west", "member": "west-hospital", "data": {"dataset": "oct"}}
FILES = ("model.safetensors", "result.json", "report.html")
NOTHING = Poll(datasets=[], reports=None)


def start(cluster, name, spec):
    cluster.apply(manifest(name, spec))
    return Experiment(cluster, name)


def in_state(experiment, site, state, reason=None):
    experiment.until(lambda: (s := experiment.site(site)).get("state") == state and s.get("reason") == reason, 180)


def credentials(hospital, prefix):
    """From a Secret: the member's own, or the one of the Job that runs."""
    [data] = eventually(
        lambda: [s["data"] for s in hospital.cluster.list("secrets") if s["metadata"]["name"].startswith(prefix)]
    )
    return Credentials.from_files({name: base64.b64decode(text) for name, text in data.items()})


def refusal(world, own, method, request, name=MEMBERSHIP_NAME):
    with closing(MembershipClient(world.address, name, own, None)) as desk, pytest.raises(FedwrightError) as caught:
        desk.call(method, request, Offers if method == "Poll" else Signed)
    assert caught.value.reason == "RefusedByHub", caught.value
    return str(caught.value)


def joining(world, experiment, own):
    """The status that a server refuses a certificate with, through the hub's proxy."""
    with open_channel(world.address, experiment.uid, own, Route(namespace="research")) as channel:
        join = channel.stream_stream(f"/{SERVICE}/Join")
        try:
            next(join(iter([]), metadata=((PROTOCOL_HEADER, str(PROTOCOL)),), timeout=10), None)
        except grpc.RpcError as error:
            return error.code()


@pytest.fixture(scope="module")
def joined(world, scans):
    hub = world.hub
    hub.follow("1. Install")
    hub.follow("2. Invite the hospitals")

    def join(name, offer):
        hospital = getattr(world, name)
        shutil.copy(hub.folder / f"{name}-hospital.token", hospital.folder)
        hospital.follow("1. Join")
        hospital.cluster.kubectl("label", "namespace", "fedwright", "pod-security.kubernetes.io/enforce=restricted")
        Lab(hospital.cluster, world.s3).upload("scans", hospital.cluster.context, getattr(scans, name))
        hospital.follow(offer)

    with ThreadPoolExecutor() as pool:
        [*pool.map(join, ("east", "west"), ("2. Offer a data set", "Approve by policy"))]
    hub.follow("3. See them join")
    return world


@pytest.fixture(scope="module")
def kept():
    """What later tests look at, and is gone by then."""
    return {}


def test_hospitals_join_from_behind_their_firewalls(joined):
    hub = joined.hub.cluster
    for name, hospital in (("east-hospital", joined.east), ("west-hospital", joined.west)):
        eventually(lambda name=name: hub.get("fmem", name)["status"]["datasets"] == ["oct"])
        status = hub.get("fmem", name)["status"]
        assert status["lastContact"]
        assert status["enrolment"]["key"] == hospital.cluster.get("fsite", name)["status"]["key"]
    knock = ("exec", hub.context, "timeout", "1", "bash", "-c")
    script(*knock, f"exec 3<>/dev/tcp/{joined.hub.address}/6443")
    with pytest.raises(CommandError, match="status 124"):
        script(*knock, f"exec 3<>/dev/tcp/{joined.east.address}/6443")
    assert f"CONNECT {joined.address}" in joined.proxy_log.read_text()


def test_nothing_runs_or_is_written_while_a_hospital_decides(joined):
    joined.hub.follow("4. Ask for their data")
    amd = Experiment(joined.research, "amd")
    in_state(amd, "west", "Approved")
    summary = joined.east.request_in(amd, "AwaitingApproval")["summary"]
    assert "namespace research" in summary and "shufflenet" in summary and "No differential privacy" in summary

    def versions():
        listed = [
            *joined.research.list("fexp,fmem"),
            *joined.east.cluster.list("freq,fsite"),
            *joined.west.cluster.list("freq,fsite"),
        ]
        return [each["metadata"]["resourceVersion"] for each in listed]

    before = versions()
    time.sleep(5)  # two polls, and a recheck at each end
    assert versions() == before
    assert (amd.status()["phase"], amd.site("east")["state"]) == ("AwaitingApproval", "AwaitingApproval")
    assert not amd.children() and not joined.east.cluster.list("jobs") and not joined.west.cluster.list("jobs")


def test_an_approved_experiment_trains_and_each_hospital_gets_the_result(joined, kept):
    amd = Experiment(joined.research, "amd")
    with pytest.raises(CommandError, match="nothing was approved"):
        joined.east.follow("3. Approve", "n\n")
    joined.east.follow("3. Approve", "y\n")
    kept["east"] = credentials(joined.east, "request-")
    amd.until(lambda: amd.status()["phase"] not in ("AwaitingApproval", "Pending"), 180)
    kept["log"] = joined.research.kubectl("logs", "--follow", amd.pod("server")["metadata"]["name"])
    assert [site["state"] for site in amd.succeeds()["sites"]] == ["Finished"] * 2
    joined.hub.follow("5. Fetch the result")
    result = json.loads((joined.hub.folder / "amd/result.json").read_text())
    assert min(result["data"][site]["images"] for site in ("east", "west")) > 100
    assert result["runs"][0]["test"]["sites"].keys() == {"east", "west"}
    heading = "4. Collect the model, the report and the audit log"
    with ThreadPoolExecutor() as pool:
        [*pool.map(lambda hospital: hospital.follow(heading), (joined.east, joined.west))]
    for hospital, basis in ((joined.east, "approved by"), (joined.west, "policy.approve[0]")):
        for name in FILES:
            assert (hospital.folder / "amd" / name).read_bytes() == (joined.hub.folder / "amd" / name).read_bytes()
        first = json.loads((hospital.folder / "audit.jsonl").read_text().splitlines()[0])["facts"]
        assert first["digest"] == hospital.request(amd)["status"]["digest"] and first["basis"].startswith(basis)
        eventually(lambda hospital=hospital: not hospital.cluster.list("jobs,pods", "fedwright.io/site"))


def test_a_token_works_once_and_only_in_time(joined):
    def enrol(text):
        token = Token.parse(text)
        request = Enrol(member=token.member, secret=token.secret, csr=signing_request(new_key()).decode())
        return refusal(joined, Credentials(token.hub.ca.encode(), b"", b""), "Enrol", request, ENROLMENT_NAME)

    assert "used already" in enrol((joined.hub.folder / "east-hospital.token").read_text())
    late = joined.hub.follow("Invite with kubectl alone")
    joined.research.patch("fmem", "north-hospital", {"spec": {"invitation": {"expires": "2020-01-01T00:00:00Z"}}})
    eventually(lambda: joined.research.get("fmem", "north-hospital")["status"]["phase"] == "Uninvited")
    assert "expired" in enrol(late)


def test_a_namespace_uses_only_its_members_and_a_denial_is_shown(joined):
    stranger = start(joined.research.within("default"), "stranger", light(EAST))
    denied = start(joined.research, "denied", light(EAST))
    in_state(stranger, "east", "Blocked", "MemberUnavailable")
    joined.east.request(denied)
    joined.east.type("fedwright deny denied -n fedwright")
    assert (denied.outcome()["reason"], denied.site("east")["state"]) == ("DeniedByHospital", "Denied")
    assert stranger.uid not in json.dumps(joined.east.cluster.list("freq"))
    stranger.delete()


def test_bad_data_is_only_a_code_at_the_hub(joined, scans):
    site = joined.west.cluster.get("fsite", "west-hospital")["spec"]
    table = {"name": "mistaken", "data": site["datasets"][0]["data"] | {"table": "mistaken.csv"}}
    changes = [
        {"op": "add", "path": "/spec/datasets/-", "value": table},
        {"op": "add", "path": "/spec/policy/approve/0/datasets/-", "value": "mistaken"},
        {"op": "add", "path": "/spec/policy/approve/0/minSites", "value": 1},  # for the later tests too
    ]
    joined.west.cluster.patch("fsite", "west-hospital", changes)
    mistaken = start(joined.research, "mistaken", light(WEST | {"data": {"dataset": "mistaken"}}))
    assert mistaken.outcome()["reason"] == "UnknownLabel"
    assert "error.txt" in joined.west.request_in(mistaken, "Failed", "UnknownLabel")["message"]
    with Lab(joined.west.cluster, joined.s3).shell(
        "fedwright-state-hospital", joined.west.cluster.context, user=10001
    ) as shell:
        assert scans.patient in shell(f"cat experiments/{mistaken.uid}/error.txt")


@pytest.fixture(scope="module")
def mixed(joined):
    """It would train for long, with a site at the hub. `west` approves by policy."""
    return start(joined.research, "mixed", light("home", EAST, WEST, rounds=900, suspend=True))


def test_a_changed_spec_needs_a_new_approval(joined, mixed):
    east, name = joined.east, joined.east.request(mixed)["metadata"]["name"]
    east.follow("Decide with kubectl alone", REQUEST=name)
    approved = east.request_in(mixed, "Approved")["digest"]
    mixed.change(minSites=1, suspend=False)
    in_state(mixed, "east", "AwaitingApproval", "SpecChanged")
    eventually(lambda: joined.west.cluster.list("jobs"))
    assert not east.cluster.list("jobs")
    with pytest.raises(CommandError, match="not this request's digest"):
        east.type(f"fedwright approve {name} -n fedwright --digest {approved}")


def test_a_hospital_places_its_own_job_beside_a_site_at_the_hub(joined, mixed):
    east = joined.east
    east.cluster.patch("fsite", "east-hospital", {"spec": NOWHERE})
    east.follow("Decide with kubectl alone", REQUEST=east.request(mixed)["metadata"]["name"])
    in_state(mixed, "east", "Blocked", "Unschedulable")
    assert "Kubernetes says" in east.request(mixed)["status"]["message"]
    assert "Kubernetes says" not in json.dumps(mixed.status())
    east.cluster.patch("fsite", "east-hospital", {"spec": {"nodeSelector": None}})
    for site in ("home", "east", "west"):
        in_state(mixed, site, "Connected")


def test_a_certificate_serves_one_site_of_one_experiment(joined, mixed, kept):
    member, site = credentials(joined.east, "fedwright-member-"), credentials(joined.east, "request-")
    assert joining(joined, mixed, kept["east"]) == joining(joined, mixed, member) == grpc.StatusCode.PERMISSION_DENIED
    assert "no longer a member" in refusal(joined, site, "Poll", NOTHING)
    others = start(joined.research, "others", light("home", WEST, minSites=1, suspend=False))
    others.until(lambda: others.status().get("approved"))
    sign = Sign(uid=others.uid, csr=signing_request(new_key()).decode())
    assert "names this member" in refusal(joined, member, "Sign", sign)
    in_state(others, "west", "Queued")
    others.delete()
    joined.west.request_in(others, "Ended")
    stolen = replace(site, certificate=credentials(joined.west, "request-").certificate)
    assert joining(joined, mixed, stolen) == grpc.StatusCode.UNAVAILABLE
    kept["keys"] = [member.key, site.key]


def test_a_hospitals_stop_ends_its_job_within_10_s(joined, mixed):
    east = joined.east
    assert [pod["status"]["phase"] for pod in east.cluster.list("pods", "fedwright.io/site")] == ["Running"]
    east.type("fedwright stop mixed -n fedwright")
    eventually(lambda: not east.cluster.list("jobs,pods", "fedwright.io/site"), 10)
    in_state(mixed, "east", "Dropped", "StoppedByHospital")


def test_a_removed_member_is_locked_out_of_a_running_server(joined, mixed, kept):
    member, site = credentials(joined.west, "fedwright-member-"), credentials(joined.west, "request-")
    kept["log"] += joined.research.kubectl("logs", mixed.pod("server")["metadata"]["name"])
    joined.hub.follow("Remove a member")
    in_state(mixed, "west", "Dropped", "MemberRemoved")
    assert "no longer a member" in refusal(joined, member, "Poll", NOTHING)
    eventually(lambda: joining(joined, mixed, site) == grpc.StatusCode.PERMISSION_DENIED, 120)
    joined.west.request_in(mixed, "Ended")
    assert joined.west.cluster.get("fsite", "west-hospital")["status"]["reason"] == "RefusedByHub"
    assert not joined.west.cluster.list("jobs") and mixed.status()["phase"] != "Failed"
    mixed.delete()
    joined.west.follow("Network policies, and leaving")


def test_the_hub_holds_no_patient_id_token_or_key(joined, scans, kept):
    def files_with(text):
        """etcd's files hold every version of every object, status, event and Secret."""
        search = f"grep -rlF -e '{text}' /run/etcd /var/log || true"
        return script("exec", joined.hub.cluster.context, "sh", "-c", search)

    assert "etcd" in files_with("StoppedByHospital") and "pods" in files_with("StoppedByHospital")
    secret = Token.parse((joined.hub.folder / "east-hospital.token").read_text()).secret
    for text in (scans.patient, secret, *(key.decode().splitlines()[2] for key in kept["keys"])):
        assert not files_with(text)
    assert "site east joined" in kept["log"] and scans.patient not in kept["log"]
    client = joined.s3.client()
    keys = [each["Key"] for each in client.list_objects_v2(Bucket="models")["Contents"]]
    assert any(key.endswith("report.html") for key in keys)
    for key in keys:
        assert scans.patient.encode() not in key.encode() + client.get_object(Bucket="models", Key=key)["Body"].read()

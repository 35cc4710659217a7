"""The resources of a consortium of clusters."""

from fedwright.api.resources.definition import AGE, ResourceKind, Schema, column, validate
from fedwright.api.resources.hospital import HOSPITAL, HospitalSpec, HospitalStatus
from fedwright.api.resources.member import MEMBER, MemberSpec, MemberStatus
from fedwright.api.resources.request import REQUEST, RequestSpec, RequestStatus
from fedwright.api.rules.experiment import RULES
from fedwright.api.rules.placement import GPU_RULE


def _refine_hospital(spec: Schema) -> Schema:
    """The experiment's own rules for data, as far as they need no experiment. The rest are checked for each request."""
    datasets = spec["properties"]["datasets"]
    datasets |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    data = datasets["items"]["properties"]["data"]
    del data["properties"]["dataset"]
    validate(data, "has(self.claimName) || has(self.synthetic)", "set claimName to the claim that holds the images")
    for rule in RULES:
        if rule.cel and rule.where != "local" and "spec." not in rule.cel and "@.dataset" not in rule.cel:
            for path in (path.split(".") for path in rule.at if path.startswith("sites[].data")):
                node = data["properties"][path[2]] if path[2:] else data
                validate(node, rule.cel.replace("@", "self"), rule.message)
    assert GPU_RULE.cel is not None
    validate(spec, GPU_RULE.cel.replace("@", "self"), GPU_RULE.message)
    return spec


def _refine_request(spec: Schema) -> Schema:
    validate(
        spec,
        "!has(self.decision) || self.decision != 'Approve' || has(self.digest) && has(self.expires)",
        "an approval says what and how long; set digest to status.digest, and expires",
    )
    return spec


RESOURCE_KINDS = (
    ResourceKind(
        MEMBER,
        "fmem",
        "At the hub: a hospital in another cluster, and the namespaces that may ask it.",
        MemberSpec,
        MemberStatus,
        [
            column("Phase", ".status.phase"),
            column("Contact", ".status.lastContact", kind="date"),
            column("Datasets", ".status.datasets"),
            column("Namespaces", ".spec.namespaces"),
            AGE,
            column("Release", ".status.release", wide=True),
            column("Message", ".status.message", wide=True),
        ],
        namespaced=False,
    ),
    ResourceKind(
        HOSPITAL,
        "fsite",
        "At a hospital: the data sets that it offers, where they are trained on, and its policy.",
        HospitalSpec,
        HospitalStatus,
        [
            column("Phase", ".status.phase"),
            column("Hub", ".status.hub"),
            column("Reason", ".status.reason"),
            AGE,
            column("Message", ".status.message", wide=True),
        ],
        refine=_refine_hospital,
        embedded=("datasets[].data",),
    ),
    ResourceKind(
        REQUEST,
        "freq",
        "At a hospital: one experiment asking for a data set, to approve, deny or stop.",
        RequestSpec,
        RequestStatus,
        [
            column("Experiment", ".status.requester"),
            column("Dataset", ".status.dataset"),
            column("Phase", ".status.phase"),
            column("Reason", ".status.reason"),
            column("Expires", ".status.approval.expires"),
            AGE,
            column("Digest", ".status.digest", wide=True),
            column("Message", ".status.message", wide=True),
        ],
        refine=_refine_request,
    ),
)

"""Specs that the rules for where pods run refuse and accept."""

from tests.support.cluster_specs import Bad

_ONE_EXPERIMENT = {"matchLabels": {"app.kubernetes.io/component": "site"}}
_IN_THE_NORTH = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["north"]}]}

OVERRIDES = {
    "labels": {"team": "retina"},
    "annotations": {"description": "Anything: {even} $(this)"},
    "affinity": {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_IN_THE_NORTH]}},
        "podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 10, "podAffinityTerm": {"labelSelector": _ONE_EXPERIMENT, "topologyKey": "zone"}}
            ]
        },
    },
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": _ONE_EXPERIMENT}
    ],
    "priorityClassName": "urgent",
    "runtimeClassName": "sandbox",
    "schedulerName": "batch",
    "imagePullSecrets": [{"name": "registry"}],
}

BAD = [
    Bad({"sites.0.gpuResource": "nvidia.com/mig-1g.10gb"}, "sites[0]", "set gpus: 1 as well"),
    Bad({"sites.1.labels": {"fedwright.io/site": "north"}}, "sites[1].labels", "use other keys"),
    Bad({"server.labels": {"app.kubernetes.io/managed-by": "me"}}, "server.labels", "use other keys"),
    Bad({"server.annotations": {"fedwright.io/inputs": "0"}}, "server.annotations", "use other keys"),
]
GOOD = [
    {"sites.0.gpus": 1, "sites.0.gpuResource": "nvidia.com/mig-1g.10gb"},
    {f"sites.0.{field}": value for field, value in OVERRIDES.items()},
    {"server": OVERRIDES | {"serviceAccountName": "models"}},
]

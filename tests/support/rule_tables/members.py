"""Specs that the rules for sites in other clusters refuse and accept."""

from tests.support.cluster_specs import Bad


def at(index, member="east"):
    return {f"sites.{index}.member": member, f"sites.{index}.data": {"dataset": "oct"}}


_CHOSEN = {
    "data.claimName": "scans",
    "data.minCount": 0,
    "gpus": 1,
    "nodeSelector": {"zone": "a"},
    "state.claimName": "state",
}

BAD = [
    Bad({"sites.1.member": "east"}, "sites[1]", "chooses its own", cluster_only=True),
    *(
        Bad(at(1) | {f"sites.1.{field}": value}, "sites[1]", "chooses its own", cluster_only=True)
        for field, value in _CHOSEN.items()
    ),
    Bad({"sites.1.data.dataset": "oct"}, "sites[1]", "set member", cluster_only=True),
    Bad(at(0) | at(1), "sites", "list each member once", cluster_only=True),
]
GOOD = []

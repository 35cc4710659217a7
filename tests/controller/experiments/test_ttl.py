from datetime import UTC, datetime, timedelta

import pytest

from fedwright.controller.experiments.ttl import seconds_to_live
from fedwright.controller.runtime.objects import timestamp

NOW = datetime(2027, 1, 1, tzinfo=UTC)


def finished(ttl=None, ago=10, **metadata):
    status = {"observedGeneration": 1, "completionTime": ago and timestamp(NOW - timedelta(seconds=ago))}
    spec = {} if ttl is None else {"ttlSecondsAfterFinished": ttl}
    return {"metadata": {"generation": 1} | metadata, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("experiment", "default", "left"),
    [
        (finished(), None, None),
        (finished(), 60, 50),
        (finished(ttl=600), 60, 590),
        (finished(ttl=0), 60, 0),
        (finished(ttl=0, ago=None), 0, None),
        (finished(ttl=0, generation=2), 0, None),
        (finished(ownerReferences=[{"kind": "FederatedSchedule"}]), 0, None),
    ],
    ids=["kept", "default", "own", "zero", "unfinished", "being retried", "a schedule's run"],
)
def test_time_to_live(experiment, default, left):
    assert seconds_to_live(experiment, default, NOW) == left

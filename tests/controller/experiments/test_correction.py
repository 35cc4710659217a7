from datetime import UTC, datetime

import pytest

from fedwright.api.messages.progress import Failure, Progress
from fedwright.api.resources.status import ExperimentStatus
from fedwright.controller.experiments.correction import (
    fixed_fields_digest,
    is_corrected,
    restarted,
    with_admitted_secret,
)
from fedwright.controller.experiments.status import Observation, next_status
from fedwright.controller.runtime.objects import Owner
from tests.support.cluster_specs import BASE, changed

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def experiment(changes, generation=2):
    return {
        "apiVersion": "fedwright.io/v1alpha1",
        "kind": "FederatedExperiment",
        "metadata": {"name": "amd", "uid": "uid", "generation": generation},
        "spec": changed(changes),
        "status": {"specDigest": fixed_fields_digest({"spec": BASE})},
    }


@pytest.mark.parametrize(
    "changes", [{"sites.0.data.path": "other"}, {"storage.url": "s3://other"}, {"training.batchSize": 7}]
)
def test_a_change_to_what_is_trained_is_a_correction(changes):
    assert is_corrected(experiment(changes))
    assert not is_corrected(experiment(changes) | {"status": {}})  # an earlier release's, or one that has a round


@pytest.mark.parametrize(
    "changes", [{"suspend": True}, {"sites.1.nodeSelector": {"a": "b"}}, {"storage.secretName": "other"}]
)
def test_a_change_to_where_or_when_is_none(changes):
    assert not is_corrected(experiment(changes))


@pytest.mark.parametrize("on_record", [None, "named-before"])
def test_an_edit_that_names_no_secret_or_account_gets_the_secret_that_admission_checked(on_record):
    def secret(spec, generation=2, digest="digest"):
        old = ExperimentStatus(results="s3://a/b", storage_secret=on_record, observed_generation=1, spec_digest=digest)
        return with_admitted_secret(experiment({}, generation) | {"spec": spec}, old, "chart").storage_secret

    assert secret({}) == "chart"
    assert secret({}, generation=1) == secret({}, digest=None) == on_record
    assert secret({"storage": {"secretName": "s"}}) == secret({"server": {"serviceAccountName": "a"}}) == on_record


def test_each_correction_starts_from_nothing_under_a_uid_of_its_own():
    old = ExperimentStatus(phase="Failed", results="s3://typo/amd-uid", approved=True, start_time="then")
    first, second = (restarted(experiment({}, generation), old) for generation in (2, 3))
    assert (first.phase, first.results, first.approved, first.start_time) == ("Pending", None, None, None)
    owner = Owner.of(experiment({}) | {"status": first.model_dump()})
    assert owner.uid == "uid" and owner.training_uid == first.corrected_uid not in ("uid", second.corrected_uid)


@pytest.mark.parametrize(
    ("progress", "stays_open"),
    [
        (Progress(phase="Training", run=1, rounds=5), True),
        (Progress(phase="Failed", failure=Failure(reason="BucketMissing", message="")), True),
        (Progress(phase="Training", run=1, round=1, rounds=5), False),
        (Progress(phase="Training", run=2, rounds=5), False),
        (Progress(phase="Succeeded"), False),
    ],
)
def test_the_first_stored_round_ends_corrections_for_good(progress, stays_open):
    status = next_status(ExperimentStatus(spec_digest="digest"), Observation(progress=progress), 1, NOW)
    assert bool(status.spec_digest) == stays_open
    assert next_status(status, Observation(progress=Progress()), 1, NOW).spec_digest == status.spec_digest

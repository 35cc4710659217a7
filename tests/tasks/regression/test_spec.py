import json
import subprocess
import sys
import uuid

import pytest
from pydantic import ValidationError

from fedwright.api.planning.plan import plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.hospital import HospitalSpec
from fedwright.api.resources.request import Ask
from fedwright.hospital.review import review
from fedwright.tasks import NAMES, kind_of
from tests.support.cluster_specs import changed
from tests.support.membership import SPEC
from tests.support.rule_tables.kinds import AGE


def reviewed(**data):
    asked = json.dumps(changed(AGE, SPEC))
    ask = Ask(namespace="research", experiment="age", uid=str(uuid.uuid4()), site="east", spec=asked)
    offered = {"datasets": [{"name": "oct", "data": {"claimName": "scans", "table": "ages.csv"} | data}]}
    return review(ask, HospitalSpec.model_validate(offered), "east-hospital", "hub:443")


def test_the_kind_and_its_targets_are_enough_to_plan_a_run():
    spec = ExperimentSpec.model_validate(changed(AGE | {"task.targets": [" age", "axial length"]}))
    [head] = kind_of(spec.task).spec.possible_heads(spec.task)
    run = plan(spec, head)[0].first
    assert (run.head, run.classes, run.selection) == ("values", ["age", "axial length"], "mae")


@pytest.mark.parametrize(("changes", "absent"), [(AGE, "classes"), ({}, "targets")])
def test_a_written_spec_lists_only_its_own_outputs_and_reads_back(changes, absent):
    spec = ExperimentSpec.model_validate(changed(changes))
    assert absent not in spec.model_dump()["task"]
    assert ExperimentSpec.model_validate_json(spec.model_dump_json()) == spec


def test_cephalometry_is_no_value_of_the_kind():
    with pytest.raises(ValidationError, match="'classification' or 'regression'"):
        ExperimentSpec.model_validate(changed({"task.kind": "cephalometry"}))


def test_a_hospital_is_told_what_is_estimated_and_what_leaves():
    seen = reviewed()
    assert seen.refusal is None and 'to estimate "age".' in seen.summary
    assert "mean and variance" in seen.summary and "fewer than 5 patients" in seen.summary
    assert "class" not in seen.summary


def test_a_data_set_with_class_labels_does_not_fit():
    assert (
        "datasets[oct].data.labelMap: it is for classification" in reviewed(labelMap={"DRUSEN": "amd"}).refusal.message
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_kinds_spec_can_be_imported_first_and_needs_no_numpy(name):
    code = f"import sys, fedwright.tasks.{name}.spec, fedwright.api.rules.experiment; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Small specs, and the command that runs them."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from fedwright.api.resources.experiment import ExperimentSpec

ROOT = Path(__file__).parents[2]
FEDWRIGHT = str(Path(sys.executable).with_name("fedwright"))


def synthetic_sites(*names, images=60):
    return [{"name": name, "data": {"synthetic": {"images": images}}} for name in names or ("north", "south")]


def tiny(**fields):
    """A spec, as a dict, that trains in a fraction of a second. `fields` replace its top-level ones."""
    return {
        "task": {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32},
        "model": {"name": "plugin/tiny"},
        "training": {"rounds": 3, "batchSize": 16},
        "sites": synthetic_sites(),
    } | fields


def tiny_spec(**fields):
    return ExperimentSpec.model_validate(tiny(**fields))


def write_experiment(path, spec, name="test"):
    resource = {"apiVersion": "fedwright.io/v1alpha1", "kind": "FederatedExperiment", "metadata": {"name": name}}
    path.write_text(yaml.safe_dump(resource | {"spec": spec}, sort_keys=False))
    return path


def fedwright(*arguments, status=0, **options):
    """Run the command as a user would, and check its exit status and that it shows no traceback."""
    done = subprocess.run([FEDWRIGHT, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def read_result(folder):
    return json.loads((folder / "result.json").read_text())

"""The steps of "Add a task kind" in docs/architecture.md, on a copy of the source."""

import csv
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support.images import write_folders
from tests.support.specs import ROOT, fedwright, read_result, synthetic_sites, tiny, write_experiment

pytestmark = pytest.mark.slow


def test_a_kind_is_one_package_and_one_line(tmp_path):
    steps = (ROOT / "docs/architecture.md").read_text().partition("## Add a task kind")[2]
    source = shutil.copytree(ROOT / "operator", tmp_path / "operator", ignore=shutil.ignore_patterns("__pycache__"))
    package = source / "fedwright" / re.search(r"Make the package `(.+?)`", steps)[1]
    package.mkdir()
    (package / "__init__.py").touch()
    for name, code in re.findall(r"^ +`(\w+\.py)`\n\n +```python\n(.+?) +```", steps, re.DOTALL | re.MULTILINE):
        (package / name).write_text(textwrap.dedent(code))
    line, file = re.search(r"Add the line `(.+?)` to `NAMES` in `(.+?)`", steps).groups()
    registry = source / "fedwright" / file
    registry.write_text(re.sub(r"(NAMES = \(.+?\n)\)", rf"\1    {line}\n)", registry.read_text(), flags=re.DOTALL))
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(source), os.environ["PYTHONPATH"]])}
    subprocess.run([sys.executable, "-m", "fedwright.api.generate"], cwd=tmp_path, env=env, check=True)
    assert "- counting" in (tmp_path / "crds/fedwright.io_federatedexperiments.yaml").read_text()

    task = {"kind": "counting", "targets": ["drusen"], "preset": "oct", "imageSize": 32}
    sites = synthetic_sites("north", images=120)
    spec = write_experiment(tmp_path / "spec.yaml", tiny(task=task, sites=sites, training={"rounds": 2}))
    fedwright("run", spec, "--out", tmp_path / "out", env=env)
    (run,) = read_result(tmp_path / "out")["runs"]
    assert run["head"] == "counts" and run["test"]["pooled"]["mae"] > 0
    assert "Bland" in (tmp_path / "out/report.html").read_text()

    write_folders(tmp_path / "scans", ["normal", "amd"], 8, "east")
    rows = [*csv.DictReader(fedwright("predict", tmp_path / "out", tmp_path / "scans", env=env).stdout.splitlines())]
    assert len(rows) == 8 and all(row["drusen"].isdecimal() for row in rows)

"""Prints an image's requirements from pyproject.toml, the one place for version bounds: `operator` or `runtime`."""

import re
import sys
import tomllib
from pathlib import Path

SHARED_WITH_OPERATOR = {"cryptography", "grpcio", "prometheus-client", "pydantic"}

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
shared = [line for line in project["dependencies"] if re.split(r"[^\w.-]", line)[0] in SHARED_WITH_OPERATOR]
images = {"operator": [*shared, *project["optional-dependencies"]["operator"]], "runtime": project["dependencies"]}
print(*images[sys.argv[1]], sep="\n")

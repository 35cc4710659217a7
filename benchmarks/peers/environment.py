"""The peers' own Python environment, so that their dependencies never become fedwright's."""

import functools
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from benchmarks.lab import ROOT, Unavailable

VERSIONS = {"nvflare": "2.9.0", "flwr": "1.42.0"}
FLARE, FLOWER = f"FLARE {VERSIONS['nvflare']}", f"Stock Flower {VERSIONS['flwr']}"
FOLDER = ROOT / ".venv-peers"


@functools.cache
def peers_python() -> Path:
    """Made on first use. It sees this environment's packages behind its own, so all sides run the same torch."""
    python, stamp, packages = FOLDER / "bin/python", FOLDER / "installed", sysconfig.get_path("purelib")
    pins = {name: f"{name}=={version}" for name, version in VERSIONS.items()}
    wanted = "\n".join([packages, *pins.values()])
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"Installing the peers into {FOLDER}", file=sys.stderr)
    venv.create(FOLDER, clear=True, symlinks=True)
    (FOLDER / ".gitignore").write_text("*\n")
    Path(sysconfig.get_path("purelib", "venv", {"base": str(FOLDER)}), "fedwright.pth").write_text(packages)
    # Flower is installed anew even where fedwright's would do, so that its commands start this environment's Python.
    for arguments in (["--ignore-installed", "--no-deps", pins["flwr"]], pins.values()):
        done = subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"pip could not install the peers: {done.stderr.strip()[-300:]}")
    stamp.write_text(wanted)
    return python

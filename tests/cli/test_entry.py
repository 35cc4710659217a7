import subprocess
import sys

import pytest

_INTERRUPTED = """
import signal, sys
from fedwright.cli.entry import start

class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[-1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise ImportError("as an extension module reports it") from error

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
start()
"""


@pytest.mark.parametrize("module", ["typer", "pydantic_core", "numpy"])
def test_ctrl_c_during_an_import_ends_quietly(module, tmp_path):
    command = [sys.executable, "-c", _INTERRUPTED, "demo", "--out", module]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (130, "")

"""A server or site process that is started again when it is killed, as Kubernetes would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from fedwright.api.messages.launch import Launch

_RESTARTS = 5
_WARNING = re.compile(r"^[\d-]+ [\d:,]+ WARNING (.*)", re.MULTILINE)


class Process:
    def __init__(self, module: str, launch: Launch, launch_file: Path, log: Path, threads: int) -> None:
        launch_file.write_text(launch.model_dump_json(), encoding="utf-8")
        # -P: a folder named `operator` or `fedwright` in the working directory must not shadow a module.
        self._command = [sys.executable, "-P", "-m", module, str(launch_file)]
        self._environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        self.log = log
        self._read = log.stat().st_size if log.exists() else 0
        self._warnings: list[str] = []
        self.restarts = 0
        """Since the experiment last made progress."""
        self._process = self._start()

    def ended(self) -> int | None:
        """The exit status of a process that is gone for good."""
        status = self._process.poll()
        if status is not None and (status < 0 or status > 128) and self.restarts < _RESTARTS:
            self.restarts += 1
            self._process = self._start()
            return None
        return status

    def warnings(self) -> list[str]:
        """What it has logged as warnings, since this launch."""
        with self.log.open("rb") as log:
            log.seek(self._read)
            lines, end, _ = log.read().rpartition(b"\n")
        self._read += len(lines + end)
        self._warnings += _WARNING.findall(lines.decode(errors="replace"))
        return self._warnings

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:  # a session of its own, so that Ctrl-C reaches only the launcher
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                start_new_session=True,
            )

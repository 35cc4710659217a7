"""The only place that touches Flower's private names, and that keeps Flower from calling home."""

import os

from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

__all__ = ["RUN_ID", "Run", "become_runtime"]

RUN_ID = 1
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def become_runtime() -> None:
    """Do for this process what a SuperLink or SuperNode would: `Message(...)` raises until it has an identity."""
    os.environ.update(QUIET)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = RUN_ID

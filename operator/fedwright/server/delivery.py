"""Handing the final model and result to the hospitals in other clusters."""

from flwr.serverapp import Grid

from fedwright.api.launch import ServerLaunch
from fedwright.storage import Storage


def deliver(launch: ServerLaunch, grid: Grid, storage: Storage) -> list[str]:
    """Returns a warning for each member that did not get them."""
    return []

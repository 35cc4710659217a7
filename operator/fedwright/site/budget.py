"""The differential privacy that has been spent on a data set."""

from fedwright.api.launch import SiteLaunch


class Budget:
    def __init__(self, launch: SiteLaunch) -> None:
        self._launch = launch

"""Train one medical image classifier across hospitals while every image stays home."""

from importlib import import_module
from typing import TYPE_CHECKING

from fedwright.common.errors import FedwrightError, InputError

__version__ = "0.2.0"
__all__ = [
    "FedwrightError",
    "InputError",
    "check",
    "export",
    "fetch",
    "fit_threshold",
    "init",
    "load",
    "predict",
    "report",
    "run",
]

if TYPE_CHECKING:
    from fedwright.commands import check, export, fetch, fit_threshold, init, load, predict, report, run
else:
    # On first use, so that the operator and the server, which import this package, never depend on the commands.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("fedwright.commands"), name)

    def __dir__():
        return sorted({*globals(), *__all__})

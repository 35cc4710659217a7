"""When `torch.compile` is worth its minutes."""

import os
import shutil
from importlib.util import find_spec

# From ResNet18 and DenseNet121 on an H200, which compiled in 23 s and 128 s and then saved 19% and 37% of a step.
_SECONDS_PER_TENSOR, _SAVING = 0.37, 0.19
_MARGIN = 2  # a run may stop early


def repays(seconds_left: float, tensors: int) -> bool:
    """Whether training that would take this much longer gains by compiling a model of so many weight tensors."""
    return _SAVING * seconds_left > _MARGIN * _SECONDS_PER_TENSOR * tensors


def present() -> bool:
    """Triton writes the kernels, and builds their launchers with a C compiler."""
    names = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    return find_spec("triton") is not None and any(map(shutil.which, names))

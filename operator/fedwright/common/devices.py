"""Choosing between the CPU and a GPU, and living within a device's memory. torch is imported on first use."""

import gc
import logging
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

from fedwright.common.errors import FedwrightError, InputError, SiteCode

if TYPE_CHECKING:
    import torch

DeviceChoice = Literal["auto", "cpu", "cuda"]
"""`cuda` fails without a GPU that works. `auto` takes one if there is one."""

# torch's own allocators, and the libraries that allocate beside them. cuDNN finds no engine if no workspace fits.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "_ALLOC_FAILED", "unable to find an engine")

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


class NoGpuError(FedwrightError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"no usable GPU: {cause}; use --device cpu", reason=SiteCode.GPU_MISSING.value)
        self.cause = cause


def require_choice(wanted: str) -> None:
    if wanted not in get_args(DeviceChoice):
        raise InputError(f"device: {wanted!r} is not auto, cpu or cuda; CUDA_VISIBLE_DEVICES chooses among GPUs")


def choose_device(wanted: DeviceChoice, index: int = 0) -> "torch.device":
    """The device to compute on. Under `auto`, a GPU that torch cannot use gives the CPU and a logged warning."""
    import torch

    require_choice(wanted)
    if wanted == "cpu":
        return torch.device("cpu")
    try:
        gpu = _open_gpu(index)
    except NoGpuError as error:
        if wanted == "cuda":
            raise
        log.warning("using the CPU, because %s. --device cpu skips the GPU", error.cause)
        return torch.device("cpu")
    if gpu is None and wanted == "cuda":
        raise NoGpuError("torch finds no NVIDIA GPU and driver" if torch.version.cuda else "this torch has no CUDA")
    return gpu or torch.device("cpu")


def _open_gpu(index: int) -> "torch.device | None":
    """None on a machine without one. torch calls a card available even if it has no kernels for it, so one is run."""
    import torch

    with warnings.catch_warnings(record=True, action="always") as caught:
        if not torch.cuda.is_available():
            if caught:  # a driver that is there, but too old or broken
                raise NoGpuError(f"the NVIDIA driver does not work with torch ({_gist(caught[0].message)})")
            return None
        card = "the GPU"
        try:
            gpu = torch.device("cuda", index % torch.cuda.device_count())
            torch.cuda.set_device(gpu)
            major, minor = torch.cuda.get_device_capability(gpu)
            card = f"{torch.cuda.get_device_name(gpu)}, of compute capability {major}.{minor}"
            _try_kernels(gpu)
        except RuntimeError as error:
            raise NoGpuError(f"torch {torch.__version__} cannot run on {card} ({_gist(error)})") from error
    # torch sends some eager operations to Triton, which fails without a C compiler. The ordinary kernels need none.
    if native := getattr(torch.backends, "python_native", None):
        native.triton.enabled = False
    return gpu


def _try_kernels(device: "torch.device") -> None:
    """One each of torch's own, cuDNN's and cuBLAS's, since each library supports its own range of cards."""
    import torch

    ones = torch.ones(1, 1, 4, 4, device=device)
    (torch.nn.functional.conv2d(ones, ones, padding=1)[0, 0] @ ones[0, 0, :3]).sum().item()


def _gist(problem: object) -> str:
    return str(problem).strip().split("\n")[0].split(". ")[0].rstrip(".")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)


def within_memory(work: Callable[[], _Result], shrink: Callable[[], bool]) -> _Result:
    """Do `work`, and again each time that it runs out of memory and `shrink` finds a way to need less."""
    while True:
        try:
            return work()
        except (RuntimeError, MemoryError) as error:
            if not (is_out_of_memory(error) and shrink()):
                raise
        free_memory()  # only here, since the error's traceback held the tensors


def free_memory() -> None:
    """Hand back what is no longer used."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()

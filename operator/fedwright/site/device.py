"""The device that a site computes on."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from fedwright.errors import SiteCode, SiteError


@dataclass(frozen=True)
class Device:
    torch: torch.device
    name: str
    bfloat16: bool
    """Whether the hardware computes in it. Emulation is slower than float32."""

    @property
    def is_gpu(self) -> bool:
        return self.torch.type == "cuda"


def open_device(wanted: Literal["cpu", "cuda", "auto"], threads: int, index: int = 0) -> Device:
    torch.set_num_threads(threads)
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return Device(torch.device("cpu"), f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}", native)
    try:
        gpu = torch.device("cuda", index % max(1, torch.cuda.device_count()))
        torch.cuda.set_device(gpu)
        torch.ones(1, device=gpu).item()
    except (RuntimeError, AssertionError, AttributeError) as error:  # the last two come from builds without CUDA
        raise SiteError(SiteCode.GPU_MISSING, f"no usable GPU: {error}") from error
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # what is not bfloat16 is true float32, as in `fedwright predict`
    return Device(gpu, torch.cuda.get_device_name(gpu), torch.cuda.is_bf16_supported(including_emulation=False))


@contextmanager
def untuned() -> Iterator[None]:
    """Skip cuDNN's search for the fastest kernels, which takes longer than the few batches of an evaluation."""
    tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = tuning

"""The device that a site computes on."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from fedwright.common.devices import DeviceChoice, NoGpuError, choose_device
from fedwright.common.errors import SiteCode, SiteError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    torch: torch.device
    name: str
    bfloat16: bool
    """Whether the hardware computes in it. Emulation is slower than float32."""

    @property
    def is_gpu(self) -> bool:
        return self.torch.type == "cuda"


def open_device(wanted: DeviceChoice, threads: int, index: int = 0) -> Device:
    torch.set_num_threads(threads)
    try:
        device = choose_device(wanted, index)
    except NoGpuError as error:
        log.error("no usable GPU: %s", error.cause)
        raise SiteError(SiteCode.GPU_MISSING, f"no usable GPU: {error.cause}") from error
    if device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return Device(device, f"{platform.machine()} CPU, {threads} {'thread' if threads == 1 else 'threads'}", native)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # what is not bfloat16 is true float32, as in `fedwright predict`
    return Device(device, torch.cuda.get_device_name(device), torch.cuda.is_bf16_supported(including_emulation=False))


@contextmanager
def untuned() -> Iterator[None]:
    """Skip cuDNN's search for the fastest kernels, which takes longer than the few batches of an evaluation."""
    tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = tuning

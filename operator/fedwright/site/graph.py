"""Capturing a training step as a CUDA graph, so that a step costs one launch instead of a thousand."""

import logging
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

_WARM_UP_STEPS = 2

log = logging.getLogger(__name__)


def capture(step: Callable[[], None], state: Iterable[Tensor]) -> Callable[[], None]:
    """A replay of `step`, or `step` itself for a model that cannot be captured. `state` ends as it began."""
    saved = [(tensor, tensor.clone()) for tensor in state]
    try:
        if not _warm_up(step):
            log.warning("this model waits for the GPU within a step, so it trains without a CUDA graph")
            return step
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        return graph.replay
    finally:
        for tensor, value in saved:
            tensor.copy_(value)


def _warm_up(step: Callable[[], None]) -> bool:
    """Let cuDNN choose its kernels and the optimiser make its state, then say whether a step can be captured.

    Asking first matters: a capture that fails leaves the GPU's random generator unusable.
    """
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_STEPS):
                step()
            torch.cuda.set_sync_debug_mode("error")
            try:
                step()
            except RuntimeError as error:
                if "synchronizing" not in str(error):
                    raise
                return False
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(stream)
    return True

"""Capturing a training step as a CUDA graph, so that a step costs one launch instead of a thousand."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar, cast

import torch
from torch import Tensor

_WARM_UP_STEPS = 2

_Part = TypeVar("_Part", bound=Callable[..., Tensor])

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


def capture_compiled(step: Callable[[_Part], None], part: _Part, state: Iterable[Tensor]) -> Callable[[], None] | None:
    """A replay of `step`, given its `part` compiled, or None if that cannot be had."""
    log.info("compiling the model, which the rounds that are left will repay")
    try:
        torch.compiler.reset()  # or a study's runs would use up the compiler's allowance for one function
        compiled = partial(step, cast(_Part, torch.compile(part, dynamic=False)))
        replay = capture(compiled, state)
    except Exception as error:  # the compiler, and the tools that it runs, may raise anything
        log.warning("compiling failed with %s, so training goes on without it", type(error).__name__)
        return None
    return None if replay is compiled else replay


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

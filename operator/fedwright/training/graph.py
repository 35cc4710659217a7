"""Capturing a training step as a CUDA graph, so that a step costs one launch instead of a thousand."""

import logging
import os
import shutil
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TypeVar, cast

import torch
from torch import Tensor

from fedwright.common.devices import free_memory, is_out_of_memory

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


_WARM_UP_STEPS = 2
# A GPU's kernels add in varying order. A replay may differ from eager steps by some times what those differ from each
# other, and by a small share of the change that they make, but never by half of that change.
_TIMES_NOISE, _SMALL_SHARE, _LARGEST_SHARE = 4.0, 0.02, 0.5

Step = Callable[[], None]
Trial = Callable[[Step], list[Tensor]]
"""Takes a few steps, always from the same state and seed. Returns a vector for each kind of change."""

_Part = TypeVar("_Part", bound=Callable[..., Tensor])

log = logging.getLogger(__name__)


class _NoGraphError(Exception):
    """The message says why, in words that may go to a pod's log."""


def capture(step: Step, trial: Trial) -> Step:
    """A replay of `step` that has passed `trial`, or else `step` itself. The caller restores what the steps change."""
    try:
        return _checked_replay(step, trial)
    except _NoGraphError as error:
        log.warning("%s, so training goes on without a CUDA graph, which is slower", error)
        return step


def capture_compiled(step: Callable[[_Part], None], part: _Part, trial: Trial) -> Step | None:
    """A replay of `step`, given its `part` compiled, or None if that cannot be had."""
    log.info("compiling the model, which the rounds that are left will repay")
    try:
        torch.compiler.reset()  # or a study's runs would use up the compiler's allowance for one function
        return _checked_replay(partial(step, cast(_Part, torch.compile(part, dynamic=False))), trial)
    except Exception as error:  # the compiler, and the tools that it runs, may raise anything
        log.warning("compiling failed with %s, so training goes on without it", type(error).__name__)
        return None


def _checked_replay(step: Step, trial: Trial) -> Step:
    # Destroying a graph frees the cuBLAS workspace of its stream, even if another graph uses it. So earlier graphs go
    # first, and each has a stream of its own (https://github.com/pytorch/pytorch/issues/193402).
    free_memory()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            _warm_up(step)
            # Eager steps come first, since they would not fit beside the graph's own memory.
            eager = trial(step)
            allowed = list(map(_allowed_gap, eager, trial(step)))
            replay = _record(step, stream)
    finally:
        torch.cuda.current_stream().wait_stream(stream)
    gaps = map(torch.dist, eager, trial(replay))
    if not all(gap <= most for gap, most in zip(gaps, allowed, strict=True)):
        raise _NoGraphError("replayed steps differ from ordinary ones with this model and GPU")
    return replay


def _allowed_gap(change: Tensor, again: Tensor) -> Tensor:
    size = torch.linalg.vector_norm(change)
    return torch.minimum(_TIMES_NOISE * torch.dist(change, again) + _SMALL_SHARE * size, _LARGEST_SHARE * size)


def _warm_up(step: Step) -> None:
    """Let cuDNN choose its kernels and the optimiser make its state, and see that a step never waits for the GPU."""
    for _ in range(_WARM_UP_STEPS):
        step()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        raise _NoGraphError("this model waits for the GPU within a step") from error
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _record(step: Step, stream: torch.cuda.Stream) -> Step:
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare, graph = generator.clone_state(), torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, stream=stream):
            step()
    except RuntimeError as error:
        generator.graphsafe_set_state(spare)  # a capture that fails may leave the generator unusable
        if is_out_of_memory(error):
            raise
        raise _NoGraphError("this model's step cannot be captured on this GPU") from error
    return graph.replay

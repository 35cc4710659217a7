"""Training on meta tensors, which have a shape and a device but no values, to see what a GPU would stumble over."""

import functools
from contextlib import nullcontext

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.support.gpus import PretendGpu

META = PretendGpu(torch.device("meta"), "meta", False)

aten = torch.ops.aten
_COPIES = (aten._to_copy, aten.copy_)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class HostSync(AssertionError):
    pass


class StrayCpuTensor(AssertionError):
    pass


class _NoLists(TorchFunctionMode):
    """A tensor made of Python's numbers is copied from the host. On the meta device no operation shows that."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.__getitem__:
            copies = any(isinstance(index, list) for index in (args[1] if type(args[1]) is tuple else args[1:]))
        else:
            makes = func in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
            copies = makes and not isinstance(args[-1], torch.Tensor)
        if copies:
            raise StrayCpuTensor(f"{func.__name__} copies numbers from the host")
        return func(*args, **kwargs or {})


class Watch(TorchDispatchMode):
    """No operation may mix devices. Within a step none may wait for the device, and within a graph none use the CPU."""

    def __init__(self):
        super().__init__()
        self.in_step = self.in_graph = False
        self.steps = 0

    def step(self, function, *, captured):
        @functools.wraps(function)
        def watched(*args, **kwargs):
            self.in_step, self.in_graph, self.steps = True, captured, self.steps + 1
            try:
                with _NoLists() if captured else nullcontext():
                    return function(*args, **kwargs)
            finally:
                self.in_step = self.in_graph = False

        return watched

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_cpu = [each for each in given if each.is_cpu]
        if len(on_cpu) < len(given):
            if _waits(func, args, kwargs):
                if self.in_step:
                    raise HostSync(f"{func} waits for the device")
                return _as_if_zeros(func, args, kwargs)
            if func.overloadpacket not in _COPIES and any(each.dim() for each in on_cpu):
                raise StrayCpuTensor(f"{func} mixes devices")
        if self.in_graph and (on_cpu or func is aten.lift_fresh.default):
            raise StrayCpuTensor(f"{func} takes a tensor from the host, which a graph would never read again")
        if func.__name__.startswith("_fused_"):  # the optimisers work in place, and not all have a meta kernel
            return None
        return func(*args, **kwargs)


def _waits(func, args, kwargs):
    packet = func.overloadpacket
    if packet in _COPIES:
        return args[0].is_cpu if packet is aten.copy_ else kwargs.get("device") == torch.device("cpu")
    if packet in _INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return packet is aten._linalg_check_errors or bool(_NEED_VALUES & set(func.tags))


def _as_if_zeros(func, args, kwargs):
    """Between steps the host may read a result."""
    if func.overloadpacket is aten.copy_:
        return args[0].zero_()
    return func(torch.zeros(args[0].shape, dtype=args[0].dtype), *args[1:], **kwargs)

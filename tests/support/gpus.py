"""What stands in for a GPU on a machine without one."""

import gc
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from fedwright.common import devices
from fedwright.training.device import Device
from fedwright.training.trainer import Trainer
from tests.support.specs import tiny_spec
from tests.support.training import site_trainer


class PretendGpu(Device):
    """Computes on the CPU, and takes the trainer down a GPU's path."""

    is_gpu = True


PRETEND_GPU = PretendGpu(torch.device("cpu"), "pretend", False)


class _Recording(TorchDispatchMode):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        with _disable_current_modes():  # aliases, since autograd copies a gradient that something else refers to
            self.calls.append((func, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))))
        return result


class RecordedGraph:
    """Like a CUDA graph, it replays the recorded operations on the recorded memory, and none of the Python."""

    def __init__(self):
        self.calls = []

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def record_graphs(monkeypatch):
    """Make `torch.cuda` capture `RecordedGraph`s. Returns the list of the streams that it captures on."""
    streams = []

    class Stream:
        def wait_stream(self, other):
            pass

    @contextmanager
    def capturing(graph, stream=None):
        streams.append(stream)
        with _Recording(graph.calls):
            yield

    stand_ins = {
        "Stream": Stream,
        "current_stream": Stream,
        "stream": nullcontext,
        "CUDAGraph": RecordedGraph,
        "graph": capturing,
        "set_sync_debug_mode": lambda mode: None,
        "current_device": lambda: 0,
        "default_generators": [SimpleNamespace(clone_state=lambda: None, graphsafe_set_state=lambda state: None)],
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    # A site freezes the objects of its imports. Here a full collection would search them all, each time.
    monkeypatch.setattr(devices, "gc", SimpleNamespace(collect=lambda: gc.collect(1)))
    return streams


def pretend_spec(augmentation="default", optimizer=None, **fields):
    """In float32, and without elastic fields, whose shapes vary on a CPU."""
    task = {"preset": "generic", "augmentation": augmentation, "classes": ["normal", "amd"], "imageSize": 32}
    return tiny_spec(
        task=task,
        training={"rounds": 3, "batchSize": 16, "precision": "float32", "optimizer": optimizer or {}},
        **fields,
    )


def pretend_trainer(spec, folder, strategy=None, *, graphs=True):
    base = site_trainer(spec, folder, strategy=strategy)
    trainer = Trainer(
        base.run, base.site, base.network, base.objective, type(base.learner), base.images, PRETEND_GPU, graphs=graphs
    )
    trainer.learner.initialize()
    return trainer


def trained(trainer):
    """Everything that two rounds give."""
    losses = [trainer.train(number, {}).loss for number in (1, 2)]
    return trainer.network.state_dict() | trainer.learner.state | {"losses": torch.tensor(losses)}

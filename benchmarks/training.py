"""Images a second at one site, beside DataLoader loops over the same files: `python -m benchmarks.training`.

Each loop warms up for an epoch and is then timed, augmentation included. `--all` adds every model and strategy,
and differential privacy.
"""

import argparse
import gc
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
import torch.nn.functional as F
import torchvision
from torchvision import transforms as T

from benchmarks.fixtures import trainer_for, write_jpegs
from benchmarks.page import target
from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.common.machine import reuse_freed_memory, usable_cpus
from fedwright.training import graph
from fedwright.training import graph as compiler
from fedwright.training.device import Device, open_device
from fedwright.training.trainer import Trainer

BATCH = 64
TARGETS = {"resnet18": 20, "densenet121": 10}
"""On a GPU, times the tuned DataLoader loop."""
_SCALE = [T.ToTensor(), T.Normalize([0.5] * 3, [0.5] * 3)]
OCT = {"preset": "oct"}
OCT_TRANSFORM = [
    T.Grayscale(),
    T.Resize((128, 128), T.InterpolationMode.BICUBIC),
    T.RandomApply([T.ElasticTransform([28.0, 30.0], [3.5, 4.0])], 0.3),
    T.RandomAffine(4.6, (0.03, 0.03), (0.98, 1.02)),
    T.RandomHorizontalFlip(0.25),
    T.Grayscale(3),
    *_SCALE,
]
CEPHALOGRAM = {"preset": "cephalogram", "augmentation": "paper"}
CEPHALOGRAM_TRANSFORM = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *_SCALE]


def data_loader_rate(model: str, root: Path, transform: list, device: Device, *, workers: int, tuned: bool) -> float:
    """The papers' loop in float32 or, tuned, with bfloat16, channels-last and a fused optimiser."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = torchvision.models.get_model(model, num_classes=2).to(device.torch, memory_format=layout)
    optimizer = torch.optim.AdamW(network.parameters(), 5e-4, fused=tuned or None)
    files = torchvision.datasets.ImageFolder(root, T.Compose(transform))
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": device.is_gpu}
    # Several passes an epoch, so that the workers' start after each epoch does not count against the baseline.
    sampler = torch.utils.data.RandomSampler(files, num_samples=max(len(files), 3 * workers * BATCH))
    loader = torch.utils.data.DataLoader(files, BATCH, sampler=sampler, drop_last=True, **options)

    def epoch() -> float:
        started = time.perf_counter()
        for images, labels in loader:
            optimizer.zero_grad()
            with torch.autocast(device.torch.type, torch.bfloat16, enabled=tuned):
                output = network(images.to(device.torch, memory_format=layout, non_blocking=True))
                loss = F.cross_entropy(output, labels.to(device.torch, non_blocking=True))
            loss.backward()
            optimizer.step()
        loss.item()
        return len(loader) * BATCH / (time.perf_counter() - started)

    epoch()
    return epoch()


def private_trainer_for(document: dict, state: Path, device: Device) -> Trainer:
    from fedwright.privacy.differential.dp_sgd import PrivateTrainer

    base = trainer_for(document, state, device)
    return PrivateTrainer(
        base.run, base.site, base.network, base.objective, type(base.learner), base.images, device, noise=1.0
    )


def fedwright_rate(
    model: str, root: Path, task: dict, device: Device, *, compiled: bool = False, **fields: dict
) -> tuple[float, str]:
    """`fields` replace the spec's. `compiled` takes the run to be long enough to repay that."""
    data = {"path": str(root), "oneImagePerPatient": True, "split": {"validation": 0.01, "test": 0.01}}
    spec = {
        "task": task | {"classes": ["a", "b"]},
        "model": {"name": model},
        "training": {"batchSize": BATCH, "rounds": 2, "localEpochs": 2 if device.is_gpu else 1},
        "sites": [{"name": root.name, "data": data}, {"name": "other", "data": data}],
    } | fields
    gc.collect()
    trainer = (private_trainer_for if "privacy" in spec else trainer_for)(spec, root.parent / "state", device)
    started = time.perf_counter()
    with mock.patch.object(compiler, "repays", return_value=compiled):
        trainer.train(1, {})
        first = trainer.seconds
        trainer.train(2, {})
    warm_up = time.perf_counter() - started - first - trainer.seconds
    how = "compiled CUDA graph" if trainer.compiled else "CUDA graph" if trainer.uses_graph else "eager"
    return trainer.batches(2).size / trainer.seconds, f"{how}, {warm_up:.0f} s to warm up"


def show(name: str, rate: float, remark: str = "") -> float:
    print(f"  {name:44} {rate:8,.0f} images/s  {remark}", flush=True)
    return rate


def compare(model: str, root: Path, task: dict, transform: list, device: Device) -> None:
    def baseline(name: str, workers: int, tuned: bool) -> float:
        return show(name, data_loader_rate(model, root, transform, device, workers=workers, tuned=tuned))

    plain = baseline("float32 DataLoader loop", 4 if device.is_gpu else 0, tuned=False)
    workers = max(1, usable_cpus() - 2) if device.is_gpu else 0
    tuned = baseline(f"tuned DataLoader loop, {workers} workers", workers, tuned=True)
    reuse_freed_memory()  # as a site does; the baselines above ran as their authors' programs would
    for compiled in [False, True] if device.is_gpu else [False]:
        rate, how = fedwright_rate(model, root, task, device, compiled=compiled)
        gains = f"{rate / plain:.1f}× float32, {rate / tuned:.1f}× tuned"
        verdict = f", {target(f'{TARGETS[model]}×', rate >= TARGETS[model] * tuned)}" * device.is_gpu
        show("fedwright" + ", in a long run" * compiled, rate, f"{gains}{verdict} ({how})")


def bare_rate(model: str, root: Path, device: Device) -> float:
    """A model's forward and backward passes alone, on one batch that is ready, captured as the trainer would."""
    data = {"path": str(root), "oneImagePerPatient": True}
    spec = {
        "task": OCT | {"classes": ["a", "b"]},
        "model": {"name": model},
        "sites": [{"name": root.name, "data": data}],
    }
    trainer = trainer_for(spec, root.parent / "state", device)
    network, size = trainer.network.train(), trainer.run.preprocessing.size
    images = torch.randn(BATCH, size, size, 3, device=device.torch).permute(0, 3, 1, 2)

    def passes() -> None:
        network.zero_grad()
        with torch.autocast(device.torch.type, torch.bfloat16, device.bfloat16, cache_enabled=False):
            output = network(images)
        output.sum().backward()

    step, count = (graph.capture(passes, lambda step: []), 50) if device.is_gpu else (passes, 3)
    for _ in range(2):  # the first warms up
        started = time.perf_counter()
        for _ in range(count):
            step()
        network.head.weight.grad.sum().item()
    return count * BATCH / (time.perf_counter() - started)


def variants(scans: Path, device: Device) -> None:
    def against(name: str, measured: tuple[float, str], reference: float) -> None:
        rate, how = measured
        show(name, rate, f"{rate / reference:4.0%}, {target('80%', rate >= 0.8 * reference)} ({how})")

    print("Strategies, ResNet18 at 128 px, against FedAvg (apfl and ditto train two models, so against half of it)")
    fedavg = show("fedavg", *fedwright_rate("resnet18", scans, OCT, device))
    for name in [name for name in STRATEGIES if name != "fedavg"]:
        measured = fedwright_rate("resnet18", scans, OCT, device, strategy={"name": name})
        against(name, measured, fedavg / 2 if name in ("apfl", "ditto") else fedavg)
    print("Differential privacy, ResNet18 at 128 px, against FedAvg without it")
    for layers in ("head", "norms", "all"):
        privacy = {"differential": {"epsilon": 8, "layers": layers}}
        against(f"layers: {layers}", fedwright_rate("resnet18", scans, OCT, device, privacy=privacy), fedavg)
    print("Models, FedAvg at 128 px (inception-v3 at 299), against their forward and backward passes alone")
    for model in MODELS:
        against(model, fedwright_rate(model, scans, OCT, device), bare_rate(model, scans, device))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    everything = parser.parse_args().all
    device = open_device("auto", usable_cpus())
    print(f"{device.name}, bfloat16 {'in hardware' if device.bfloat16 else 'absent'}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        scans = write_jpegs(Path(folder, "scans"), 4176 if device.is_gpu else 522, (768, 496))
        print(f"ResNet18, 128 px, batch {BATCH}, 768×496 JPEGs")
        compare("resnet18", scans, OCT, OCT_TRANSFORM, device)
        if device.is_gpu:
            print(f"DenseNet121, 224 px, batch {BATCH}, 1942×2175 JPEGs")
            radiographs = write_jpegs(Path(folder, "radiographs"), 716, (1942, 2175))
            compare("densenet121", radiographs, CEPHALOGRAM, CEPHALOGRAM_TRANSFORM, device)
        if everything:
            variants(scans, device)


if __name__ == "__main__":
    main()

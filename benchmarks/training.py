"""Images a second at one site, beside DataLoader loops over the same files: `python -m benchmarks.training`.

Each loop warms up for an epoch and is then timed, augmentation included. `--all` adds every model and strategy.
"""

import argparse
import gc
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from torchvision import transforms as T

from benchmarks.fixtures import trainer_for, write_jpegs
from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.machine import reuse_freed_memory, usable_cpus
from fedwright.site.device import Device, open_device

BATCH = 64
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


def fedwright_rate(model: str, root: Path, task: dict, device: Device, strategy: str = "fedavg") -> tuple[float, str]:
    data = {"path": str(root), "oneImagePerPatient": True, "split": {"validation": 0.01, "test": 0.01}}
    spec = {
        "task": task | {"classes": ["a", "b"]},
        "model": {"name": model},
        "strategy": {"name": strategy},
        "training": {"batchSize": BATCH, "rounds": 2, "localEpochs": 2 if device.is_gpu else 1},
        "sites": [{"name": root.name, "data": data}, {"name": "other", "data": data}],
    }
    gc.collect()
    trainer = trainer_for(spec, root.parent / "state", device)
    started = time.perf_counter()
    trainer.train(1, {})
    trainer.train(2, {})
    warm_up = time.perf_counter() - started - 2 * trainer.seconds
    how = f"{'CUDA graph' if trainer.uses_graph else 'eager'}, {max(0, warm_up):.0f} s to warm up"
    return trainer.batches(2).size / trainer.seconds, how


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
    rate, how = fedwright_rate(model, root, task, device)
    show("fedwright", rate, f"{rate / plain:.1f}× float32, {rate / tuned:.1f}× tuned ({how})")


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
            print("Strategies, ResNet18 at 128 px (apfl and ditto train two models)")
            for strategy in STRATEGIES:
                show(strategy, *fedwright_rate("resnet18", scans, OCT, device, strategy))
            print("Models, FedAvg at 128 px (inception-v3 at 299)")
            for model in MODELS:
                show(model, *fedwright_rate(model, scans, OCT, device))


if __name__ == "__main__":
    main()

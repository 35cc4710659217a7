"""`fedwright predict` beside a plain DataLoader loop over the same files: `python -m benchmarks.predict`.

Both classify 768×496 JPEGs with the same ResNet18 at 128 px, in float32, and print CSV. Each is timed as a whole
process, and again without its start-up: from the loaded model to the last row.
"""

import argparse
import csv
import io
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLASSES = ["normal", "amd"]
_ON_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}

PLAIN = """
import sys, time
import torch, torchvision
from safetensors.torch import load_file
from torchvision import transforms as T

folder, workers = sys.argv[1], int(sys.argv[2])
model = torchvision.models.resnet18(num_classes=2)
model.load_state_dict(load_file(f"{folder}/plain.safetensors"))
model.eval()
started = time.perf_counter()
steps = [T.Grayscale(), T.Resize((128, 128), T.InterpolationMode.BICUBIC), T.Grayscale(3), T.ToTensor()]
files = torchvision.datasets.ImageFolder(f"{folder}/scans", T.Compose([*steps, T.Normalize([0.5] * 3, [0.5] * 3)]))
names = iter(files.samples)
print("image,prediction,p_normal,p_amd")
with torch.no_grad():
    for images, _ in torch.utils.data.DataLoader(files, 32, num_workers=workers):
        for chances in model(images).softmax(1).tolist():
            print(next(names)[0], ["normal", "amd"][chances[1] > chances[0]], *chances, sep=",")
print(time.perf_counter() - started, file=sys.stderr)
"""

LOADED = """
import sys, time
import torch
import fedwright
from fedwright.common.machine import reuse_freed_memory

reuse_freed_memory()
torch.set_num_threads(1)  # as the command does
model = fedwright.load(sys.argv[1])
started = time.perf_counter()
for each in fedwright.predict(model, f"{sys.argv[1]}/scans"):
    print(each.image, each.label, *each.probabilities.values(), sep=",")
print(time.perf_counter() - started, file=sys.stderr)
"""


def prepare(folder: Path, count: int) -> float:
    """Write the images and both model files, and return fedwright's largest error against untuned float32."""
    import numpy as np
    import torch
    from safetensors.torch import save

    import fedwright
    from benchmarks.fixtures import write_jpegs
    from fedwright.api.model_card import ModelCard, with_hash
    from fedwright.api.planning import presets
    from fedwright.api.resources.task import Task
    from fedwright.data.readers.decode import read_frames
    from fedwright.inference.model import LoadedModel
    from fedwright.models.build import build

    task = Task(preset="oct", classes=CLASSES)
    preprocessing = presets.preprocessing(task, presets.recipe(task, "class"), "resnet18")
    unset = {"synthetic": False, "calibration": {}}
    kind = {"model": "resnet18", "head": "class", "strategy": "fedavg", "complete": True}
    card = ModelCard(**kind, **unset, classes=CLASSES, preprocessing=preprocessing)
    files = sorted(write_jpegs(folder / "scans", count, (768, 496)).rglob("*.jpg"))[:32]
    pixels = torch.from_numpy(np.stack([read_frames(file, preprocessing.canvas)[0].pixels for file in files]))
    torch.manual_seed(0)
    model = LoadedModel(card, build("resnet18", "class", len(CLASSES), preprocessing.size))
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0  # one batch gives it statistics like a trained model's
        model.train()(pixels)
        expected = model.eval()(pixels)["probabilities"][:, 1].numpy()
    state = model.network.state_dict()
    (folder / "model.safetensors").write_bytes(with_hash(save(state, card.metadata())))
    plain = {name.replace("body.", "").replace("head.", "fc."): tensor for name, tensor in state.items()}
    (folder / "plain.safetensors").write_bytes(save(plain))
    return float(np.abs([each.probabilities["amd"] for each in fedwright.predict(folder, files)] - expected).max())


def timed(command: list[object], rows: int) -> tuple[float, float, float]:
    """The process's seconds, its processor seconds, and the seconds that it reports itself, if any."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, env=_ON_CPU)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert sum(row[1] in CLASSES for row in csv.reader(io.StringIO(done.stdout))) == rows
    own = float(done.stderr.split()[-1]) if command[0] == sys.executable else seconds
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        error = prepare(Path(scratch), options.images)
        commands = {
            "DataLoader loop": [sys.executable, "-c", PLAIN, scratch, 0],
            "DataLoader loop, 2 workers": [sys.executable, "-c", PLAIN, scratch, 2],
            "fedwright predict": [Path(sys.executable).with_name("fedwright"), "predict", scratch, f"{scratch}/scans"],
            "loaded": [sys.executable, "-c", LOADED, scratch],
        }
        rounds = [[timed(command, options.images) for command in commands.values()] for _ in range(options.repeats)]
    figures = {
        name: [statistics.median(column) for column in zip(*runs, strict=True)]
        for name, runs in zip(commands, zip(*rounds, strict=True), strict=True)
    }
    ours = figures["fedwright predict"]
    ours[2] = figures.pop("loaded")[2]
    print(f"{options.images:,} JPEGs of 768×496, ResNet18 at 128 px, on the CPU; medians of {options.repeats}")
    print(f"  {'':28}{'process':>10}{'processor':>11}{'without start-up':>18}")
    for name, (seconds, processor, own) in figures.items():
        print(f"  {name:28}{seconds:8.1f} s{processor:9.1f} s{own:16.1f} s")
    best = [min(figures[name][index] for name in figures if name.startswith("DataLoader")) for index in range(3)]
    gains = [theirs / mine for theirs, mine in zip(best, ours, strict=True)]
    print(f"  {'against the faster loop':28}{gains[0]:9.1f}×{gains[1]:10.1f}×{gains[2]:17.1f}×")
    print(f"Probabilities differ from the untuned float32 model's by at most {error:.0e}.")


if __name__ == "__main__":
    main()

"""How fast a site loads its images, beside a plain pillow loop over the same files.

python -m benchmarks.decode [FOLDER]     # class folders or any folder of images; by default generated JPEG scans
python -m benchmarks.decode --scaling    # first and second starts with 10,000 and 100,000 small files
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.machine import reuse_freed_memory, usable_cpus
from fedwright.data import synthetic
from fedwright.data.cache.pictures import decode_all
from fedwright.data.dataset import load_site
from fedwright.data.discovery.folders import image_files
from fedwright.data.listing import find_images

CLASSES = ["normal", "amd"]
CANVAS = Canvas(size=128, channels=1, fit="stretch")


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock and on all cores together. The second holds up on a busy machine."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def write_scans(folder: Path, images: int, size: tuple[int, int]) -> None:
    for name in CLASSES:
        (folder / name).mkdir(parents=True)
    noise = np.random.default_rng(0)
    shapes = [np.asarray(scan.draw().resize(size), np.int16) for scan in synthetic.scans(2, 64, "bench")]
    for index, scan in enumerate(synthetic.scans(2, images, "bench")):
        coarse = noise.integers(0, 80, (64, 64), np.uint8)
        pixels = shapes[index % 64] // 2 + np.asarray(Image.fromarray(coarse).resize(size))
        pixels += noise.integers(0, 24, pixels.shape, np.int16)
        name = f"{CLASSES[scan.label]}/scan-{scan.patient}-{scan.number}.jpg"
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)


def plain_loop(files: list[Path]) -> object:
    size = (CANVAS.size, CANVAS.size)
    return np.stack([np.asarray(Image.open(f).convert("L").resize(size, Image.Resampling.BICUBIC)) for f in files])


def first_decode(files: list[Path]) -> object:
    with tempfile.TemporaryDirectory() as state:
        return decode_all([str(file) for file in files], CANVAS, None, Path(state), usable_cpus())


def speed(folder: Path, repeats: int = 3) -> None:
    files = image_files(folder)
    ways = {"plain pillow loop": plain_loop, "fedwright, empty cache": first_decode}
    times = np.array([[timed(partial(way, files)) for way in ways.values()] for _ in range(repeats)]).min(0)
    print(f"{len(files)} files to {CANVAS.size} px on {usable_cpus()} cores, best of {repeats}")
    for name, (wall, cpu) in zip(ways, times, strict=True):
        print(f"{name:24}{len(files) / wall:8.0f} images/s{1000 * cpu / len(files):8.2f} ms of CPU each")
    print(f"{times[0, 0] / times[1, 0]:.2f} times as fast")


def scaling(folder: Path) -> None:
    data, task = Data(patient_pattern=r"-(\d+)-"), Task(classes=CLASSES)
    for images in (10_000, 100_000):
        root, state = folder / f"{images}", folder / f"{images}-state"
        write_scans(root, images, (128, 96))
        time.sleep(2)  # files that are newer than this are read again at every start

        def start(root: Path = root, state: Path = state) -> None:
            listing = find_images(data, task, root, field="data")
            site = load_site(listing, CANVAS, site="bench", state=state, threads=usable_cpus())
            assert (site.summary.images, site.summary.shared_pictures) == (len(listing.entries), 0)

        for name in ("first", "second"):
            wall, cpu = timed(start)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(f"{images:7} images, {name:6} start:{wall:7.1f} s,{cpu:7.1f} s of CPU, peak so far {peak} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        if options.scaling:
            scaling(Path(scratch))
            return
        if not options.folder:
            write_scans(Path(scratch), 500, (512, 496))
        speed(options.folder or Path(scratch))


if __name__ == "__main__":
    main()

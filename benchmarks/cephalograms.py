"""The default cephalogram recipe on ISBI 2015: `python -m benchmarks.cephalograms FOLDER --out DIR`.

FOLDER holds `images/` and `senior.csv`. The patients of images 001-300 are dealt to two sites, which each draw their
own validation patients. Images 301-400 are the test, half at each site.
"""

import argparse
import csv
import shutil
import time
from pathlib import Path

import yaml

import fedwright

EXAMPLE = Path(__file__).parents[1] / "examples" / "cephalogram.yaml"
_LAST_TRAINING_IMAGE = 300


def write_sites(isbi: Path, folder: Path) -> None:
    with (isbi / "senior.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    patients = {patient: index for index, patient in enumerate(sorted({row["patient"] for row in rows}))}
    for index, site in enumerate(("north", "south")):
        (folder / site / "images").mkdir(parents=True, exist_ok=True)
        with (folder / site / "landmarks.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, [*rows[0], "split"])
            table.writeheader()
            for row in (row for row in rows if patients[row["patient"]] % 2 == index):
                shutil.copyfile(isbi / row["image"], folder / site / row["image"])
                split = "train" if int(Path(row["image"]).stem) <= _LAST_TRAINING_IMAGE else "test"
                table.writerow(row | {"split": split})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", default="{}", help="YAML that replaces fields of the spec, such as `model`")
    options = parser.parse_args()
    write_sites(options.folder, options.out)
    accuracies = []
    for seed in options.seeds:
        experiment = yaml.safe_load(EXAMPLE.read_text())
        spec = experiment["spec"]
        for field, value in yaml.safe_load(options.set).items():
            spec[field] = spec.get(field, {}) | value
        spec.setdefault("training", {})["seed"] = seed
        (file := options.out / f"seed-{seed}.yaml").write_text(yaml.safe_dump(experiment))
        started = time.perf_counter()
        (run,) = fedwright.run(file, options.out / f"seed-{seed}").result.runs
        minutes, test = (time.perf_counter() - started) / 60, run.test.pooled
        validation = run.best_validation
        accuracies.append(test.accuracy)
        error = f", angle error {validation.angle_error:.2f}°" if run.head == "landmarks" else ""
        print(f"seed {seed}: {minutes:.1f} min; validation accuracy {validation.accuracy:.3f}{error}", end="; ")
        print(f"test accuracy {test.accuracy:.3f}, AUC {test.auc:.3f}", flush=True)
    print(f"mean test accuracy {sum(accuracies) / len(accuracies):.3f}")


if __name__ == "__main__":
    main()

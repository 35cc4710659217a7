"""How near the stored model's decisions come to the best threshold: `python -m benchmarks.decisions FOLDER --out DIR`.

FOLDER holds the OCT sites of examples/amd.yaml, `kermany/` and `noor/`. The best threshold is chosen on the test
scores themselves, so no model can be expected to reach it.
"""

import argparse
from pathlib import Path
from statistics import fmean

import yaml

import fedwright
from fedwright.results.schema import RunResult
from fedwright.tasks.classification.roc import curve

EXAMPLE = Path(__file__).parents[1] / "examples" / "amd.yaml"
SETTINGS = {"short": {"task": {"imageSize": 64}, "training": {"rounds": 4}}, "default": {}}
_COLUMNS = ("AUC", "balanced accuracy", "best threshold", "points short")


def write_experiment(file: Path, data: Path, changes: dict[str, dict[str, object]]) -> Path:
    experiment = yaml.safe_load(EXAMPLE.read_text())
    spec = experiment["spec"]
    for field, values in changes.items():
        spec[field] = spec.get(field, {}) | values
    for site in spec["sites"]:
        site["data"]["path"] = str(data.resolve() / site["data"]["path"])
    file.write_text(yaml.safe_dump(experiment))
    return file


def figures(run: RunResult) -> tuple[float, float, float, float]:
    """Per image, over both sites' test images."""
    test = run.test.pooled
    points = curve(test.counts.images.positives[1], test.counts.images.negatives[1])
    best = max((1 - flagged + found) / 2 for flagged, found in points)
    return test.auc, test.balanced_accuracy, best, 100 * (best - test.balanced_accuracy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=[*SETTINGS], help="short: 64 px, 4 rounds")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.settings:
        rows = []
        for seed in options.seeds:
            changes = SETTINGS[name] | {"training": SETTINGS[name].get("training", {}) | {"seed": seed}}
            file = write_experiment(options.out / f"{name}-{seed}.yaml", options.folder, changes)
            (run,) = fedwright.run(file, options.out / f"{name}-{seed}").result.runs
            rows.append(figures(run))
            print(f"{name}, seed {seed}, round {run.best_round}: {_line(rows[-1])}", flush=True)
        print(f"{name}, mean: {_line([fmean(column) for column in zip(*rows, strict=True)])}")


def _line(values: list[float] | tuple[float, ...]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in zip(_COLUMNS, values, strict=True))


if __name__ == "__main__":
    main()

"""Results without training: simulated scores of a known quality, put through the real counts and metrics."""

import hashlib
import itertools

import numpy as np

from fedwright.api.images import DataSummary
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.results.schema import Environment, Result, RoundResult, RunResult
from fedwright.tasks.cephalometry.scoring import AngleValidation
from fedwright.tasks.classification.metrics import ClassValidation
from fedwright.tasks.interface.scoring import scoring_of
from tests.support.tallies import count

IMAGES_PER_PATIENT = 3


def evaluation(seed=0, patients=40, classes=2, skill=2.0, *, luck=None, present=None, angle_error=None, withheld=()):
    """`skill` is how many standard deviations a patient's true class stands out. `seed` draws the patients, whom all
    models find alike in part, and `luck` draws the rest."""
    shared, own = np.random.default_rng(seed), np.random.default_rng(seed if luck is None else luck).spawn(1)[0]
    labels = np.arange(patients) % (present or classes)
    noise = (shared.normal(size=(patients, classes)) + own.normal(size=(patients, classes))) / 2
    logits = np.repeat(noise + skill * np.eye(classes)[labels], IMAGES_PER_PATIENT, axis=0)
    logits += own.normal(scale=0.25, size=logits.shape)
    owners = np.repeat(np.arange(patients), IMAGES_PER_PATIENT)
    return count(2 * logits, labels[owners], owners, loss=0.7 / (1 + skill), angle_error=angle_error, withheld=withheld)


def score(tallies):
    return scoring_of(next(iter(tallies.values()))).score(tallies)


def summarize(tallies):
    return scoring_of(next(iter(tallies.values()))).validate(tallies)


def learning_curve(arm, patients, total):
    """More training patients give a better model, and federating costs a little."""
    seen = patients if arm == "local" else total
    return (2.3 if arm == "federated" else 2.4) * seen / (seen + 300)


def make_result(
    sites=None,
    classes=("normal", "amd"),
    *,
    baselines=(),
    models=("resnet18",),
    strategies=("fedavg",),
    folds=None,
    repeats=None,
    skill=learning_curve,
    one_class=(),
    shared=(),
    withheld=None,
    rounds=8,
    angle_error=None,
    seed=0,
    **fields,
):
    """An unpublished result. `sites` gives each site's patients, `one_class` names sites that have only the first
    class, and `shared` those whose local model is tested everywhere. `withheld` gives sites' withheld classes.
    `fields` replace the result's own."""
    sites = sites or {"north": 600, "south": 400}
    lucks, withheld = itertools.count(), withheld or {}

    def tested(arm, trained_at, fold, where):
        quality = skill(arm, sites.get(trained_at), sum(sites.values()))
        return score(
            {
                name: evaluation(
                    [seed, index, fold if folds else 0],
                    max(2, round(patients * (1 / folds if folds else 0.15))),
                    len(classes),
                    quality * (1 if trained_at in (None, name) else 0.7),
                    luck=[seed, index, next(lucks), 1],
                    present=1 if name in one_class else None,
                    angle_error=angle_error,
                    withheld=withheld.get(name, ()),
                )
                for index, (name, patients) in enumerate(sites.items())
                if name in where
            }
        )

    arms = [("local", site, None) for site in sites if "local" in baselines]
    arms += [("centralized", None, None)] * ("centralized" in baselines)
    arms += [("federated", None, strategy) for strategy in strategies]
    runs = []
    for fold, model, (arm, site, strategy) in itertools.product(range(folds or repeats or 1), models, arms):
        test = tested(arm, site, fold, [site] if site and site not in shared else sites)
        auc = test.pooled and test.pooled.auc
        history = _rounds([site] if site else sites, auc, rounds, angle_error, next(lucks))
        runs.append(
            RunResult(
                arm=arm,
                site=site,
                model=model,
                strategy=strategy,
                head="class" if angle_error is None else "landmarks",
                fold=fold,
                settings={"rounds": rounds, "seed": 0, "steps": {name: {"localEpochs": 2} for name in sites}},
                rounds=history,
                best_round=max(history, key=lambda each: each.validation.auc or 0).round,
                selected_by="auc",
                personal=strategy in ("apfl", "fedbn"),
                test=test,
                global_test=tested(arm, site, fold, sites) if strategy == "apfl" else None,
                newcomer_test=tested(arm, site, fold, sites) if strategy == "fedbn" else None,
                stored=(fold, model, strategy) == (0, models[0], strategies[0]),
            )
        )
    spec = {
        "task": {"preset": "oct", "classes": list(classes)},
        "sites": [{"name": name, "data": {"path": name, "patientPattern": r"-(\d+)-"}} for name in sites],
    }
    environment = Environment(device="cpu", precision="bfloat16", versions={"fedwright": "0.1.0", "torch": "2.9.1"})
    content = {
        "name": "amd",
        "uid": "6f1c2a34-0000-4000-8000-1234567890ab",
        "finished": "2026-03-14T09:26:53+00:00",
        "classes": list(classes),
        "synthetic": False,
        "spec": ExperimentSpec.model_validate(spec),
        "data": {name: _summary(name, size, len(classes), withheld.get(name, ())) for name, size in sites.items()},
        "environments": dict.fromkeys(sites, environment),
        "warnings": [],
        "resampling": "folds" if folds else "repeats" if repeats else "split",
        "runs": runs,
        "comparisons": [],
        "files": {},
    }
    return Result(**content | fields)


def _rounds(sites, final_auc, rounds, angle_error, seed):
    generator = np.random.default_rng(seed)

    def auc(left, noise):
        return final_auc and min(1.0, final_auc - (final_auc - 0.5) * left + generator.normal(scale=noise))

    return [
        RoundResult(
            round=number,
            seconds=(seconds := 4 + generator.random()),
            wall_seconds=seconds + 0.6,
            train_seconds=dict.fromkeys(sites, 3.8),
            evaluate_seconds=dict.fromkeys(sites, 0.4),
            bytes_sent=44_700_000 * len(sites),
            bytes_received=44_800_000 * len(sites),
            train_loss=0.1 + 0.6 * (left := 0.6**number),
            validation=(AngleValidation if angle_error else ClassValidation)(
                loss=0.25 + 0.5 * left + 0.03 * generator.random(),
                accuracy=0.9 - 0.4 * left,
                auc=auc(left, 0.005),
                sites={name: auc(left, 0.015) for name in sites},
                **({"angle_error": angle_error + 3 * left} if angle_error else {}),
            ),
        )
        for number in range(1, rounds + 1)
    ]


def _summary(name, patients, classes, withheld):
    digest = hashlib.sha256(name.encode())
    levels = np.arange(256)
    histogram = np.exp(-(((levels - 25 - digest.digest()[0] / 8) / 16) ** 2)) + 0.12 * np.exp(-levels / 90)
    each = patients * IMAGES_PER_PATIENT // classes
    held = round(0.15 * each)
    sizes = {"train": each - 2 * held, "validation": held, "test": held}
    return DataSummary(
        images=each * classes,
        unreadable=0,
        duplicates=2,
        patients=patients,
        splits={split: [None if i in withheld else size for i in range(classes)] for split, size in sizes.items()},
        withheld_images={split: size * len(withheld) for split, size in sizes.items() if withheld},
        histogram=(histogram / histogram.sum()).tolist(),
        fingerprint=digest.hexdigest(),
    )

"""A folder whose run has ended: making sure that its files are there, and what its verdict is today."""

from pathlib import Path

from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import FedwrightError, InputError
from fedwright.promotion.gate import grounds, verdict
from fedwright.promotion.registry import Registry
from fedwright.promotion.stored_models import resolved
from fedwright.results.lineage import Judgement
from fedwright.results.publish import rendered
from fedwright.results.schema import MODEL_FILE, Result
from fedwright.storage import open_storage


def reopen(folder: Path, result: Result, spec: ExperimentSpec, base: Path) -> Verdict | None:
    """Put back what is missing of the results: the report from `result.json`, and the model from its registry."""
    storage = open_storage(str(folder))
    place = resolved(spec.promotion.registry, base) if spec.promotion and spec.promotion.registry else None
    if not (folder / MODEL_FILE).is_file():
        storage.put_verified(MODEL_FILE, _kept_model(folder, result, place))
    if any(not (folder / name).is_file() for name in result.files):
        for name, data in rendered(result).items():
            if not (folder / name).is_file():
                storage.put_verified(name, data)
    return _verdict_today(result.promotion, place) if result.promotion and place else None


def _verdict_today(judgement: Judgement, place: str) -> Verdict:
    """For a run that ended earlier. Since then the pointer may have moved, and so may the registry, to `place`."""
    version = judgement.version
    did = "was promoted" if version.outcome == "Promoted" else "was held back"
    try:
        registry = Registry(open_storage(place))
        index = registry.index()
    except FedwrightError as error:
        current, today = None, f"Which version is current cannot be told: {error}."
    else:
        listed = any(entry.uid == version.uid for entry in index.versions)
        if listed and index.current == version.current:
            return verdict(version, registry.url)
        current, today = index.current, f"The registry {registry.url} no longer has it."
        if listed:
            move = index.history[-1]
            how = "by hand" if move.by_hand else "by a later run"
            today = f"Today the current model is version {current}, chosen {how} on {move.time[:10]}."
    message = f"Version {version.number} {did} when this run ended. {today} {grounds(version)}".rstrip()
    return Verdict(outcome=version.outcome, message=message, version=version.number, current=current)


def _kept_model(folder: Path, result: Result, place: str | None) -> bytes:
    gone = InputError(
        f"--out: {folder} holds a finished run whose {MODEL_FILE} is gone; put it back, or choose another folder to "
        "train again"
    )
    if not (place and result.promotion):
        raise gone
    try:
        return Registry(open_storage(place)).model(result.promotion.version.sha256)
    except FedwrightError as error:
        raise gone from error

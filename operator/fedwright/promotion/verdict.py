"""The gate's decision in words: as it was made, and as it stands today."""

import shlex

from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import FedwrightError
from fedwright.promotion.registry import Registry
from fedwright.results.lineage import Judgement, Version
from fedwright.storage import open_storage
from fedwright.tasks.classification.assessment import sentences

_MOST_REASONS = 6


def verdict(version: Version, registry: str) -> Verdict:
    if version.outcome == "HeldBack":
        stays = f"version {version.current} stays current" if version.current else "there is no current model"
        command = shlex.join(["fedwright", "promote", registry, str(version.number)])
        message = (
            f"Version {version.number} is held back, and {stays}. {_why(version)} To use it all the same: {command}"
        )
    else:
        against = version.judged_against
        why = f"no site is worse than with version {against} beyond the margin" if against else "it is the first"
        message = f"Version {version.number} is now the current model: {why}. {_why(version)}".rstrip()
    return Verdict(outcome=version.outcome, message=message, version=version.number, current=version.current)


def verdict_today(judgement: Judgement, place: str) -> Verdict:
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
    message = f"Version {version.number} {did} when this run ended. {today} {_why(version)}".rstrip()
    return Verdict(outcome=version.outcome, message=message, version=version.number, current=current)


def _why(version: Version) -> str:
    return sentences([*version.reasons, *version.notes], _MOST_REASONS)

"""Telling folders that only store images from those that label them."""

import re
from collections.abc import Collection, Sequence

from fedwright.data.tables.columns import SPLIT_WORDS, words

UNLABELLED = {"", "?", "na", "n/a", "#n/a", "nan", "unlabelled", "unlabeled"}
_NOT_IMAGES = re.compile(r"(mask|label|annotation|seg|segmentation|thumb|thumbnail|preview|overlay|backup)s?|gt|truth")
_STORAGE = re.compile(
    r"(image|img|picture|pic|photo|scan|file|dicom|dcm|png|jpe?g|tiff?|bmp|frame|slice|volume|original|export|upload"
    r"|download|batch|part|chunk|shard|folder|dir|set|dataset|fold|split|archive|input|output|result|study|exam|visit"
    r"|site|center|centre|hospital|scanner|camera|version)s?|series|data|raw|src|source|copy|tmp|temp|misc"
    r"|(pre)?processed|resized|cropped|augmented|bilder|daten|" + "|".join(SPLIT_WORDS)
)
_MAYBE_STORAGE = re.compile(
    r"(patient|subject|case|eye|disk|disc)s?|pat|sub|id|dvd|cd|all|new|old|left|right|od|os|tr|ts"
)
"""Each could be a class, as `cases` beside `controls`, or `CD` for Crohn's disease."""


def letters(name: str) -> list[str]:
    return [part for word in words(name) for part in re.findall(r"\D+", word)]


def _stores(parts: Sequence[str]) -> bool:
    return bool(parts) and all(_STORAGE.fullmatch(part) or _MAYBE_STORAGE.fullmatch(part) for part in parts)


def storage_folders(folders: Collection[str]) -> list[str]:
    """Those whose names say how images are kept, as `train_images`, `masks` and `batch_2` do."""
    parts = {name: letters(name) for name in folders}
    # Words that all share, such as a data set's name, tell no class from another.
    shared = set.intersection(*map(set, parts.values())) if len(parts) > 1 else set()
    own = {name: [part for part in each if part not in shared] for name, each in parts.items()}
    if not any(own.values()):
        return list(folders) if any(_stores([part]) for part in shared) else []
    if all(map(_stores, own.values())):
        return list(folders)
    return [
        name
        for name, each in own.items()
        if any(map(_NOT_IMAGES.fullmatch, each[-1:] + each[:1]))
        or (_stores(each) and any(map(_STORAGE.fullmatch, each)))
    ]

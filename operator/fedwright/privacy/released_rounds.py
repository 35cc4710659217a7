"""What the last few rounds gave, on the state volume, so that a round that is asked for again gives the same."""

import re
from contextlib import suppress

import xxhash

from fedwright.common.errors import SiteCode, SiteError
from fedwright.storage.state_volume import Volume

Round = tuple[int, int]
"""A run's index, and the round's number in it."""

_NAME = re.compile(r"run(?P<run>\d+)-round(?P<round>\d+)-(?P<label>\w*)-(?P<checksum>\w{32})\.safetensors")


class Outcomes:
    def __init__(self, volume: Volume, kind: str, kept: int) -> None:
        self._volume, self._kept = volume, kept
        self.folder = volume.folder / "private" / kind

    def labels(self) -> dict[Round, str]:
        """The stored rounds, each with the label that it was written under."""
        return {round: name["label"] for round, name in self._names()}

    def read(self, round: Round) -> bytes:
        if not (name := dict(self._names()).get(round)):
            raise SiteError(
                SiteCode.STATE_LOST,
                f"the server asks again for round {round[1]} of run {round[0]}, which is no longer stored, and "
                "training it twice would reveal more; restore the server's checkpoints, or start a new experiment",
            )
        with suppress(OSError):
            if xxhash.xxh3_128_hexdigest(data := (self.folder / name[0]).read_bytes()) == name["checksum"]:
                return data
        raise SiteError(SiteCode.STATE_LOST, f"{self.folder / name[0]} is damaged; start a new experiment")

    def write(self, round: Round, data: bytes, label: str = "") -> None:
        """It replaces what the round had, and the oldest rounds make room."""
        new = f"run{round[0]}-round{round[1]}-{label}-{xxhash.xxh3_128_hexdigest(data)}.safetensors"
        self._volume.write(self.folder / new, data)
        others = sorted(self.labels().keys() - {round}, reverse=True)[: self._kept - 1]
        for each, name in self._names():
            if each not in others and name[0] != new:
                with suppress(OSError):
                    (self.folder / name[0]).unlink()

    def _names(self) -> list[tuple[Round, re.Match[str]]]:
        names = filter(None, (_NAME.fullmatch(file.name) for file in self.folder.glob("*")))
        return [((int(name["run"]), int(name["round"])), name) for name in names]

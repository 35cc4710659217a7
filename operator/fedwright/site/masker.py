"""A site's part in secure aggregation. Its update leaves through here or not at all."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy
import xxhash

from fedwright.api.launch import SiteLaunch
from fedwright.api.masking import LEAST_SITES, Advert, Roster
from fedwright.api.protocol import Train
from fedwright.errors import SiteCode, SiteError
from fedwright.masking import words
from fedwright.masking.keys import Occasion, RoundKey
from fedwright.site.guard import refuse
from fedwright.site.volume import Volume
from fedwright.transport.certificates import Credentials

_RETAINED = 2  # as many as the server's checkpoints
_NAME = re.compile(r"run(?P<run>\d+)-round(?P<round>\d+)-(?P<model>\w{32})-(?P<checksum>\w{32})\.safetensors")


class Updates:
    """The first update of each round, on the state volume.

    A round that is repeated must mask the very same numbers. If a restarted site trained it again with other noise
    or on another device, the server's two sums would differ by that one site's change.
    """

    def __init__(self, volume: Volume) -> None:
        self._volume, self._folder = volume, volume.folder / "private" / "masked"
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def first(self, occasion: Occasion, update: bytes) -> bytes:
        """`update`, unless this round has had one. It is on disk once `settle` returns."""
        self.settle()
        names = filter(None, (_NAME.fullmatch(file.name) for file in self._folder.glob("*")))
        stored = dict(sorted(((int(name["run"]), int(name["round"])), name) for name in names))
        this = (occasion.run, occasion.round)
        if not stored or this > max(stored):
            name = f"run{this[0]}-round{this[1]}-{occasion.model}-{xxhash.xxh3_128_hexdigest(update)}.safetensors"
            old = [self._folder / each[0] for each in stored.values()][: 1 - _RETAINED]
            self._writing = self._writer.submit(self._store, self._folder / name, update, old)
            return update
        if this not in stored or stored[this]["model"] != occasion.model:
            raise refuse(f"round {occasion.round} is over, and another sum of it could expose a site's update")
        data = (self._folder / stored[this][0]).read_bytes()
        if xxhash.xxh3_128_hexdigest(data) != stored[this]["checksum"]:
            raise SiteError(SiteCode.STATE_LOST, f"{self._folder / stored[this][0]} is damaged")
        return data

    def settle(self) -> None:
        if self._writing:
            writing, self._writing = self._writing, None
            writing.result()

    def _store(self, file: Path, update: bytes, old: list[Path]) -> None:
        self._volume.write(file, update)
        for each in old:
            each.unlink(missing_ok=True)


@dataclass
class _Attempt:
    key: RoundKey
    model: bytes
    update: bytes
    roster: Roster | None = None


class Masker:
    def __init__(self, launch: SiteLaunch, volume: Volume) -> None:
        self._launch, self._updates = launch, Updates(volume)
        self._attempt: _Attempt | None = None

    def advertise(self, order: Train, images: int, model: bytes, update: bytes) -> Advert:
        """Hold a round's update back, and offer a fresh key for it."""
        self._attempt, launch = None, self._launch
        occasion = Occasion(launch.uid, order.run, order.round, xxhash.xxh3_128_hexdigest(model))
        key = RoundKey(occasion, launch.site, images, Credentials.read(launch.certificates))
        self._attempt = _Attempt(key, model, self._updates.first(occasion, update))
        return key.advert

    def mask(self, roster: Roster) -> bytes | None:
        """The masked update, or None if the roster's key went with an earlier process."""
        attempt, self._attempt = self._attempt, None  # an error ends the attempt, since the update may not be stored
        if attempt is None or roster.adverts.get(self._launch.site) != attempt.key.advert:
            return None
        if roster.adverts.keys() != {site.name for site in self._launch.spec.sites}:
            raise refuse("its keys are not those of exactly the experiment's sites")
        if len(roster.adverts) < LEAST_SITES:
            raise refuse(f"secure aggregation needs {LEAST_SITES} sites")
        if attempt.roster not in (None, roster):
            raise refuse("it asks to use one key with two sets of other keys")
        try:
            masks = attempt.key.masks(roster.adverts)
        except ValueError as error:
            raise refuse(str(error)) from error
        all_images = sum(advert.images for advert in roster.adverts.values())
        try:
            update, model = map(safetensors.numpy.load, (attempt.update, attempt.model))
            masked = words.mask(update, model, attempt.key.advert.images, all_images, masks)
        except words.OutOfRange as error:
            raise SiteError(SiteCode.DIVERGED, str(error)) from error
        self._updates.settle()
        attempt.roster, self._attempt = roster, attempt
        return safetensors.numpy.save(masked)

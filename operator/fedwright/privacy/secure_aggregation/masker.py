"""A site's part in secure aggregation. Its update and its statistics leave through here or not at all."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import safetensors.numpy
import xxhash

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.protocol import LEAST_SITES, Advert, Change, Instruction, PeerKeys
from fedwright.api.planning.plan import Run
from fedwright.common.errors import SiteCode, SiteError, refuse
from fedwright.data.splits.assignments import locked
from fedwright.privacy.released_rounds import Outcomes, Round
from fedwright.privacy.secure_aggregation import masks as words
from fedwright.privacy.secure_aggregation.keys import Occasion, RoundKey
from fedwright.storage.state_volume import Volume
from fedwright.strategies import proportion
from fedwright.strategies.fedavg import Arrays
from fedwright.transport.certificates import Credentials

_RETAINED = 2  # as many as the server's checkpoints


class Updates:
    """The first update of each round, on the state volume.

    A round that is repeated must mask the very same numbers. If a restarted site trained it again with other noise
    or on another device, the server's two sums would differ by that one site's change.
    """

    def __init__(self, volume: Volume, folder: str = "masked") -> None:
        self._outcomes = Outcomes(volume, folder, _RETAINED)
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[bool] | None = None

    def first(self, occasion: Occasion, update: bytes) -> bytes:
        """`update`, unless this round has had one. It may leave only if `settle` then says so."""
        self.settle()
        this, models = (occasion.run, occasion.round), self._outcomes.labels()
        if all(this > other for other in models):
            self._writing = self._writer.submit(self._store, this, update, occasion.model)
            return update
        if models.get(this, occasion.model) != occasion.model:
            raise refuse(f"round {occasion.round} began from another model; a second sum could expose an update")
        return self._outcomes.read(this)

    def settle(self) -> bool:
        """Wait until the update is on disk. False if a second process of this site stored its own first."""
        writing, self._writing = self._writing, None
        return writing is None or writing.result()

    def _store(self, this: Round, update: bytes, model: str) -> bool:
        with locked(self._outcomes.folder):
            if first := all(this > other for other in self._outcomes.labels()):
                self._outcomes.write(this, update, model)
            return first


@dataclass
class _Attempt:
    key: RoundKey
    run: Run
    store: Updates
    model: Arrays
    update: Arrays
    peer_keys: PeerKeys | None = None


class Masker:
    def __init__(self, launch: SiteLaunch, volume: Volume) -> None:
        self._launch, self._updates, self._moments = launch, Updates(volume), Updates(volume, "masked-moments")
        self._attempt: _Attempt | None = None

    def advertise(
        self, run: Run, order: Instruction, images: int, model: bytes, frozen: bytes | None, update: bytes
    ) -> Advert:
        """Hold a round's update back, and offer a fresh key for it."""
        occasion = self._occasion(order, model, frozen)
        after, before = map(safetensors.numpy.load, (self._updates.first(occasion, update), model))
        if (change := proportion.change(after, before)) is None:
            raise SiteError(SiteCode.DIVERGED, "the update is not finite")
        self._attempt = _Attempt(self._key(occasion, images, change), run, self._updates, before, after)
        return self._attempt.key.advert

    def advertise_moments(
        self, run: Run, order: Instruction, images: int, model: bytes, frozen: bytes | None, moments: bytes
    ) -> Advert:
        """The same for what BatchNorm's statistics are worked out from."""
        occasion = self._occasion(order, model, frozen)
        first = safetensors.numpy.load(self._moments.first(occasion, moments))
        self._attempt = _Attempt(self._key(occasion, images), run, self._moments, {}, first)
        return self._attempt.key.advert

    def mask(self, peer_keys: PeerKeys) -> bytes | None:
        """The masked update, or None if the round must begin again, as when its key went with a process."""
        attempt, self._attempt = self._attempt, None  # an error ends the attempt, since the update may not be stored
        if attempt is None or peer_keys.adverts.get(self._launch.site) != attempt.key.advert:
            return None
        if peer_keys.adverts.keys() != {site.name for site in self._launch.spec.sites}:
            raise refuse("its keys are not those of exactly the experiment's sites")
        if len(peer_keys.adverts) < LEAST_SITES:
            raise refuse(f"secure aggregation needs {LEAST_SITES} sites")
        if attempt.peer_keys not in (None, peer_keys):
            raise refuse("it asks to use one key with two sets of other keys")
        try:
            masks = attempt.key.masks(peer_keys.adverts)
        except ValueError as error:
            raise refuse(str(error)) from error
        all_images = sum(advert.images for advert in peer_keys.adverts.values())
        try:
            masked = words.mask(
                self._bounded(attempt, peer_keys), attempt.model, attempt.key.advert.images, all_images, masks
            )
        except words.OutOfRange as error:
            raise SiteError(SiteCode.DIVERGED, str(error)) from error
        if not attempt.store.settle():
            return None
        attempt.peer_keys, self._attempt = peer_keys, attempt
        return safetensors.numpy.save(masked)

    def _bounded(self, attempt: _Attempt, peer_keys: PeerKeys) -> Arrays:
        """An update that is out of proportion is shortened. Without it, the sum would hide the others' less."""
        changes = {site: advert.change for site, advert in peer_keys.adverts.items() if advert.change}
        images = {site: advert.images for site, advert in peer_keys.adverts.items()}
        share = proportion.outliers(changes, images, attempt.run.steps).get(self._launch.site)
        return attempt.update if share is None else proportion.shortened(attempt.update, attempt.model, share)

    def _occasion(self, order: Instruction, model: bytes, frozen: bytes | None) -> Occasion:
        """A checksum for each file, since a site that is sent a whole model masks more tensors than the others."""
        self._attempt = None
        checksums = "".join(xxhash.xxh3_128_hexdigest(file) for file in (model, frozen) if file is not None)
        return Occasion(self._launch.uid, order.run, order.round, checksums)

    def _key(self, occasion: Occasion, images: int, change: Change | None = None) -> RoundKey:
        return RoundKey(occasion, self._launch.site, images, Credentials.read(self._launch.certificates), change)

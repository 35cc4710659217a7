"""A site's record of what each experiment may spend on a data set, and has. It imports no torch."""

import fcntl
import heapq
import weakref
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedwright.api.base import Document
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.resources.privacy import Differential, NoisySteps
from fedwright.common.errors import SiteCode, SiteError
from fedwright.common.files import write_atomically
from fedwright.data.cache import old_digests
from fedwright.data.splits.assignments import locked
from fedwright.storage.state_volume import Volume

_ROUNDING = 1 + 1e-9  # 0.1 and 0.2 fit under 0.3
_SAMPLE = 256


class Account(Document):
    format: Literal[1, 2] = 2
    """In format 1, the hashes are those of the first version of decoding."""
    experiment: str
    dataset: str
    pictures: list[str]
    """A sample of its images' hashes, by which it is known again in another folder or under another name."""
    epsilon: float
    delta: float
    rounds: dict[str, NoisySteps] = {}
    """Every round whose outcome may have left the site."""


class Accounts:
    """One experiment's view. It counts in full while its site runs, and for good once it has released a round."""

    def __init__(self, launch: SiteLaunch, wanted: Differential, pictures: Set[str], decoding: int) -> None:
        self._folder, self._cap = launch.state / "budget", launch.cap
        self._volume, self._decoding = Volume(launch.state, launch.uid), decoding
        self._file = self._folder / f"{launch.uid}_{launch.site}.json"
        with locked(self._folder):
            own = _read(self._file) if self._file.exists() else None
            if own is None or not own.rounds:
                own = Account(
                    experiment=launch.name,
                    dataset=launch.dataset,
                    pictures=heapq.nsmallest(_SAMPLE, pictures),
                    epsilon=wanted.epsilon,
                    delta=wanted.delta,
                )
            if (own.epsilon, own.delta) != (wanted.epsilon, wanted.delta):
                raise SiteError(
                    SiteCode.BUDGET_SPENT,
                    f"this experiment began with epsilon {own.epsilon:g} and delta {own.delta:g}; start a new one",
                )
            self._require_room(own, pictures)
            claim = self._file.with_suffix(".lock").open("a+")
            weakref.finalize(self, claim.close)
            fcntl.flock(claim, fcntl.LOCK_SH)
            write_atomically(self._file, own.model_dump_json().encode())

    @contextmanager
    def rounds(self) -> Iterator[dict[str, NoisySteps]]:
        """The released rounds, to add to. No other process reads them until the block ends and they are on disk."""
        with locked(self._folder):
            own = _read(self._file)
            before = len(own.rounds)
            yield own.rounds
            if len(own.rounds) != before:
                write_atomically(self._file, own.model_dump_json().encode())

    def _require_room(self, own: Account, pictures: Set[str]) -> None:
        if self._cap is None:
            return
        accounts = {file: _read(file) for file in self._folder.glob("*.json") if file != self._file}
        others = [
            account
            for file, account in accounts.items()
            if account.dataset == own.dataset or self._may_share(account, pictures)
            if account.rounds or _running(file)
        ]
        epsilon, delta = sum(other.epsilon for other in others), sum(other.delta for other in others)
        if epsilon + own.epsilon > self._cap.epsilon * _ROUNDING or delta + own.delta > self._cap.delta * _ROUNDING:
            raise SiteError(
                SiteCode.BUDGET_SPENT,
                f"the experiment asks for epsilon {own.epsilon:g} and delta {own.delta:g}, but others have taken "
                f"{epsilon:g} and {delta:g} of this data set's {self._cap.epsilon:g} and {self._cap.delta:g} "
                f"({self._folder} lists them); ask for less, or raise the cap",
            )

    def _may_share(self, account: Account, pictures: Set[str]) -> bool:
        """An account counts too if its hashes have changed since, and nothing tells which pictures they were."""
        if not pictures.isdisjoint(account.pictures):
            return True
        return (
            account.format == 1
            and self._decoding > 1
            and not old_digests.is_known(self._volume.dataset(account.dataset))
        )


def _read(file: Path) -> Account:
    try:
        return Account.model_validate_json(file.read_bytes())
    except (ValidationError, FileNotFoundError):
        raise SiteError(
            SiteCode.STATE_LOST,
            f"{file} is missing, damaged or from a newer release, so the privacy spent is unknown; restore it",
        ) from None


def _running(file: Path) -> bool:
    with file.with_suffix(".lock").open("a+") as claim:
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False

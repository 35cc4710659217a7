"""Asking the sites, on any Flower `Grid`: who is there, how long to wait, and when too few have answered."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedwright.api.images import SPLITS
from fedwright.api.messages.protocol import DESCRIBE, SPOOL_FAILED, Answer, Description
from fedwright.api.planning.plan import participants
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.data.across_sites import targets_of
from fedwright.server.refusals import ABSENT, DROPPED, Refusal, too_few
from fedwright.transport import listener, records
from fedwright.transport.grid import links_of

_POLL_SECONDS, _MISSING_SECONDS = 0.25, 2.0
_Answer = TypeVar("_Answer", bound=Answer, covariant=True)
Compose = Callable[[str], Message]
"""Makes a site's message."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply(Generic[_Answer]):
    site: str
    answer: _Answer
    message: Message


class Federation:
    def __init__(self, grid: Grid, spec: ExperimentSpec) -> None:
        self.grid, self._deadlines, self._columns = grid, spec.deadlines, len(targets_of(spec.task).counted)
        self.links = links_of(grid)
        self.sites = participants(spec)
        self.quorum = spec.min_sites or len(spec.sites)
        self.spare = len(spec.sites) - self.quorum
        """How many sites may be missing."""
        self.descriptions: dict[str, Description] = {}
        self.nodes: dict[str, int] = {}
        self.failed: dict[str, Refusal] = {}
        """Sites that could not describe their data. One that is restarted is greeted anew."""
        self.refusals: dict[str, Refusal] = {}
        """Why each site that the last `ask` went without is missing."""
        self.started = time.monotonic()
        self.while_missing: Callable[[], None] = lambda: None
        """Called every few seconds while a site is not connected."""
        self.on_failed: Callable[[dict[str, str]], None] = lambda reasons: None
        """Told the reason of each site in `failed`, whenever the sites have been greeted."""
        self._greetings: dict[int, str] = {}
        self._greeted: dict[int, int] = {}
        """How many streams each node had opened when it was last greeted."""
        self._all_seen = self.started
        self._last_seen = dict.fromkeys(self.sites, self.started)

    def limit_uploads(self, size: int) -> None:
        self.links.upload_limit = size

    def gather(self, *, just_one: bool = False) -> None:
        """Wait until the sites have described their data."""
        needed = len(self.sites) - self.spare
        self._greet()
        while not (just_one and self.nodes) and not self._enough(self.sites, self.nodes, {}, needed, 0, None):
            self._pause()
            self._greet()

    def expect(self, earlier: dict[str, Description]) -> None:
        """Hold each site to the data that it had when the experiment began."""
        for site, description in earlier.items():
            if site in self.descriptions:
                _check_unchanged(site, description, self.descriptions[site])
        self.descriptions |= earlier

    def message(self, site: str, kind: str, content: RecordDict, round: int) -> Message:
        return Message(content, self.nodes[site], kind, group_id=str(round))

    def ask(
        self,
        sites: list[str],
        compose: Compose,
        kind: type[_Answer],
        check: Callable[[Reply[_Answer]], None] = lambda reply: None,
        least: int = 1,
    ) -> dict[str, Reply[_Answer]]:
        """Ask `sites`, and return the sound replies in name order. `check` raises a `Refusal` for an unsound one.

        A site that first appears meanwhile is asked too.
        """
        needed = max(min(least, len(sites)), len(sites) - self.spare)
        started, replies, refusals = time.monotonic(), dict[str, Reply[_Answer]](), dict[str, Refusal]()
        pending: dict[str, str] = {}
        try:
            while True:
                self._greet()
                for site in sites:
                    if site in self.nodes and not any(
                        site in seen for seen in (pending, replies, refusals, self.failed)
                    ):
                        (pending[site],) = self.grid.push_messages([compose(site)])
                for site, message_id in list(pending.items()):
                    for message in self.grid.pull_messages([message_id]):
                        del pending[site]
                        try:
                            reply = Reply(site, self._read(site, message, kind), message)
                            _check_unchanged(site, self.descriptions[site], reply.answer)
                            check(reply)
                            replies[site] = reply
                        except Refusal as refusal:
                            log.warning("site %s: %s", site, refusal)
                            refusals[site] = refusal.with_traceback(None)  # which would keep the upload on disk
                if self._enough(sites, replies, refusals, needed, started, self._deadlines.round_seconds):
                    return dict(sorted(replies.items()))
                self._pause()
        finally:
            self.links.withdraw(pending.values())

    def _enough(
        self,
        sites: list[str],
        answered: Iterable[str],
        refused: dict[str, Refusal],
        needed: int,
        started: float,
        patience: int | None,
    ) -> bool:
        """Whether to go on. Raises once `needed` answers can no longer come."""
        now, deadlines = time.monotonic(), self._deadlines
        missing = sorted(set(sites).difference(answered))
        if deadlines.experiment_seconds and now - self.started > deadlines.experiment_seconds:
            waiting = f", and was waiting for site {' and site '.join(missing)}" if missing else ""
            raise FedwrightError(
                f"the experiment did not finish within deadlines.experimentSeconds ({deadlines.experiment_seconds})"
                f"{waiting}; raise it, or train fewer rounds",
                reason="DeadlineExceeded",
            )
        away = {site: seconds for site in missing if (seconds := now - self._last_seen[site]) > 2 * _POLL_SECONDS}
        lost = self.failed | self._turned_away() | refused
        for site in missing:
            if away.get(site, 0) > deadlines.join_seconds:
                lost.setdefault(site, Refusal.absent(deadlines.join_seconds))
            if patience and now - started > patience:
                lost.setdefault(site, Refusal.late(patience))
        lost = {site: lost[site] for site in missing if site in lost}
        if len(sites) - len(lost) < needed:
            if absence := next((refusal for refusal in lost.values() if refusal.reason == ABSENT), None):
                lost |= {site: absence for site in away if site not in lost}  # sites never go at the same instant
            raise too_few(lost, needed, len(sites))
        grace = deadlines.grace_seconds
        gone = {site: Refusal.absent(grace) for site, seconds in away.items() if seconds > grace}
        self.refusals = gone | lost
        return len(sites) - len(missing) >= needed and len(self.refusals) == len(missing)

    def _greet(self) -> None:
        """Ask each new node to describe its data, and take in the descriptions that have come."""
        connected = set(self.grid.get_node_ids())
        for node in sorted(connected.difference(self.nodes.values(), self._greetings)):
            if self._greeted.get(node) != (opened := self.links.streams_opened(node)):
                (self._greetings[node],) = self.grid.push_messages([Message(records.content(None), node, DESCRIBE)])
                self._greeted[node] = opened
                if site := self.links.site_of(node):
                    self.failed.pop(site, None)
        for node, message_id in list(self._greetings.items()):
            for message in self.grid.pull_messages([message_id]):
                del self._greetings[node]
                self._admit(node, message)
        names = {node: site for site, node in self.nodes.items()}
        for node in connected:
            if site := self.links.site_of(node) or names.get(node):
                self._last_seen[site] = time.monotonic()
        self.on_failed({site: refusal.reason for site, refusal in self.failed.items()})

    def _admit(self, node: int, message: Message) -> None:
        if (site := self.links.site_of(node) or _claimed_site(node, message)) not in self.sites:
            return
        try:
            description = self._read(site, message, Description)
            if any(len(description.data.splits.get(split, ())) != self._columns for split in SPLITS):
                raise Refusal.malformed()
        except Refusal as refusal:
            log.warning("site %s: %s", site, refusal)
            self.failed[site] = refusal
            return
        _check_unchanged(site, self.descriptions.setdefault(site, description), description)
        self.nodes[site] = node
        self.failed.pop(site, None)
        log.info("site %s joined with %d images on %s", site, description.data.images, description.device)

    def _read(self, site: str, message: Message, kind: type[_Answer]) -> _Answer:
        if message.has_error():
            if message.error.reason == SPOOL_FAILED:
                raise FedwrightError(
                    f"the server cannot write site {site}'s update to its scratch folder; make room on that disk "
                    "and start again, which resumes",
                    reason="ScratchFull",
                )
            raise Refusal.reported(message.error.reason)
        try:
            return records.body_of(message.content, kind)
        except ValueError:
            raise Refusal.malformed() from None

    def _turned_away(self) -> dict[str, Refusal]:
        return {
            site: Refusal(DROPPED if why == listener.DROPPED else SiteCode.PROTOCOL_MISMATCH.value, why)
            for site, why in dict(self.links.turned_away).items()
        }

    def _pause(self) -> None:
        if len(list(self.grid.get_node_ids())) >= len(self.sites):
            self._all_seen = time.monotonic()
        elif time.monotonic() - self._all_seen > _MISSING_SECONDS:
            self.while_missing()
            self._all_seen = time.monotonic()
        self.links.wait(_POLL_SECONDS)


def _claimed_site(node: int, message: Message) -> str:
    """Of a node without a certificate, as on a stock SuperLink. Only a reply's content says whose it is."""
    if message.has_error():
        raise too_few({f"at node {node}": Refusal.reported(message.error.reason)}, 1, 1)
    return records.sender_of(message.content)


def _check_unchanged(site: str, earlier: Answer, now: Answer) -> None:
    if earlier.fingerprint != now.fingerprint:
        raise too_few({site: Refusal.data_changed()}, 1, 1)

"""Asking the sites, on any Flower `Grid`: who is there, how long to wait, and when too few have answered."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedwright.api.experiment import ExperimentSpec
from fedwright.api.plan import participants
from fedwright.api.protocol import DESCRIBE, Answer, Description
from fedwright.errors import FedwrightError, SiteCode
from fedwright.server.refusals import Refusal, too_few
from fedwright.transport import records
from fedwright.transport.grid import SPOOL_FAILED, StreamGrid
from fedwright.transport.hub import DROPPED

_POLL_SECONDS = 0.25
_Answer = TypeVar("_Answer", bound=Answer)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply(Generic[_Answer]):
    answer: _Answer
    message: Message


class Federation:
    def __init__(self, grid: Grid, spec: ExperimentSpec) -> None:
        self.grid, self._deadlines, self._classes = grid, spec.deadlines, len(spec.task.classes)
        self._streams = grid if isinstance(grid, StreamGrid) else None
        self.sites = participants(spec)
        self.spare = len(spec.sites) - (spec.min_sites or len(spec.sites))
        """How many sites may be missing."""
        self.descriptions: dict[str, Description] = {}
        self.nodes: dict[str, int] = {}
        self.failed: dict[str, Refusal] = {}
        """Sites that could not describe their data. One that is restarted is greeted anew."""
        self.refusals: dict[str, Refusal] = {}
        """Why each site that the last `ask` went without is missing."""
        self.started = time.monotonic()
        self._greetings: dict[int, str] = {}
        self._greeted: set[int] = set()
        self._last_seen = dict.fromkeys(self.sites, self.started)

    @property
    def traffic(self) -> tuple[int, int] | None:
        return (self._streams.bytes_sent, self._streams.bytes_received) if self._streams else None

    def limit_uploads(self, size: int) -> None:
        if self._streams:
            self._streams.upload_limit = size

    def gather(self) -> None:
        """Wait until the sites have described their data."""
        started = time.monotonic()
        while not self._enough(self.sites, self.descriptions, {}, len(self.sites) - self.spare, started, None):
            self._pause()
            self._greet()

    def expect(self, earlier: dict[str, Description]) -> None:
        """Hold each site to the data that it had when the experiment began."""
        for site, description in earlier.items():
            if site in self.descriptions:
                _check_unchanged(site, description, self.descriptions[site])
        self.descriptions = earlier | self.descriptions

    def message(self, site: str, kind: str, content: RecordDict, round: int) -> Message:
        return Message(content, self.nodes[site], kind, group_id=str(round))

    def ask(
        self,
        sites: list[str],
        compose: Callable[[str], Iterable[Message]],
        kind: type[_Answer],
        check: Callable[[Reply[_Answer]], None] = lambda reply: None,
        least: int = 1,
    ) -> dict[str, Reply[_Answer]]:
        """Ask `sites`, and return the sound replies in name order. `check` raises a `Refusal` for an unsound one.

        `compose` makes a site's message. A site that first appears meanwhile is asked too.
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
                        (pending[site],) = self.grid.push_messages(compose(site))
                for site, message_id in list(pending.items()):
                    for message in self.grid.pull_messages([message_id]):
                        del pending[site]
                        try:
                            reply = Reply(self._read(site, message, kind), message)
                            _check_unchanged(site, self.descriptions[site], reply.answer)
                            check(reply)
                            replies[site] = reply
                        except Refusal as refusal:
                            log.warning("site %s: %s", site, refusal)
                            refusals[site] = refusal
                if self._enough(sites, replies, refusals, needed, started, self._deadlines.round_seconds):
                    return dict(sorted(replies.items()))
                self._pause()
        finally:
            if self._streams:
                self._streams.withdraw(pending.values())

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
        if deadlines.experiment_seconds and now - self.started > deadlines.experiment_seconds:
            raise FedwrightError(
                f"the experiment did not finish within deadlines.experimentSeconds ({deadlines.experiment_seconds})",
                reason="DeadlineExceeded",
            )
        missing = sorted(set(sites).difference(answered))
        lost = self.failed | self._turned_away() | refused
        for site in missing:
            if now - self._last_seen[site] > deadlines.join_seconds:
                lost.setdefault(site, Refusal.absent(deadlines.join_seconds))
            if patience and now - started > patience:
                lost.setdefault(site, Refusal.late(patience))
        lost = {site: lost[site] for site in missing if site in lost}
        if len(sites) - len(lost) < needed:
            raise too_few(lost, needed, len(sites))
        grace = max(deadlines.grace_seconds, 2 * _POLL_SECONDS)
        gone = {
            site: Refusal.absent(deadlines.grace_seconds) for site in missing if now - self._last_seen[site] > grace
        }
        self.refusals = gone | lost
        return len(sites) - len(missing) >= needed and len(self.refusals) == len(missing)

    def _greet(self) -> None:
        """Ask each new node to describe its data, and take in the descriptions that have come."""
        connected = set(self.grid.get_node_ids())
        self._greeted &= connected | set(self.nodes.values()) | set(self._greetings)
        for node in sorted(connected - self._greeted):
            (self._greetings[node],) = self.grid.push_messages([Message(records.content(None), node, DESCRIBE)])
            self._greeted.add(node)
        for node, message_id in list(self._greetings.items()):
            for message in self.grid.pull_messages([message_id]):
                del self._greetings[node]
                self._admit(node, message)
        names = {node: site for site, node in self.nodes.items()}
        for node in connected:
            if site := self._streams.site_of(node) if self._streams else names.get(node):
                self._last_seen[site] = time.monotonic()

    def _admit(self, node: int, message: Message) -> None:
        if self._streams:
            site = self._streams.site_of(node)
        elif message.has_error():  # on a stock SuperLink, only a reply's content says whose it is
            raise too_few({f"at node {node}": Refusal.reported(message.error.reason)}, 1, 1)
        elif (site := records.sender_of(message.content)) not in self.sites:
            return
        try:
            description = self._read(site, message, Description)
            if any(len(counts) != self._classes for counts in description.data.splits.values()):
                raise Refusal.malformed()
        except Refusal as refusal:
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
                    f"the server cannot write site {site}'s update to its scratch folder; make room on that disk",
                    reason="ScratchFull",
                )
            raise Refusal.reported(message.error.reason)
        try:
            return records.body_of(message.content, kind)
        except ValueError:
            raise Refusal.malformed() from None

    def _turned_away(self) -> dict[str, Refusal]:
        reasons = dict(self._streams.turned_away) if self._streams else {}
        return {
            site: Refusal("SiteDropped" if why == DROPPED else SiteCode.PROTOCOL_MISMATCH.value, why)
            for site, why in reasons.items()
        }

    def _pause(self) -> None:
        (self._streams.wait if self._streams else time.sleep)(_POLL_SECONDS)


def _check_unchanged(site: str, earlier: Answer, now: Answer) -> None:
    if earlier.fingerprint != now.fingerprint:
        raise too_few({site: Refusal.data_changed()}, 1, 1)

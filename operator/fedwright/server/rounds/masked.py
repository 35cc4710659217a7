"""Collecting the sites' tensors under secure aggregation."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from flwr.app import Message

from fedwright.api.messages.protocol import MASK, Answer, Offer, PeerKeys
from fedwright.server.federation import Federation, Reply
from fedwright.transport import records

_Offer = TypeVar("_Offer", bound=Offer)


def collect_masked(
    federation: Federation,
    sites: list[str],
    compose: Callable[[str], Iterable[Message]],
    kind: type[_Offer],
    check_tensors: Callable[[Reply[Answer]], None],
    run: int,
    round: int,
    check_offer: Callable[[Reply[_Offer]], None] = lambda reply: None,
) -> tuple[dict[str, Reply[_Offer]], dict[str, Reply[Answer]]]:
    """The sites do what `compose` asks and offer keys; then each gets all keys and sends its masked tensors.

    A site that restarts in between has lost its key. All then offer new ones, for the same tensors.
    """

    def check_upload(reply: Reply[Answer]) -> None:
        if _has_upload(reply):
            check_tensors(reply)

    while True:
        offers = federation.ask(sites, compose, kind, check_offer, len(sites))
        peer_keys = PeerKeys(
            run=run, round=round, adverts={site: reply.answer.advert for site, reply in offers.items()}
        )

        def ask_for_upload(site: str, peer_keys: PeerKeys = peer_keys) -> list[Message]:
            return [federation.message(site, MASK, records.content(peer_keys), round)]

        masked = federation.ask(sites, ask_for_upload, Answer, check_upload, len(sites))
        if all(map(_has_upload, masked.values())):
            return offers, masked


def _has_upload(reply: Reply[Answer]) -> bool:
    return records.array_of(reply.message.content, "weights") is not None

"""Collecting one round's updates under secure aggregation."""

from collections.abc import Callable, Iterable

from flwr.app import Message

from fedwright.api.masking import MASK, Advertised, Roster
from fedwright.api.protocol import Answer, Trained
from fedwright.server.federation import Federation, Reply
from fedwright.server.refusals import Refusal
from fedwright.server.strategy import FlowerStrategy
from fedwright.transport import records


def collect_masked(
    federation: Federation,
    strategy: FlowerStrategy,
    sites: list[str],
    compose: Callable[[str], Iterable[Message]],
    run: int,
    round: int,
) -> dict[str, Reply[Trained]]:
    """The sites train and offer keys; then each gets all keys and sends its masked update.

    A site that restarts in between has lost its key. All then offer new ones, for the same updates.
    """

    def check_advert(reply: Reply[Advertised]) -> None:
        strategy.check_answer(reply.answer, reply.message)
        if reply.answer.advert.images != reply.answer.images:
            raise Refusal.malformed("its key is for another number of images")

    def check_upload(reply: Reply[Answer]) -> None:
        if _has_upload(reply):
            strategy.check_tensors(reply.message)

    while True:
        trained = federation.ask(sites, compose, Advertised, check_advert, len(sites))
        roster = Roster(run=run, round=round, adverts={site: reply.answer.advert for site, reply in trained.items()})

        def ask_for_upload(site: str, roster: Roster = roster) -> list[Message]:
            return [federation.message(site, MASK, records.content(roster), round)]

        masked = federation.ask(sites, ask_for_upload, Answer, check_upload, len(sites))
        if all(map(_has_upload, masked.values())):
            break
    replies = {}
    for site, reply in masked.items():
        answer = Trained.model_validate(trained[site].answer.model_dump(exclude={"advert"}))
        reply.message.content.update(records.content(answer))
        replies[site] = Reply(answer, reply.message)
    return replies


def _has_upload(reply: Reply[Answer]) -> bool:
    return records.array_of(reply.message.content, "weights") is not None

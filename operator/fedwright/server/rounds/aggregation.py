"""Collecting the sites' uploads and combining them into the next global model, under any strategy and encoding."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TypeVar

import numpy as np
import safetensors.numpy

from fedwright.api.messages.protocol import MASK, Advertised, Answer, Change, Offer, PeerKeys, Trained
from fedwright.api.planning.plan import POOLED
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.common.tensors import Shapes
from fedwright.server.checkpoints.state import Layout
from fedwright.server.federation import Compose, Federation, Reply
from fedwright.server.refusals import Refusal
from fedwright.server.rounds.encodings import Encoding, Masked
from fedwright.server.rounds.uploads import Lazy, TensorFile, size_limit
from fedwright.strategies import batch_norm, proportion
from fedwright.strategies.fedavg import Aggregator, Array, Arrays, Upload
from fedwright.transport import records

_Offer = TypeVar("_Offer", bound=Offer)


class Aggregation:
    def __init__(self, aggregator: Aggregator, layout: Layout, federation: Federation, encoding: Encoding) -> None:
        self.aggregator, self._layout, self._federation, self._encoding = aggregator, layout, federation, encoding
        extras = {name: layout.shared[like] for name, like in aggregator.extra_uploads().items()}
        self._expected = encoding.shapes(layout.shared, extras)
        self._moments = encoding.shapes({}, {name: layout.shared[name] for name in batch_norm.names(layout.shared)})
        self._current: Callable[[], dict[str, Array]] = dict
        self.changes: dict[str, Change] = {}
        """The size of each update that has passed its checks in this round."""
        self._statistics: dict[str, Array] = {}
        """BatchNorm's, as the last round averaged them."""
        self._checked: dict[str, TensorFile] = {}
        federation.limit_uploads(size_limit(self._expected))

    def begin_round(self, weights: bytes) -> bytes | None:
        """Returns what the strategy sends the sites beside the model."""
        self._current, self.changes = cache(partial(safetensors.numpy.load, weights)), {}
        broadcast = dict(self.aggregator.broadcast())
        return safetensors.numpy.save(broadcast) if broadcast else None

    def collect(
        self, run: int, round: int, sites: list[str], compose: Compose, least: int
    ) -> Mapping[str, Reply[Trained]]:
        """Have the sites train. The uploads that pass their checks are kept for `aggregate`."""
        if isinstance(self._encoding, Masked):
            return self._collect_masked(run, round, sites, compose, Advertised, self._expected, self._check_offer)
        return self._federation.ask(sites, compose, Trained, self.check_upload, least)

    def check_upload(self, reply: Reply[Trained]) -> None:
        self._check_answer(reply.site, reply.answer)
        file = TensorFile(reply.message, self._expected)
        if (change := proportion.change(file, self._current())) is None:
            raise Refusal.diverged()
        file.require_finite(but=set(proportion.measured(self._current())))
        self._checked[reply.site], self.changes[reply.site] = file, change

    def _check_offer(self, reply: Reply[Advertised]) -> None:
        self._check_answer(reply.site, reply.answer)
        if (advert := reply.answer.advert).change is None or advert.images != reply.answer.images:
            raise Refusal.malformed("its key is for another update")
        self.changes[reply.site] = advert.change

    def _check_answer(self, site: str, answer: Trained) -> None:
        if answer.loss is None:
            raise Refusal.diverged()
        if site != POOLED and answer.images > self._federation.descriptions[site].data.images:
            raise Refusal.malformed("it claims more images than the site has")

    def aggregate(self, round: int, images: Mapping[str, int]) -> bytes:
        """The next global model, from the checked uploads of the sites that have these training `images`."""
        parsed, self._current = self._current, dict
        current = Lazy(self._layout.shared, lambda name: parsed()[name])
        merged = self.aggregator.aggregate(list(self._layout.shared), current, self._take_uploads(images, current))
        merged = self._encoding.settle(merged)
        if not all(np.isfinite(tensor).all() for tensor in merged.values()):
            raise FedwrightError(
                f"the server's step in round {round} overflowed; lower strategy.settings.serverRate",
                reason=SiteCode.DIVERGED.value,
            )
        self._statistics = {name: np.array(merged[name]) for name in batch_norm.names(merged)}
        return safetensors.numpy.save(merged)

    def measure(self, run: int, round: int, images: Mapping[str, int], compose: Compose) -> bytes:
        """Have the sites measure the BatchNorm statistics that fit the weights which were just averaged."""

        def check(reply: Reply[Answer]) -> None:
            self._checked[reply.site] = TensorFile(reply.message, self._moments)
            self._checked[reply.site].require_finite()

        if isinstance(self._encoding, Masked):
            self._collect_masked(run, round, [*images], compose, Offer, self._moments)
        else:
            images = {site: images[site] for site in self._federation.ask([*images], compose, Answer, check)}
        uploads, before = self._take_uploads(images, {}), self._statistics
        moments = {name: self.aggregator.combine(name, uploads) for name in before}
        return safetensors.numpy.save(batch_norm.from_moments(batch_norm.pairs(self._layout.shared), before, moments))

    def _take_uploads(self, images: Mapping[str, int], current: Arrays) -> list[Upload]:
        files, self._checked = self._checked, {}
        return self._encoding.decode([Upload(images[site], files[site]) for site in sorted(images)], current)

    def _collect_masked(
        self,
        run: int,
        round: int,
        sites: list[str],
        compose: Compose,
        kind: type[_Offer],
        expected: Shapes,
        check_offer: Callable[[Reply[_Offer]], None] = lambda reply: None,
    ) -> dict[str, Reply[_Offer]]:
        """The sites do what `compose` asks and offer keys; then each gets all keys and sends its masked tensors.

        A site that restarts in between has lost its key. All then offer new ones, for the same tensors.
        """

        def check_upload(reply: Reply[Answer]) -> None:
            if records.array_of(reply.message.content, "weights") is not None:
                self._checked[reply.site] = TensorFile(reply.message, expected)

        federation = self._federation
        while True:
            offers, self._checked = federation.ask(sites, compose, kind, check_offer, len(sites)), {}
            keys = PeerKeys(run=run, round=round, adverts={site: reply.answer.advert for site, reply in offers.items()})
            send_keys = partial(federation.message, kind=MASK, content=records.content(keys), round=round)
            if federation.ask(sites, send_keys, Answer, check_upload, len(sites)).keys() == self._checked.keys():
                return offers

"""From the sites' uploads to the next global model, under any strategy and encoding."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np
import safetensors.numpy

from fedwright.api.messages.protocol import Advertised, Answer, Change, Trained
from fedwright.api.planning.plan import POOLED
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.server.checkpoints.state import Layout
from fedwright.server.federation import Federation, Reply
from fedwright.server.refusals import Refusal
from fedwright.server.rounds.encodings import Encoding, Lazy
from fedwright.server.rounds.uploads import TensorFile, all_finite, size_limit
from fedwright.strategies import batch_norm, proportion
from fedwright.strategies.fedavg import Aggregator, Array, Upload


class Aggregation:
    def __init__(self, aggregator: Aggregator, layout: Layout, federation: Federation, encoding: Encoding) -> None:
        self.aggregator, self._layout, self._federation, self._encoding = aggregator, layout, federation, encoding
        extras = {name: layout.shared[like] for name, like in aggregator.extra_uploads().items()}
        self._expected = self._encoding.shapes(layout.shared, extras)
        self._current: Callable[[], dict[str, Array]] = dict
        self.changes: dict[str, Change] = {}
        """The size of each update that has passed its checks in this round."""
        self.averaged_statistics: dict[str, Array] = {}
        self._checked: dict[str, TensorFile] = {}
        federation.limit_uploads(size_limit(self._expected))

    def begin_round(self, weights: bytes) -> bytes | None:
        """Returns what the strategy sends the sites beside the model."""
        self._current, self.changes = cache(partial(safetensors.numpy.load, weights)), {}
        broadcast = dict(self.aggregator.broadcast())
        return safetensors.numpy.save(broadcast) if broadcast else None

    def check_upload(self, reply: Reply[Trained]) -> None:
        self._check_answer(reply.site, reply.answer)
        file = TensorFile(reply.message, self._expected)
        if (change := proportion.change(file, self._current())) is None:
            raise Refusal.diverged()
        file.require_finite(but=set(proportion.measured(self._current())))
        self._checked[reply.site], self.changes[reply.site] = file, change

    def check_offer(self, reply: Reply[Advertised]) -> None:
        self._check_answer(reply.site, reply.answer)
        if (advert := reply.answer.advert).change is None or advert.images != reply.answer.images:
            raise Refusal.malformed("its key is for another update")
        self.changes[reply.site] = advert.change

    def check_masked(self, reply: Reply[Answer]) -> None:
        self._checked[reply.site] = TensorFile(reply.message, self._expected)

    def _check_answer(self, site: str, answer: Trained) -> None:
        if answer.loss is None:
            raise Refusal.diverged()
        if site != POOLED and answer.images > self._federation.descriptions[site].data.images:
            raise Refusal.malformed("it claims more images than the site has")

    def aggregate(self, round: int, images: Mapping[str, int]) -> bytes:
        """The next global model, from the checked uploads of the sites that have these training `images`."""
        files, self._checked = self._checked, {}
        uploads = [Upload(images[site], files[site]) for site in sorted(images)]
        parsed, self._current = self._current, dict
        current = Lazy(self._layout.shared, lambda name: parsed()[name])
        merged = self.aggregator.aggregate(list(self._layout.shared), current, self._encoding.decode(uploads, current))
        merged = self._encoding.settle(merged)
        if not all_finite(merged):
            raise FedwrightError(
                f"the server's step in round {round} overflowed; lower strategy.settings.serverRate",
                reason=SiteCode.DIVERGED.value,
            )
        self.averaged_statistics = {name: np.array(merged[name]) for name in batch_norm.names(merged)}
        return safetensors.numpy.save(merged)

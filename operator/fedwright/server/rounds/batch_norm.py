"""Having the sites measure the normalisation statistics that fit a round's averaged weights."""

from collections.abc import Callable, Iterable

import safetensors.numpy
from flwr.app import Message

from fedwright.api.messages.protocol import Answer, Offer
from fedwright.common.tensors import Shapes
from fedwright.server.federation import Federation, Reply
from fedwright.server.rounds.encodings import Encoding, Masked
from fedwright.server.rounds.masked import collect_masked
from fedwright.server.rounds.uploads import TensorFile
from fedwright.strategies import batch_norm
from fedwright.strategies.fedavg import Aggregator, Arrays, Upload


class Statistics:
    """Of one run's shared layers."""

    def __init__(self, federation: Federation, aggregator: Aggregator, shared: Shapes, *, masked: bool) -> None:
        self._federation, self._aggregator, self._masked = federation, aggregator, masked
        self.layers, self._names = batch_norm.pairs(shared), batch_norm.names(shared)
        self._encoding = Masked() if masked else Encoding()
        self._expected = self._encoding.shapes({}, {name: shared[name] for name in self._names})

    def measure(
        self,
        images: dict[str, int],
        compose: Callable[[str], Iterable[Message]],
        averaged: Arrays,
        run: int,
        round: int,
    ) -> bytes:
        """`images` are the training images of each site to ask, and `averaged` is the statistics that they are sent."""

        def check(reply: Reply[Answer]) -> None:
            TensorFile(reply.message, self._expected).require_finite()

        if self._masked:
            replies = collect_masked(self._federation, list(images), compose, Offer, check, run, round)[1]
        else:
            replies = self._federation.ask(list(images), compose, Answer, check)
        uploads = [Upload(images[site], TensorFile(reply.message, self._expected)) for site, reply in replies.items()]
        uploads = self._encoding.decode(uploads, {})
        moments = {name: self._aggregator.combine(name, uploads) for name in self._names}
        return safetensors.numpy.save(batch_norm.from_moments(self.layers, averaged, moments))

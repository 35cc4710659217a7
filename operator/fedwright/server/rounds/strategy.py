"""Any of the strategies as a Flower `Strategy`. Its `config` maps each site that is asked to its instruction."""

import logging
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import safetensors.numpy
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedwright.api.messages.protocol import EVALUATE, MEASURE, TRAIN, Advertised, Answer, Change, Trained
from fedwright.api.planning.plan import POOLED
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.results.answers import Evaluated
from fedwright.results.validation import summarize
from fedwright.server.checkpoints.state import Layout
from fedwright.server.federation import Federation, Reply
from fedwright.server.refusals import Refusal
from fedwright.server.rounds.encodings import Encoding, Lazy
from fedwright.server.rounds.uploads import TensorFile, all_finite, size_limit
from fedwright.strategies import batch_norm, proportion
from fedwright.strategies.fedavg import Aggregator, Array, Upload
from fedwright.transport import records

log = logging.getLogger(__name__)


def model_record(weights: bytes, statistics: bytes | None = None) -> ArrayRecord:
    """`statistics` replace those in `weights` at the site, so that weights which it holds need not cross again."""
    parts = {"weights": weights, "statistics": statistics}
    return ArrayRecord({name: records.as_array(data) for name, data in parts.items() if data is not None})


class FlowerStrategy(Strategy):
    def __init__(
        self,
        aggregator: Aggregator,
        layout: Layout,
        federation: Federation,
        encoding: Encoding | None = None,
    ) -> None:
        self._encoding = encoding or Encoding()
        self.aggregator, self._layout, self._federation = aggregator, layout, federation
        extras = {name: layout.shared[like] for name, like in aggregator.extra_uploads().items()}
        self._expected = self._encoding.shapes(layout.shared, extras)
        self._current: Callable[[], dict[str, Array]] = dict
        self.changes: dict[str, Change] = {}
        """The size of each update that has passed its checks in this round."""
        self.averaged_statistics: dict[str, Array] = {}
        self._checked: dict[str, TensorFile] = {}
        self._encoded = (b"", b"")
        self._broadcast: bytes | None = None
        federation.limit_uploads(size_limit(self._expected))

    def begin_round(self, weights: bytes) -> None:
        self._current, self.changes = cache(partial(safetensors.numpy.load, weights)), {}
        broadcast = dict(self.aggregator.broadcast())
        self._broadcast = safetensors.numpy.save(broadcast) if broadcast else None

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._messages(TRAIN, server_round, arrays, config, self._broadcast)

    def check_upload(self, reply: Reply[Trained]) -> None:
        self._check_answer(reply.answer, reply.message)
        site, file = records.sender_of(reply.message.content), TensorFile(reply.message, self._expected)
        if (change := proportion.change(file, self._current())) is None:
            raise Refusal.diverged()
        file.require_finite(but=set(proportion.measured(self._current())))
        self._checked[site], self.changes[site] = file, change

    def check_offer(self, reply: Reply[Advertised]) -> None:
        self._check_answer(reply.answer, reply.message)
        if (advert := reply.answer.advert).change is None or advert.images != reply.answer.images:
            raise Refusal.malformed("its key is for another update")
        self.changes[records.sender_of(reply.message.content)] = advert.change

    def check_masked(self, reply: Reply[Answer]) -> None:
        self._checked[records.sender_of(reply.message.content)] = TensorFile(reply.message, self._expected)

    def _check_answer(self, answer: Trained, message: Message) -> None:
        if answer.loss is None:
            raise Refusal.diverged()
        site = records.sender_of(message.content)
        if site != POOLED and answer.images > self._federation.descriptions[site].data.images:
            raise Refusal.malformed("it claims more images than the site has")

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord, MetricRecord]:
        ordered = sorted(replies, key=lambda reply: records.sender_of(reply.content))
        answers = [records.body_of(reply.content, Trained) for reply in ordered]
        files, self._checked = self._checked, {}
        uploads = [
            Upload(answer.images, files.get(records.sender_of(reply.content)) or TensorFile(reply, self._expected))
            for answer, reply in zip(answers, ordered, strict=True)
        ]
        parsed, self._current = self._current, dict
        current = Lazy(self._layout.shared, lambda name: parsed()[name])
        merged = self.aggregator.aggregate(list(self._layout.shared), current, self._encoding.decode(uploads, current))
        merged = self._encoding.settle(merged)
        if not all_finite(merged):
            raise FedwrightError(
                f"the server's step in round {server_round} overflowed; lower strategy.settings.serverRate",
                reason=SiteCode.DIVERGED.value,
            )
        self.averaged_statistics = {name: np.array(merged[name]) for name in batch_norm.names(merged)}
        images = sum(answer.images for answer in answers)
        loss = sum((answer.loss or 0.0) * answer.images for answer in answers) / images
        return model_record(safetensors.numpy.save(merged)), MetricRecord({"loss": loss, "num-examples": images})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._messages(EVALUATE, server_round, arrays, config, None)

    def configure_measure(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord) -> list[Message]:
        return self._messages(MEASURE, server_round, arrays, config, None)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        pooled = summarize(
            {records.sender_of(r.content): records.body_of(r.content, Evaluated).evaluation for r in replies}
        )
        return MetricRecord({"loss": pooled.loss})

    def summary(self) -> None:
        log.info("%s with %s", type(self.aggregator).__module__, dict(self.aggregator.settings))

    def _messages(
        self, kind: str, round: int, arrays: ArrayRecord, config: ConfigRecord, broadcast: bytes | None
    ) -> list[Message]:
        if self._encoded[0] is not arrays["weights"].data:  # the very same bytes are not sent to a site twice
            self._encoded = (arrays["weights"].data, self._encoding.encode(arrays["weights"].data))
        tensors = {name: array.data for name, array in arrays.items()} | {"weights": self._encoded[1]}
        return [
            self._federation.message(site, kind, records.content(str(order), **tensors, broadcast=broadcast), round)
            for site, order in config.items()
        ]

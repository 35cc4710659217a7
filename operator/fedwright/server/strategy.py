"""Any of the strategies as a Flower `Strategy`. Its `config` maps each site that is asked to its instruction."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import safetensors.numpy
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedwright.api.plan import POOLED
from fedwright.api.protocol import EVALUATE, TRAIN, Trained
from fedwright.errors import FedwrightError, SiteCode
from fedwright.results.answers import Evaluated
from fedwright.results.validation import summarize
from fedwright.server.federation import Federation, Reply
from fedwright.server.refusals import Refusal
from fedwright.server.state import Layout
from fedwright.server.uploads import TensorFile, all_finite, size_limit
from fedwright.strategies.fedavg import Aggregator, Array, Upload
from fedwright.transport import records

log = logging.getLogger(__name__)


def model_record(weights: bytes) -> ArrayRecord:
    return ArrayRecord({"weights": records.as_array(weights)})


class _Parsed(Mapping[str, Array]):
    """The global model's tensors, parsed only if the strategy looks at them."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        return safetensors.numpy.load(self._data)

    def __getitem__(self, name: str) -> Array:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)


class FlowerStrategy(Strategy):
    def __init__(self, aggregator: Aggregator, layout: Layout, federation: Federation, scratch: Path) -> None:
        self.aggregator, self._layout, self._federation, self._scratch = aggregator, layout, federation, scratch
        extras = {name: layout.shared[like] for name, like in aggregator.extra_uploads().items()}
        self._expected = layout.shared | extras
        self._current = b""
        self._broadcast: bytes | None = None
        federation.limit_uploads(size_limit(self._expected))

    def begin_round(self, weights: bytes) -> None:
        self._current = weights
        broadcast = dict(self.aggregator.broadcast())
        self._broadcast = safetensors.numpy.save(broadcast) if broadcast else None

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._messages(TRAIN, server_round, arrays, config, self._broadcast)

    def check_upload(self, reply: Reply[Trained]) -> None:
        TensorFile(reply.message, self._expected, self._scratch).require_finite()
        if reply.answer.loss is None:
            raise Refusal.diverged()
        site = records.sender_of(reply.message.content)
        if site != POOLED and reply.answer.images > self._federation.descriptions[site].data.images:
            raise Refusal.malformed("it claims more images than the site has")

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord, MetricRecord]:
        ordered = sorted(replies, key=lambda reply: records.sender_of(reply.content))
        answers = [records.body_of(reply.content, Trained) for reply in ordered]
        uploads = [
            Upload(answer.images, TensorFile(reply, self._expected, self._scratch))
            for answer, reply in zip(answers, ordered, strict=True)
        ]
        merged = self.aggregator.aggregate(list(self._layout.shared), _Parsed(self._current), uploads)
        if not all_finite(merged):
            raise FedwrightError(
                f"the server's step in round {server_round} overflowed; lower strategy.settings.serverRate",
                reason=SiteCode.DIVERGED.value,
            )
        images = sum(answer.images for answer in answers)
        loss = sum((answer.loss or 0.0) * answer.images for answer in answers) / images
        return model_record(safetensors.numpy.save(merged)), MetricRecord({"loss": loss, "num-examples": images})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._messages(EVALUATE, server_round, arrays, config, None)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        pooled = summarize(
            {records.sender_of(r.content): records.body_of(r.content, Evaluated).evaluation for r in replies}
        )
        return MetricRecord({"loss": pooled.loss, "accuracy": pooled.accuracy})

    def summary(self) -> None:
        log.info("%s with %s", type(self.aggregator).__module__, dict(self.aggregator.settings))

    def _messages(
        self, kind: str, round: int, arrays: ArrayRecord, config: ConfigRecord, broadcast: bytes | None
    ) -> list[Message]:
        weights = arrays["weights"].data
        return [
            self._federation.message(
                site, kind, records.content(str(order), weights=weights, broadcast=broadcast), round
            )
            for site, order in config.items()
        ]

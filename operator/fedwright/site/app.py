"""A site as a Flower `ClientApp`. Whatever goes wrong, only a fixed code is sent."""

import logging
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import safetensors.numpy
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.protocol import Advertised, Ancestry, Answer, Evaluate, Instruction, Offer, PeerKeys, Train
from fedwright.common.devices import is_out_of_memory
from fedwright.common.errors import SiteCode, SiteError, refuse
from fedwright.common.machine import importing
from fedwright.common.tensors import shapes_of
from fedwright.privacy.audit.site_entries import SiteEntries
from fedwright.privacy.secure_aggregation.masker import Masker
from fedwright.site.dataset import SiteDataset
from fedwright.storage.state_volume import Volume
from fedwright.strategies.batch_norm import with_statistics
from fedwright.transport import records
from fedwright.transport.compression import halve

if TYPE_CHECKING:
    from fedwright.site.worker import Worker

_Order = TypeVar("_Order", bound=Instruction | PeerKeys | Ancestry)

log = logging.getLogger(__name__)


class SiteApp:
    def __init__(self, launch: SiteLaunch) -> None:
        self._launch = launch
        self.volume = Volume(launch.state, launch.uid)
        self.failure: SiteCode | None = None
        """What the last message failed with."""
        self._masker, self._audit = Masker(launch, self.volume), SiteEntries(launch, self.volume)
        self._last_weights = (b"", b"", b"")
        """The weights and the statistics that were last received, and the file that they make."""
        self.app = ClientApp()
        self.app.query("describe")(self._handler(self._describe))
        self.app.query("optouts")(self._handler(self._opt_outs))
        self.app.query("share")(self._handler(self._share))
        self.app.query("deliver")(self._handler(self._deliver))
        self.app.train()(self._handler(self._train))
        self.app.train("measure")(self._handler(self._measure))
        self.app.train("mask")(self._handler(self._mask))
        self.app.evaluate()(self._handler(self._evaluate))

    def warm_up(self) -> None:
        """Load the data and torch without waiting to be asked. A failure is reported with the first message."""
        if not isinstance(self._started, SiteError):
            with suppress(Exception):  # the message that needs the model meets the same error
                self._started.warm_up()

    @cached_property
    def _started(self) -> "Worker | SiteError":
        try:
            datasets = [SiteDataset(launch) for launch in self._launch.pooled or [self._launch]]
            with ThreadPoolExecutor(1) as background:  # images decode while torch is imported
                decoding = background.submit(datasets[0].check)
                with nullcontext() if "torch" in sys.modules else importing():
                    from fedwright.site.worker import Worker
            decoding.result()
            return Worker(self._launch, datasets)
        except SiteError as error:
            return error

    @property
    def _worker(self) -> "Worker":
        if isinstance(self._started, SiteError):
            raise self._started
        return self._started

    def _describe(self, content: RecordDict) -> RecordDict:
        return records.content(self._worker.describe())

    def _opt_outs(self, content: RecordDict) -> RecordDict:
        return records.content(self._worker.opt_outs(_order(content, Ancestry)))

    def _train(self, content: RecordDict) -> RecordDict:
        order, model, frozen = _order(content, Train), self._weights(content), _frozen(content)
        answer, upload = self._worker.train(order, model, records.bytes_of(content, "broadcast"), frozen)
        log.info("trained on %d images in %.1f s", answer.images, answer.seconds)
        if run := self._worker.masked_run(order):
            advert = self._masker.advertise(run, order, answer.images, model, frozen, upload)
            return records.content(Advertised(**dict(answer), advert=advert))
        if self._launch.spec.training.compression == "float16":
            upload = safetensors.numpy.save(halve(safetensors.numpy.load(upload), shapes_of(model)))
        return records.content(answer, weights=upload)

    def _measure(self, content: RecordDict) -> RecordDict:
        order, model, frozen = _order(content, Instruction), self._weights(content), _frozen(content)
        images, moments = self._worker.measure(order, model, frozen)
        if run := self._worker.masked_run(order):
            advert = self._masker.advertise_moments(run, order, images, model, frozen, moments)
            return records.content(Offer(**dict(self._answer()), advert=advert))
        return records.content(self._answer(), weights=moments)

    def _weights(self, content: RecordDict) -> bytes:
        """Statistics that were measured after the weights had crossed come beside them."""
        weights, statistics = _tensors(content), records.bytes_of(content, "statistics")
        if statistics is None:
            return weights
        if self._last_weights[:2] != (weights, statistics):
            try:
                self._last_weights = (weights, statistics, with_statistics(weights, statistics))
            except ValueError as error:
                raise refuse(f"its statistics are another model's: {error}") from error
        return self._last_weights[2]

    def _mask(self, content: RecordDict) -> RecordDict:
        return records.content(self._answer(), weights=self._masker.mask(_order(content, PeerKeys)))

    def _deliver(self, content: RecordDict) -> RecordDict:
        from fedwright.site.delivery import receive

        self._audit.note("received", "results", content)
        receive(self._launch, self.volume, _tensors(content), _tensors(content, "result"))
        return records.content(self._answer())

    def _answer(self) -> Answer:
        return Answer(fingerprint=self._worker.describe().fingerprint)

    def _evaluate(self, content: RecordDict) -> RecordDict:
        order = _order(content, Evaluate)
        return records.content(self._worker.evaluate(order, self._weights(content), _frozen(content)))

    def _share(self, content: RecordDict) -> RecordDict:
        answer, model = self._worker.share(_order(content, Instruction), _frozen(content))
        return records.content(answer, weights=model)

    def _handler(self, answer: Callable[[RecordDict], RecordDict]) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            try:
                content, self.failure = answer(message.content), None
                self._audit.note("sent", message.metadata.message_type, content)
                return Message(records.sign(content, self._launch.site), reply_to=message)
            except Exception as error:
                code = self.fail(error).value
                with suppress(SiteError):  # the volume may be the very thing that failed
                    self._audit.note("sent", f"error {code}", records.content(code))
                return Message(Error(0, code), reply_to=message)

        return handle

    def fail(self, error: Exception) -> SiteCode:
        """Put the details, which may name a patient, on the state volume, and only the code in the log."""
        if isinstance(error, SiteError):
            self.failure, detail = error.code, str(error)
        else:
            self.failure = SiteCode.OUT_OF_MEMORY if is_out_of_memory(error) else SiteCode.INTERNAL
            detail = "".join(traceback.format_exception(error))
        self.volume.record_error(detail)
        log.error("%s: %s. Details: %s", self.failure.value, self.failure.advice, self.volume.error_file)
        return self.failure


def _order(content: RecordDict, kind: type[_Order]) -> _Order:
    try:
        return records.body_of(content, kind)
    except ValueError as error:
        raise refuse(f"it is malformed: {error}") from error


def _frozen(content: RecordDict) -> bytes | None:
    return records.bytes_of(content, "frozen")


def _tensors(content: RecordDict, name: str = "weights") -> bytes:
    if (data := records.bytes_of(content, name)) is None:
        raise refuse(f"it carries no {name}")
    return data

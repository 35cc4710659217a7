"""One run's rounds: train, aggregate, measure BatchNorm's statistics, validate, checkpoint."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import safetensors.numpy
from flwr.app import ConfigRecord, Message

from fedwright.api.messages.progress import Figure
from fedwright.api.messages.protocol import Advertised, Evaluate, Instruction, Stamp, Train, Trained
from fedwright.api.planning.plan import Run, is_masked
from fedwright.results.answers import Evaluated
from fedwright.results.schema import RoundResult, Validation
from fedwright.results.validation import summarize
from fedwright.server.checkpoints.state import ALL_SITES, Best, Blob, RunState, Track
from fedwright.server.federation import Reply
from fedwright.server.rounds import selection
from fedwright.server.rounds.batch_norm import Statistics
from fedwright.server.rounds.encodings import Encoding, Halved, Masked
from fedwright.server.rounds.masked import collect_masked
from fedwright.server.rounds.strategy import FlowerStrategy, model_record
from fedwright.server.session import Session
from fedwright.strategies import proportion, server_half
from fedwright.strategies.batch_norm import with_statistics
from fedwright.transport import records

log = logging.getLogger(__name__)


def with_private_part(weights: bytes, initial: bytes) -> bytes:
    """A whole model for a site that has no private part yet."""
    return safetensors.numpy.save(safetensors.numpy.load(initial) | safetensors.numpy.load(weights))


class Rounds:
    def __init__(self, session: Session, run: Run) -> None:
        self._session, self._run, self._federation = session, run, session.federation
        checkpoints, group = session.checkpoints, session.state.group
        if group.run is None:
            layout, self._weights = session.initial.get(run)
            first = checkpoints.put(self._weights, "initial.safetensors")
            tracks = {name: Track() for name in (run.trainers if run.arm == "local" else [ALL_SITES])}
            initial = None if layout.complete else first
            group.run = RunState(run=run.index, layout=layout, weights=first, initial=initial, tracks=tracks)
        else:
            self._weights = checkpoints.get(group.run.weights)
        self.state = state = group.run
        aggregator = server_half(run.strategy)(run.settings, state.layout.trainable, sum(state.enrolled.values()))
        if state.aggregator:
            aggregator.state = safetensors.numpy.load(checkpoints.get(state.aggregator))
        spec = session.launch.spec
        self._masked = is_masked(spec, run)
        encoding = Masked() if self._masked else Halved() if spec.training.compression == "float16" else Encoding()
        self._strategy = FlowerStrategy(aggregator, state.layout, self._federation, encoding)
        self._statistics = Statistics(self._federation, aggregator, state.layout.shared, masked=self._masked)
        self._model = model_record(self._weights)
        """`_weights`, as the sites are sent them."""

    def play(self) -> None:
        """Train until the last round, or until validation stops improving. Each round ends in a checkpoint."""
        self._report()
        while self.state.round < self._run.rounds and not all(track.stopped for track in self.state.tracks.values()):
            self._round(self.state.round + 1)
            self._session.commit()
            self._report()
            self._session.tracker.count_round()

    def _round(self, number: int) -> None:
        run, state, checkpoints = self._run, self.state, self._session.checkpoints
        started, traffic = time.perf_counter(), self._federation.links.traffic
        trainers = [site for site in run.trainers if not state.tracks.get(site, Track()).stopped]
        trained, losses, left_out = self._train(number, trainers)
        seconds = time.perf_counter() - started

        stamp = Stamp(epoch=checkpoints.epoch, run=run.index, round=number)
        state.stamps = state.stamps | dict.fromkeys(trained, stamp)
        if self._statistics.layers and not run.differential:
            self._measure(number, {site: answer.images for site, answer in trained.items()})
        with ThreadPoolExecutor(1) as background:  # the model is stored while the sites validate it
            storing = background.submit(self._store)
            evaluated = self._validate(number, list(trained))
        state.round, (state.weights, state.aggregator) = number, storing.result()

        now = self._federation.links.traffic
        for name, track in state.tracks.items():
            sites = [site for site in trained if name in (ALL_SITES, site)]
            judges = {site: answer for site, answer in evaluated.items() if name in (ALL_SITES, site)}
            if judges:
                result = RoundResult(
                    round=number,
                    seconds=seconds,
                    wall_seconds=time.perf_counter() - started,
                    train_seconds={site: trained[site].seconds for site in sites},
                    evaluate_seconds={site: answer.seconds for site, answer in judges.items()},
                    bytes_sent=now[0] - traffic[0] if now and traffic else None,
                    bytes_received=now[1] - traffic[1] if now and traffic else None,
                    train_loss=losses[name],
                    validation=summarize({site: answer.evaluation for site, answer in judges.items()}),
                    missed=[site for site in trainers if site not in trained.keys() - left_out and name == ALL_SITES],
                )
                self._judge(track, result, judges)

    def _train(self, number: int, sites: list[str]) -> tuple[dict[str, Trained], dict[str, float], set[str]]:
        """Make the next global model. Returns the sites' answers, each track's loss, and the sites left out of it."""
        checkpoints, strategy = self._session.checkpoints, self._strategy

        def compose(site: str) -> list[Message]:
            stamp, model = self.state.stamps.get(site), self._model
            if stamp is None and self.state.initial and number > 1:
                model = model_record(with_private_part(self._weights, checkpoints.get(self.state.initial)))
            order = Train(**self._order(site, number), epoch=checkpoints.epoch, keep=keep)
            config = ConfigRecord({site: order.model_dump_json()})
            return strategy.configure_train(number, model, config, self._federation.grid)

        keep = checkpoints.stamps()
        strategy.begin_round(self._weights)
        if self._masked:
            replies = self._collect_masked(number, sites, compose)
        else:
            replies = self._federation.ask(sites, compose, Trained, strategy.check_upload, self._least)
        for site, refusal in self._federation.refusals.items():
            self._session.warn(f"Site {site} missed rounds, because {refusal}.")
        self._session.note_spent(replies)
        losses = {site: reply.answer.loss or 0.0 for site, reply in replies.items()}
        images = {site: reply.answer.images for site, reply in replies.items()}
        left_out = self._left_out(images)
        if replies:
            self._enroll(images)
            used = [reply.message for site, reply in replies.items() if site not in left_out]
            self._model, metrics = strategy.aggregate_train(number, used)
            self._weights, losses[ALL_SITES] = self._model["weights"].data, float(metrics["loss"])  # type: ignore[arg-type]
        return {site: reply.answer for site, reply in replies.items()}, losses, left_out

    def _order(self, site: str, number: int) -> dict[str, Any]:
        """What every instruction of a round says."""
        state, scaling = self.state.stamps.get(site), self._session.beginning.scaling
        return {"run": self._run.index, "round": number, "state": state, "scaling": scaling}

    def _collect_masked(
        self, number: int, sites: list[str], compose: Callable[[str], list[Message]]
    ) -> dict[str, Reply[Trained]]:
        strategy, replies = self._strategy, {}
        offers, masked = collect_masked(
            self._federation,
            sites,
            compose,
            Advertised,
            strategy.check_masked,
            self._run.index,
            number,
            strategy.check_offer,
        )
        for site, reply in masked.items():
            answer = Trained.model_validate(offers[site].answer.model_dump(exclude={"advert"}))
            reply.message.content.update(records.content(answer))
            replies[site] = Reply(answer, reply.message)
        return replies

    def _left_out(self, images: dict[str, int]) -> set[str]:
        """The sites whose updates are out of proportion. Under masking each shortens its own instead."""
        outliers = proportion.outliers({site: self._strategy.changes[site] for site in images}, images, self._run.steps)
        for site in outliers:
            self._session.warn(
                f"Site {site} trained updates that were out of all proportion to the other sites', so they were "
                f"{'shortened' if self._masked else 'left out'}. Check its learningRate and its data."
            )
        return set() if self._masked else set(outliers)

    def _measure(self, number: int, images: dict[str, int]) -> None:
        """Give the averaged weights statistics that fit them, before they are validated and stored."""

        def compose(site: str) -> list[Message]:
            config = ConfigRecord({site: Instruction(**self._order(site, number)).model_dump_json()})
            return self._strategy.configure_measure(number, self._model, config)

        averaged = self._weights
        statistics = self._statistics.measure(
            images, compose, self._strategy.averaged_statistics, self._run.index, number
        )
        self._weights, self._model = with_statistics(averaged, statistics), model_record(averaged, statistics)

    def _enroll(self, trained_on: dict[str, int]) -> None:
        """Count each site's training images. Its kept split stands in until it says how many this run's fold has."""
        described = self._federation.descriptions
        kept = {site: described[site].data.size("train") for site in self._run.trainers if site in described}
        self.state.enrolled = kept | self.state.enrolled | trained_on
        self._strategy.aggregator.enroll(sum(self.state.enrolled.values()))

    def _validate(self, number: int, trained: list[str]) -> dict[str, Evaluated]:
        def compose(site: str) -> list[Message]:
            order = Evaluate(**self._order(site, number), split="validation")
            config = ConfigRecord({site: order.model_dump_json()})
            return self._strategy.configure_evaluate(number, self._model, config, self._federation.grid)

        everyone = sorted(site.name for site in self._session.launch.spec.sites)
        judges = everyone if self._run.arm == "centralized" else trained
        return self._session.evaluate(judges, compose, self._least, "a round's validation")

    @property
    def _least(self) -> int:
        return 0 if self._run.arm == "local" else 1

    def _store(self) -> tuple[Blob, Blob | None]:
        put, state = self._session.checkpoints.put, self._strategy.aggregator.state
        weights = put(self._weights, "model.safetensors")
        return weights, put(safetensors.numpy.save(state), "strategy.safetensors") if state else None

    def _judge(self, track: Track, result: RoundResult, judges: dict[str, Evaluated]) -> None:
        latest = Best(
            round=result.round,
            weights=self.state.weights,
            stamps=self.state.stamps,
            evaluations={site: answer.evaluation for site, answer in judges.items()},
            validation=result.validation,
            metric=selection.usable_metric(self._run.selection, result.validation),
        )
        selection.judge_round(track, latest, self._run.selection)
        track.rounds.append(result)
        track.stopped = 0 < self._run.patience <= result.round - track.improved

    def _report(self) -> None:
        track, latest, best = self.state.tracks.get(ALL_SITES), None, None
        if track and track.best:
            latest = _figure(track.rounds[-1].validation, track.best, track.rounds[-1].round)
            best = _figure(track.best.validation, track.best, track.best.round)
            log.info("round %d: validation %s %.4f", latest.round, latest.metric, latest.value)
        update = self._session.tracker.update
        update(phase="Training", round=self.state.round, rounds=self._run.rounds, latest=latest, best=best)


def _figure(validation: Validation, best: Best, round: int) -> Figure:
    if best.metric == "auc" and validation.auc is not None:
        return Figure(metric="auc", value=validation.auc, round=round)
    return Figure(metric="loss", value=validation.loss, round=round)

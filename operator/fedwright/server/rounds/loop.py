"""One run's rounds: train, aggregate, measure BatchNorm's statistics, validate, checkpoint."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import safetensors.numpy
from flwr.app import Message

from fedwright.api.messages.protocol import MEASURE, TRAIN, Evaluate, Evaluated, Instruction, Stamp, Train, Trained
from fedwright.api.planning.plan import Run, is_masked
from fedwright.common.tensors import joined
from fedwright.results.schema import RoundResult
from fedwright.server.checkpoints.state import ALL_SITES, Best, Blob, RunState, Track
from fedwright.server.rounds import selection
from fedwright.server.rounds.aggregation import Aggregation
from fedwright.server.rounds.encodings import Encoding, Halved, Masked
from fedwright.server.session import Session
from fedwright.strategies import proportion, server_half
from fedwright.strategies.batch_norm import pairs, with_statistics
from fedwright.tasks.interface.scoring import Tally

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, session: Session, run: Run) -> None:
        self._session, self._run, self._federation = session, run, session.federation
        checkpoints, group = session.checkpoints, session.state.group
        if group.run is None:
            layout, self._weights, frozen = session.initial.get(run)
            if frozen:
                group.frozen[run.index] = checkpoints.put_frozen(frozen, group.frozen.values())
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
        halved = spec.training.compression == "float16"
        self._encoding = Masked() if self._masked else Halved() if halved else Encoding()
        self._aggregation = Aggregation(aggregator, state.layout, self._federation, self._encoding)
        self._sent = {"weights": self._encoding.encode(self._weights)}
        """`_weights`, as the sites are sent them. A stream does not send the very same bytes twice."""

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
        if pairs(state.layout.shared) and not run.differential:
            self._measure(number, {site: answer.images for site, answer in trained.items()})
        with ThreadPoolExecutor(1) as background:  # the model is stored while the sites validate it
            storing = background.submit(self._store)
            evaluated = self._validate(number, list(trained))
        state.round, (state.weights, state.aggregator) = number, storing.result()

        now = self._federation.links.traffic
        for name, track in state.tracks.items():
            sites = [site for site in trained if name in (ALL_SITES, site)]
            judges = {site: answer.evaluation for site, answer in evaluated.items() if name in (ALL_SITES, site)}
            if judges:
                result = RoundResult(
                    round=number,
                    seconds=seconds,
                    wall_seconds=time.perf_counter() - started,
                    train_seconds={site: trained[site].seconds for site in sites},
                    evaluate_seconds={site: evaluated[site].seconds for site in judges},
                    bytes_sent=now[0] - traffic[0] if now and traffic else None,
                    bytes_received=now[1] - traffic[1] if now and traffic else None,
                    train_loss=losses[name],
                    validation=self._session.scoring.validate(judges),
                    missed=[site for site in trainers if site not in trained.keys() - left_out and name == ALL_SITES],
                )
                self._judge(track, result, judges)

    def _train(self, number: int, sites: list[str]) -> tuple[dict[str, Trained], dict[str, float], set[str]]:
        """Make the next global model. Returns the sites' answers, each track's loss, and the sites left out of it."""
        checkpoints, aggregation = self._session.checkpoints, self._aggregation
        keep, broadcast = checkpoints.stamps(), aggregation.begin_round(self._weights)

        def compose(site: str) -> Message:
            model = self._sent
            if site not in self.state.stamps and self.state.initial and number > 1:  # it has no private part yet
                model = {"weights": self._encoding.encode(joined(checkpoints.get(self.state.initial), self._weights))}
            order = Train(**self._order(site, number), epoch=checkpoints.epoch, keep=keep)
            return self._session.instruct(site, TRAIN, order, **model, broadcast=broadcast)

        replies = aggregation.collect(self._run.index, number, sites, compose, self._least)
        for site, refusal in self._federation.refusals.items():
            self._session.warn(f"Site {site} missed rounds, because {refusal}.")
        self._session.note_spent(replies)
        losses = {site: reply.answer.loss or 0.0 for site, reply in replies.items()}
        images = {site: reply.answer.images for site, reply in replies.items()}
        left_out = self._left_out(images)
        if replies:
            self._enroll(images)
            used = {site: count for site, count in images.items() if site not in left_out}
            self._weights = aggregation.aggregate(number, used)
            self._sent = {"weights": self._encoding.encode(self._weights)}
            losses[ALL_SITES] = sum(losses[site] * count for site, count in used.items()) / sum(used.values())
        return {site: reply.answer for site, reply in replies.items()}, losses, left_out

    def _order(self, site: str, number: int) -> dict[str, Any]:
        """What every instruction of a round says."""
        return {"run": self._run.index, "round": number, "state": self.state.stamps.get(site)}

    def _left_out(self, images: dict[str, int]) -> set[str]:
        """The sites whose updates are out of proportion. Under masking each shortens its own instead."""
        outliers = proportion.outliers(
            {site: self._aggregation.changes[site] for site in images}, images, self._run.steps
        )
        for site in outliers:
            self._session.warn(
                f"Site {site} trained updates that were out of all proportion to the other sites', so they were "
                f"{'shortened' if self._masked else 'left out'}. Check its learningRate and its data."
            )
        return set() if self._masked else set(outliers)

    def _measure(self, number: int, images: dict[str, int]) -> None:
        """Give the averaged weights statistics that fit them, before they are validated and stored."""

        def compose(site: str) -> Message:
            return self._session.instruct(site, MEASURE, Instruction(**self._order(site, number)), **self._sent)

        statistics = self._aggregation.measure(self._run.index, number, images, compose)
        self._weights = with_statistics(self._weights, statistics)
        self._sent["statistics"] = statistics  # beside the weights, which then need not cross again

    def _enroll(self, trained_on: dict[str, int]) -> None:
        """Count each site's training images. Its kept split stands in until it says how many this run's fold has."""
        described = self._federation.descriptions
        kept = {site: described[site].data.size("train") for site in self._run.trainers if site in described}
        self.state.enrolled = kept | self.state.enrolled | trained_on
        self._aggregation.aggregator.enroll(sum(self.state.enrolled.values()))

    def _validate(self, number: int, trained: list[str]) -> dict[str, Evaluated]:
        judges = self._session.sites if self._run.arm == "centralized" else trained
        orders = {site: Evaluate(**self._order(site, number), split="validation") for site in judges}
        return self._session.evaluate(orders, self._least, "a round's validation", **self._sent)

    @property
    def _least(self) -> int:
        return 0 if self._run.arm == "local" else 1

    def _store(self) -> tuple[Blob, Blob | None]:
        put, state = self._session.checkpoints.put, self._aggregation.aggregator.state
        weights = put(self._weights, "model.safetensors")
        return weights, put(safetensors.numpy.save(state), "strategy.safetensors") if state else None

    def _judge(self, track: Track, result: RoundResult, judges: dict[str, Tally]) -> None:
        latest = Best(
            round=result.round,
            weights=self.state.weights,
            stamps=self.state.stamps,
            evaluations=judges,
            validation=result.validation,
            metric=selection.usable_metric(self._run.selection, result.validation),
        )
        selection.judge_round(track, latest, self._run.selection)
        track.rounds.append(result)
        track.stopped = 0 < self._run.patience <= result.round - track.improved

    def _report(self) -> None:
        track, latest, best = self.state.tracks.get(ALL_SITES), None, None
        if track and track.best:
            latest = selection.shown(track.rounds[-1].validation, track.best.metric, track.rounds[-1].round)
            best = selection.shown(track.best.validation, track.best.metric, track.best.round)
            log.info("round %d: validation %s %.4f", latest.round, latest.metric, latest.value)
        update = self._session.tracker.update
        update(phase="Training", round=self.state.round, rounds=self._run.rounds, latest=latest, best=best)

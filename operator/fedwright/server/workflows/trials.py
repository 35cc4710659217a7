"""One arm, model, strategy and fold: train its trials, let validation choose one, and test that one once."""

from fedwright.api.messages.protocol import SHARE, Answer, Evaluate, Instruction, Variant
from fedwright.api.planning.plan import Run, TrialGroup
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.common.tensors import joined, shapes_of
from fedwright.results.schema import RunResult, Trial
from fedwright.server.checkpoints.state import (
    ALL_SITES,
    Blob,
    Finalist,
    FinishedGroup,
    GroupResults,
    GroupState,
    RunState,
)
from fedwright.server.federation import Reply
from fedwright.server.rounds import selection
from fedwright.server.rounds.loop import Rounds
from fedwright.server.rounds.uploads import TensorFile, size_limit
from fedwright.server.session import Session
from fedwright.tasks.interface.scoring import Calibration, Tally
from fedwright.transport import records

_Tallies = dict[str, Tally]


class GroupRunner:
    def __init__(self, session: Session, group: TrialGroup) -> None:
        self._session, self._group, self._state = session, group, session.state.group
        self._sites, self._runs = session.sites, {run.index: run for run in group.runs}

    def play(self, runs_before: int) -> None:
        session, group, state = self._session, self._group, self._state
        while state.tried < len(group.trials):
            session.tracker.begin_run(runs_before + state.tried + 1, group.title)
            self._try(group.trials[state.tried])
        if not state.finalists:
            raise FedwrightError(
                f"no trial of {group.title} gave a usable model; search lower learning rates",
                reason=SiteCode.DIVERGED.value,
            )
        shared = state.finalists.get(ALL_SITES)
        if shared and not shared.layout.complete:
            self._test_newcomers(shared)
        session.tracker.update(phase="Testing")
        if shared and shared.layout.personal and shared.layout.complete and not state.global_validation:
            self._validate_global(shared)
        results = GroupResults(runs=self._test_shared(shared) if shared else self._test_local())
        candidate = shared if group.first.arm == "federated" and group.first.fold == 0 else None
        finished = FinishedGroup(
            results=session.checkpoints.put(results.model_dump_json().encode(), "results.json"),
            weights=self._with_frozen(candidate) if candidate else None,
            run=candidate.run if candidate else None,
            complete=bool(candidate and candidate.layout.complete),
        )
        session.state.finished.append(finished)
        session.state.group = GroupState()
        session.commit()

    def _with_frozen(self, finalist: Finalist) -> Blob:
        checkpoints, weights = self._session.checkpoints, finalist.best.weights
        frozen = self._session.frozen(finalist.run)
        return checkpoints.put(joined(frozen, checkpoints.get(weights)), "model.safetensors") if frozen else weights

    def _try(self, run: Run) -> None:
        state, rounds = self._state, Rounds(self._session, run)
        try:
            rounds.play()
        except FedwrightError as error:  # a search is expected to reach settings that diverge
            if error.reason != SiteCode.DIVERGED or len(self._group.trials) == 1:
                raise
            self._session.warn(f"A trial of {self._group.title} diverged and was ended early: {run.searched}.")
        for name, finalist in _finalists(rounds.state).items():
            trial = Trial(values=run.searched, validation=finalist.best.validation, chosen=False)
            state.trials.setdefault(name, {})[run.index] = trial
            before = state.finalists[name].best.evaluations if name in state.finalists else {}
            if selection.prefers_trial(finalist.best.evaluations, before, run.selection):
                state.finalists[name] = finalist
        state.tried, state.run = state.tried + 1, None
        # Sites test one model only, so the checkpoint before the newest must hold the same choice.
        self._session.commit()

    def _validate_global(self, finalist: Finalist) -> None:
        """The rounds validated the sites' own models, and the global one needs a calibration of its own."""
        session, best = self._session, finalist.best
        order = Evaluate(run=finalist.run, round=best.round, state=None, split="validation", variant="global")
        orders, weights = dict.fromkeys(self._sites, order), session.checkpoints.get(best.weights)
        answers = session.evaluate(orders, 1, "the global model's validation", weights=weights)
        self._state.global_validation = {site: answer.evaluation for site, answer in answers.items()}
        for _ in range(2):  # sites test one calibration only, so the checkpoint before the newest must hold it too
            session.commit()

    def _test_shared(self, finalist: Finalist) -> list[RunResult]:
        layout, weights = finalist.layout, self._session.checkpoints.get(finalist.best.weights)
        able = [site for site in self._sites if site in finalist.best.stamps or not layout.personal]
        for site in sorted(set(self._sites) - set(able)):
            self._session.warn(f"Site {site} is missing from a test, because it had not trained by the best round.")
        quorum = self._session.federation.quorum
        own = self._test({site: self._order(finalist, "own", site) for site in able}, weights, quorum)
        alone = None
        if layout.personal and layout.complete:
            alone = self._test({site: self._order(finalist, "global") for site in self._sites}, weights, quorum)
        if self._session.launch.spec.promotion:
            self._session.state.candidate = alone or own
        newcomers = {site: tally for site, tally in self._state.newcomers.items() if tally}
        return [self._result(ALL_SITES, own, alone, newcomers)]

    def _test_local(self) -> list[RunResult]:
        finalists = self._state.finalists
        nothing_shared = self._session.checkpoints.get(next(iter(finalists.values())).best.weights)
        own = self._test({site: self._order(each, "own", site) for site, each in finalists.items()}, nothing_shared, 0)
        return [self._result(site, {site: own[site]} | self._visit(site)) for site in own]

    def _visit(self, source: str) -> _Tallies:
        """Test a site's local baseline at the others, if it shares it."""
        session, finalist = self._session, self._state.finalists[source]
        if not session.launch.spec.site(source).share_local_model:
            return {}
        federation, best = session.federation, finalist.best
        request = Instruction(run=finalist.run, round=best.round, state=best.stamps[source])
        expected = shapes_of(session.initial.get(self._runs[finalist.run]).weights)
        federation.limit_uploads(size_limit(expected))

        def check(reply: Reply[Answer]) -> None:  # or the sites that it is sent to would take the blame
            TensorFile(reply.message, expected).require_finite()

        replies = federation.ask([source], lambda site: session.instruct(site, SHARE, request), Answer, check, least=0)
        weights = records.bytes_of(replies[source].message.content, "weights") if replies else None
        order = self._order(finalist, "visitor").model_copy(update={"source": source})
        return self._test({site: order for site in self._sites if site != source}, weights, 0) if weights else {}

    def _test_newcomers(self, chosen: Finalist) -> None:
        session, state = self._session, self._state
        for (trial, site), run in self._group.newcomers.items():
            if trial == chosen.run and site not in state.newcomers:
                session.tracker.begin_run(session.tracker.progress.run, f"{self._group.title}, without {site}")
                rounds = Rounds(session, run)
                rounds.play()
                finalist, get = _finalists(rounds.state)[ALL_SITES], session.checkpoints.get
                assert rounds.state.initial is not None
                weights = joined(get(rounds.state.initial), get(finalist.best.weights))
                state.newcomers[site] = self._test({site: self._order(finalist, "newcomer")}, weights, 0).get(site)
                state.run = None
                session.commit()

    def _test(self, orders: dict[str, Evaluate], weights: bytes, least: int) -> _Tallies:
        return {site: answer.evaluation for site, answer in self._session.test(orders, weights, least).items()}

    def _calibration(self, finalist: Finalist, site: str = "") -> Calibration | None:
        """Of the global model, or of a site's own. A site whose counts are too few takes all sites' instead."""
        scoring, task = self._session.scoring, self._session.launch.spec.task
        tallies, run = finalist.best.evaluations, self._runs[finalist.run]
        own = site and finalist.layout.personal
        if not site:
            tallies = self._state.global_validation or tallies
        elif own and site in tallies and scoring.can_calibrate(tallies[site]):
            tallies = {site: tallies[site]}
        model = f"site {site}'s own model" if own else "the model"
        if run.arm == "federated" and (warning := scoring.shortfall(tallies, run, task, model)):
            self._session.warn(warning)
        return scoring.calibrate(tallies, run, task)

    def _order(self, finalist: Finalist, variant: Variant, site: str = "") -> Evaluate:
        best = finalist.best
        return Evaluate(
            run=finalist.run,
            round=best.round,
            state=best.stamps.get(site),
            split="test",
            variant=variant,
            calibration=self._calibration(finalist, site),
        )

    def _result(
        self, track: str, test: _Tallies, alone: _Tallies | None = None, newcomers: _Tallies | None = None
    ) -> RunResult:
        finalist = self._state.finalists[track]
        run, trials = self._runs[finalist.run], self._state.trials[track]
        personal = finalist.layout.personal and run.arm == "federated"
        score, calibration = self._session.scoring.score, self._calibration(finalist)
        own = {site: self._calibration(finalist, site) for site in sorted(test) if personal}
        return RunResult(
            arm=run.arm,
            site=track or None,
            model=self._group.model,
            strategy=self._group.strategy,
            head=run.head,
            fold=run.fold,
            settings=run.model_dump(mode="json", exclude={"index", "arm", "head", "classes", "fold", "newcomer"}),
            rounds=finalist.rounds,
            best_round=finalist.best.round,
            selected_by=finalist.best.metric,
            personal=personal,
            calibration=calibration,
            site_calibrations={site: each for site, each in own.items() if each},
            test=score(dict(sorted(test.items()))),
            global_test=score(alone) if alone else None,
            newcomer_test=score(newcomers) if newcomers else None,
            trials=[t.model_copy(update={"chosen": i == run.index}) for i, t in trials.items() if run.searched],
        )


def _finalists(state: RunState) -> dict[str, Finalist]:
    return {
        name: Finalist(run=state.run, layout=state.layout, rounds=track.rounds, best=track.best)
        for name, track in state.tracks.items()
        if track.best
    }

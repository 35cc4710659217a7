"""What a site agrees to do: only what its own copy of the spec calls for."""

import hashlib

from fedwright.api.messages.protocol import PROTOCOL, Evaluate, Instruction, Train
from fedwright.api.planning.plan import POOLED, Run, TrialGroup, plan
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import refuse
from fedwright.storage.state_volume import Volume
from fedwright.tasks import kind_with


class Guard:
    """Each check returns the run that the message belongs to, or raises."""

    def __init__(self, spec: ExperimentSpec, head: str, site: str, volume: Volume) -> None:
        self._site, self._volume = site, volume
        self._sharing = {other.name for other in spec.sites if other.share_local_model}
        self._gated = spec.promotion is not None
        self._asks_opt_outs = bool(spec.promotion or spec.start_from) and not spec.start_despite_opt_out
        self.groups = plan(spec, head)
        self._runs = {run.index: (group, run) for group in self.groups for run in group.runs}

    def run_of(self, order: Instruction) -> Run:
        """Of an order that has been checked."""
        return self._runs[order.run][1]

    def group_of(self, run: Run) -> TrialGroup:
        return self._runs[run.index][0]

    def train(self, order: Train) -> Run:
        run = self._run(order)
        if self._site not in run.trainers:
            raise refuse(f"this site does not train in run {run.index}")
        if order.state and order.state.round >= order.round:
            raise refuse(f"round {order.round} cannot start from the state after round {order.state.round}")
        return run

    def opt_outs(self) -> None:
        if not self._asks_opt_outs:
            raise refuse("the spec calls for no check of the opt-out list")

    def measure(self, order: Instruction) -> Run:
        run = self._run(order)
        if self._site not in run.trainers or run.differential:
            raise refuse(f"run {run.index} measures no statistics on this site's images")
        return run

    def share(self, order: Instruction) -> Run:
        run = self._run(order)
        if run.arm != "local" or self._site not in self._sharing or order.state is None:
            raise refuse("this site has not agreed to share that model")
        return run

    def evaluate(self, order: Evaluate) -> Run:
        run = self._run(order)
        testing = order.split == "test"
        allowed = {
            "own": run.newcomer != self._site and not (testing and run.newcomer),
            "global": run.arm == "federated" and not run.newcomer,
            "visitor": testing and run.arm == "local" and order.source in self._sharing,
            "newcomer": testing and run.newcomer == self._site,
            "current": testing and self._gated and run.index == 0,
        }
        if (given := order.calibration) and not (
            testing and given.kind == kind_with(run.head).name and given.fits(len(run.classes))
        ):
            raise refuse("only a test is calibrated, and only for the outputs of the spec's model")
        if not testing and (order.trained_on or order.trained_elsewhere):
            raise refuse("only a test leaves patients out")
        if self._site == POOLED or not allowed[order.variant] or (order.source and order.variant != "visitor"):
            raise refuse(f"run {run.index} has no {order.variant} evaluation on this site's {order.split} images")
        return run

    def claim_test(self, order: Evaluate, weights: bytes, frozen: bytes | None = None) -> None:
        """A private state counts by its content, since a server that resumes gives the same state another stamp."""
        private = self._volume.private_checksum(order.state) if order.state else ""
        digest = hashlib.sha256(f"{order.model_dump_json(exclude={'state'})}{private}".encode())
        digest.update(weights)
        digest.update(frozen or b"")
        # An order reads differently in another protocol, so its digest cannot be compared.
        name = f"{self._runs[order.run][0].index}-{order.variant}-{order.source or self._site}-protocol{PROTOCOL}"
        if not self._volume.claim_test(name, digest.hexdigest()):
            raise refuse("the test images have already judged another model of this run")

    def _run(self, order: Instruction) -> Run:
        if order.run not in self._runs:
            raise refuse(f"the spec has no run {order.run}")
        run = self._runs[order.run][1]
        if not 1 <= order.round <= run.rounds:
            raise refuse(f"run {run.index} has no round {order.round}")
        if order.state and order.state.run != run.index:
            raise refuse("the private state named belongs to another run")
        return run.scaled(order.scaling)

"""An experiment's differential privacy at one site: how much noise it needs, and what may leave.

A round's outcome leaves the site once. Whoever asks for that round again gets the same outcome, which tells them
nothing new, and a round that was cut short was never seen, so it can be trained again.
"""

from collections import Counter
from collections.abc import Callable, Set

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.planning.plan import plan
from fedwright.api.resources.privacy import NoisySteps, Spent
from fedwright.api.rules.privacy import DIFFERENTIAL_RULES
from fedwright.common.errors import SiteCode, SiteError, refuse
from fedwright.privacy.differential.accounts import Accounts
from fedwright.privacy.released_rounds import Outcomes
from fedwright.storage.state_volume import Volume
from fedwright.training import sampling
from fedwright.training.images import Images

_KEPT = 3  # a server whose newest checkpoint is damaged goes back to the one before


class Budget:
    """Making one refuses an experiment that the data set's cap has no room for."""

    def __init__(self, launch: SiteLaunch, pictures: Set[str] = frozenset(), decoding: int = 1) -> None:
        """`pictures` are the hashes of the site's images, and `decoding` is the version that made them."""
        self._launch, self._wanted = launch, launch.spec.privacy.differential
        self._outcomes = Outcomes(Volume(launch.state, launch.uid), "released", _KEPT)
        self._noise: float | None = None
        if self._wanted is None:
            if launch.cap:
                detail = "this data set has a privacy cap, which an experiment without privacy.differential would pass"
                raise SiteError(SiteCode.BUDGET_SPENT, detail)
            return
        if broken := [violation for rule in DIFFERENTIAL_RULES for violation in rule.broken(launch.spec)]:
            raise refuse(broken[0])
        self._accounts = Accounts(launch, self._wanted, pictures, decoding)

    def noise(self, head: str, images: Images) -> float:
        """The one noise multiplier at which every round of every run together costs the experiment's epsilon."""
        from fedwright.privacy.differential import accountant

        assert self._wanted is not None
        if self._noise is None:
            runs = [run for group in plan(self._launch.spec, head) for run in group.runs]
            rows = {fold: sampling.training_rows(run, images) for fold, run in {r.fold: r for r in runs}.items()}
            steps: Counter[float] = Counter()
            for run in runs:
                own = run.steps[self._launch.site]
                per_epoch = sampling.steps_per_epoch(rows[run.fold], own)
                steps[1 / per_epoch] += run.rounds * own.local_epochs * per_epoch
            self._noise = accountant.calibrate(self._wanted, steps)
        return self._noise

    def release(self, run: int, round: int, cost: NoisySteps, train: Callable[[], bytes]) -> bytes:
        """A round's outcome, which may now leave: the stored one, or else `train`'s, once it is stored and charged."""
        name = f"run{run}-round{round}"
        with self._accounts.rounds() as released:
            if name in released:
                return self._outcomes.read((run, round))
            self._require_room([*released.values(), cost])
        outcome = train()
        with self._accounts.rounds() as released:
            if name in released:  # by a second process of this site
                return self._outcomes.read((run, round))
            self._require_room([*released.values(), cost])
            self._outcomes.write((run, round), outcome)
            released[name] = cost
        return outcome

    @property
    def spent(self) -> Spent | None:
        if self._wanted is None:
            return None
        with self._accounts.rounds() as released:
            return self._cost_of([*released.values()])

    def _cost_of(self, rounds: list[NoisySteps]) -> Spent:
        from fedwright.privacy.differential import accountant

        assert self._wanted is not None
        return accountant.spent(self._wanted, rounds)

    def _require_room(self, rounds: list[NoisySteps]) -> None:
        assert self._wanted is not None
        if self._cost_of(rounds).epsilon > self._wanted.epsilon:
            raise SiteError(
                SiteCode.BUDGET_SPENT,
                f"this round would pass the experiment's epsilon of {self._wanted.epsilon:g}, as it can if the "
                "site's images changed on the way; start a new experiment",
            )

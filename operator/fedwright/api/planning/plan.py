"""The run list. The server and every site work it out from their own copies of the spec."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.catalog import STRATEGIES, is_published, require_fit, require_whole_patches, traits
from fedwright.api.images import Preprocessing
from fedwright.api.messages.protocol import ScalingSource
from fedwright.api.planning import presets, search
from fedwright.api.planning.recipe import Augmentation, Recipe, ScheduleName
from fedwright.api.planning.timm_models import Scaling
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.privacy import Differential, Layers
from fedwright.api.resources.sites import Site
from fedwright.api.resources.study import Study
from fedwright.api.resources.task import Head
from fedwright.api.resources.training import (
    Model,
    OptimizerName,
    Schedule,
    Selection,
    SiteTraining,
    Strategy,
    Training,
)
from fedwright.tasks import kind_of, kind_with

Arm = Literal["federated", "local", "centralized"]

POOLED = "_pooled"
"""The process that trains the centralised arm. No site can have this name."""
LOCAL = "local"
"""The strategy of the local arm, under which everything is private."""

_T = TypeVar("_T")


class Steps(Document):
    """How one site trains in a round."""

    local_epochs: int
    batch_size: int
    optimizer: OptimizerName
    learning_rate: float
    weight_decay: float
    betas: tuple[float, float]
    momentum: float
    relative_rate: float = Field(1.0, exclude=True)
    """The learning rate over the default one."""


class Run(Document):
    """One training, with every default filled in."""

    index: int
    arm: Arm
    model: Model
    head: Head
    classes: list[str]
    strategy: str
    settings: dict[str, float]
    fold: int
    folds: int | None
    """None where the sites' kept splits are used."""
    seed: int
    rounds: int
    schedule: ScheduleName
    warmup: float
    class_weights: Literal["none", "balanced"]
    selection: Selection
    patience: int
    precision: Literal["auto", "float32"]
    preprocessing: Preprocessing
    scalings: dict[ScalingSource, Scaling] = Field({}, exclude=True)
    """Those that a stored model of this kind may have."""
    augmentation: Augmentation
    steps: dict[str, Steps]
    """By site."""
    searched: search.Values
    differential: Differential | None = None
    group_norm: bool = False
    """Whether GroupNorm stands in for BatchNorm, which mixes the images of a batch."""
    newcomer: str | None = None
    """A site that is left out of training, to be tested as a newcomer."""

    @property
    def trainers(self) -> list[str]:
        return sorted(set(self.steps) - {self.newcomer})

    @property
    def adaptation(self) -> Layers:
        """Which weights train."""
        return (self.differential.layers or "head") if self.differential else "all"

    def scaled(self, source: ScalingSource | None) -> Self:
        """With the pixel scaling of a stored model that it goes on from, or is compared with."""
        if source is None:
            return self
        mean, std = self.scalings[source]
        return self.model_copy(
            update={"preprocessing": self.preprocessing.model_copy(update={"mean": mean, "std": std})}
        )

    def scaling_of(self, stored: Preprocessing) -> ScalingSource | None:
        return next((source for source, each in self.scalings.items() if each == (stored.mean, stored.std)), None)


@dataclass(frozen=True)
class TrialGroup:
    """One arm, model, strategy and fold: trials, of which validation chooses one to be tested."""

    index: int
    model: str
    strategy: str | None
    trials: list[Run]
    newcomers: dict[tuple[int, str], Run] = field(default_factory=dict)
    """By trial's run index and site. Only the chosen trial's are trained, and only if its model is incomplete."""

    @property
    def first(self) -> Run:
        return self.trials[0]

    @property
    def runs(self) -> list[Run]:
        return [*self.trials, *self.newcomers.values()]

    @property
    def title(self) -> str:
        run = self.first
        title = f"{self.model}, {self.strategy or run.arm}"
        if run.folds:
            return f"{title}, fold {run.fold + 1} of {run.folds}"
        return f"{title}, repeat {run.fold + 1}" if run.fold else title

    def scaled(self, source: ScalingSource | None) -> Self:
        newcomers = {key: run.scaled(source) for key, run in self.newcomers.items()}
        return replace(self, trials=[run.scaled(source) for run in self.trials], newcomers=newcomers)


def plan(spec: ExperimentSpec, head: Head) -> list[TrialGroup]:
    study = spec.study or Study()
    arms: list[tuple[Arm, str | None, Strategy]] = [
        *((arm, None, Strategy()) for arm in dict.fromkeys(study.baselines)),
        *(("federated", label, strategy) for label, strategy in _labelled(strategies(spec))),
    ]
    trials = search.trials(study.search, spec.training.seed)
    indices = itertools.count()
    groups: list[TrialGroup] = []
    for fold in range(study.folds or study.repeats or 1):
        for (name, model), (arm, label, strategy) in itertools.product(_labelled(models(spec)), arms):
            runs = [
                _run(spec, head, next(indices), arm, model, strategy, fold, values)
                for values in _relevant(trials, strategy)
            ]
            newcomers = {
                (run.index, site): run.model_copy(update={"index": next(indices), "newcomer": site})
                for run in (runs if study.newcomers and arm == "federated" and len(spec.sites) > 1 else [])
                for site in run.trainers
            }
            groups.append(TrialGroup(len(groups), name, label, runs, newcomers))
    return groups


def models(spec: ExperimentSpec) -> list[Model]:
    """A study's entry takes the start that `spec.model` gives if it has its name, and a random start in any case."""

    def inherit(model: Model) -> Model:
        if model.pretrained is not None or model.weights:
            return model
        if model.name == spec.model.name:
            return spec.model
        return model.model_copy(update={"pretrained": False}) if spec.model.pretrained is False else model

    return [inherit(model) for model in spec.study.models] if spec.study and spec.study.models else [spec.model]


def strategies(spec: ExperimentSpec) -> list[Strategy]:
    """A study's entry takes the settings of `spec.strategy` if it has its name."""
    given = spec.strategy
    return [
        each.model_copy(update={"settings": given.settings | each.settings}) if each.name == given.name else each
        for each in (spec.study and spec.study.strategies) or [given]
    ]


def is_masked(spec: ExperimentSpec, run: Run) -> bool:
    """A local baseline uploads nothing, and a centralised one is pooled."""
    return spec.privacy.secure_aggregation and run.arm == "federated"


def require_buildable(run: Run, *, warm: bool) -> None:
    """A stored model goes on at the size that it has, even if its patches leave pixels over."""
    require_fit(run.model.name, run.head, run.preprocessing.size)
    if not warm:
        require_whole_patches(run.model.name, run.preprocessing.size)


def needs_pooling(spec: ExperimentSpec) -> bool:
    return spec.study is not None and "centralized" in spec.study.baselines


def participants(spec: ExperimentSpec) -> list[str]:
    """Every process that the server talks to."""
    names = [site.name for site in spec.sites]
    return sorted([*names, POOLED] if needs_pooling(spec) else names)


_Named = TypeVar("_Named", Model, Strategy)


def _labelled(items: list[_Named]) -> list[tuple[str, _Named]]:
    """Each distinct item under its name, with what sets it apart where a name is listed twice."""
    names = [item.name for item in items]
    labelled: dict[str, _Named] = {}
    for item in items:
        given = item.model_dump(exclude_defaults=True, exclude={"name"})
        details = ", ".join(f"{key}={value}" for key, value in sorted(given.get("settings", given).items()))
        labelled[f"{item.name} ({details})" if details and names.count(item.name) > 1 else item.name] = item
    return list(labelled.items())


def _relevant(trials: list[search.Values], strategy: Strategy) -> list[search.Values]:
    """The trials without other strategies' settings, and without the repeats that dropping those makes."""
    own = {search.STRATEGY_FIELD + name for name in STRATEGIES[strategy.name].settings}
    kept = (
        tuple(item for item in values.items() if item[0] in own or not item[0].startswith(search.STRATEGY_FIELD))
        for values in trials
    )
    return [dict(items) for items in dict.fromkeys(kept)]


def _run(
    spec: ExperimentSpec,
    head: Head,
    index: int,
    arm: Arm,
    model: Model,
    strategy: Strategy,
    fold: int,
    values: search.Values,
) -> Run:
    training, strategy = search.apply(values, spec.training, strategy)
    study, entry, recipe = spec.study or Study(), STRATEGIES[strategy.name], presets.recipe(spec.task, head)
    if spec.start_from or _has_weights(model):
        recipe = presets.for_pretrained(recipe, model.name)
    if differential := _differential(spec, model):
        recipe = presets.with_noise(recipe, differential.layers or "all")
    schedule = training.schedule or Schedule(name=recipe.schedule, warmup=recipe.warmup)
    trainers: dict[str, Site | None] = {POOLED: None} if arm == "centralized" else {s.name: s for s in spec.sites}
    preprocessing = presets.preprocessing(spec.task, recipe, model.name)
    usual = (preprocessing.mean, preprocessing.std)
    return Run(
        index=index,
        arm=arm,
        model=model,
        head=head,
        classes=kind_of(spec.task).spec.outputs(spec.task),
        strategy=LOCAL if arm == "local" else strategy.name,
        settings={name: setting.default for name, setting in entry.settings.items()} | strategy.settings,
        fold=fold,
        folds=study.folds,
        seed=training.seed + (fold if study.repeats else 0),
        rounds=training.rounds or recipe.rounds,
        schedule=schedule.name,
        warmup=_first(schedule.warmup, default=0.3 if schedule.name == "oneCycle" else 0.0),
        class_weights=training.class_weights,
        selection=training.selection or kind_with(head).spec.selection,
        patience=_first(training.patience, default=recipe.patience),
        precision=training.precision,
        preprocessing=preprocessing,
        scalings={"preset": usual, "pretrained": traits(model.name).scaling or usual},
        augmentation=recipe.augmentation,
        steps={
            name: _steps(site.training if site else SiteTraining(), training, recipe, entry.needs_plain_sgd)
            for name, site in trainers.items()
        },
        searched=values,
        differential=differential,
        group_norm=differential is not None,
    ).scaled("pretrained" if _has_weights(model) else None)


def _has_weights(model: Model) -> bool:
    return bool(model.weights) or (is_published(model.name) and model.pretrained is not False)


def _differential(spec: ExperimentSpec, model: Model) -> Differential | None:
    given = spec.privacy.differential
    if given is None or given.layers:
        return given
    return given.model_copy(update={"layers": "head" if spec.start_from or _has_weights(model) else "all"})


def _steps(own: SiteTraining, shared: Training, recipe: Recipe, needs_sgd: bool) -> Steps:
    mine, theirs = own.optimizer, shared.optimizer
    name = mine.name or theirs.name or ("sgd" if needs_sgd else "adamw")
    momentum = _first(mine.momentum, theirs.momentum, default=0.0)
    rate = recipe.sgd_learning_rate * (1 - momentum) if name == "sgd" else recipe.learning_rate
    chosen = mine.learning_rate or theirs.learning_rate or rate
    return Steps(
        local_epochs=own.local_epochs or shared.local_epochs or recipe.local_epochs,
        batch_size=own.batch_size or shared.batch_size or recipe.batch_size,
        optimizer=name,
        learning_rate=chosen,
        relative_rate=chosen / rate,
        weight_decay=_first(mine.weight_decay, theirs.weight_decay, default=0.01 if name == "adamw" else 0.0),
        betas=(_first(mine.beta1, theirs.beta1, default=0.9), _first(mine.beta2, theirs.beta2, default=0.999)),
        momentum=momentum,
    )


def _first(*values: _T | None, default: _T) -> _T:
    return next((value for value in values if value is not None), default)

"""How an experiment trains. A field that is left out takes the preset's default."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document, one_of
from fedwright.api.catalog import MODEL_PATTERN, STRATEGIES
from fedwright.api.planning.recipe import ScheduleName
from fedwright.api.resources.task import SPECS

OptimizerName = Literal["adamw", "adam", "sgd"]
Selection = Annotated[str, one_of([*(spec.selection for spec in SPECS), "loss"])]


class Model(Document):
    """The network, and its first weights."""

    name: str = Field("resnet18", max_length=128, pattern=MODEL_PATTERN)
    """A built-in model (`fedwright models` lists them), `timm/<architecture>`, or `plugin/<entry point>`."""
    pretrained: bool | None = None
    """Start from ImageNet weights, which the server fetches. The default is true for a model that has them."""
    weights: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """A safetensors file of pretrained weights to use instead of the model hub's: an `s3://` URL, read with the
    storage credentials, or in `fedwright run` also a path."""


class Strategy(Document):
    """How the sites' models become one."""

    name: str = Field("fedavg", max_length=32, json_schema_extra={"enum": [*STRATEGIES]})
    """The strategy."""
    settings: dict[Annotated[str, Field(max_length=32)], Annotated[float, Field(ge=0)]] = Field({}, max_length=8)
    """The strategy's own numbers, such as `mu`. The defaults are the published ones."""


class Optimizer(Document):
    """The sites' optimiser. Each round starts with a fresh one."""

    name: OptimizerName | None = None
    """The optimiser. The default is `adamw`, or `sgd` for a strategy that needs it."""
    learning_rate: float | None = Field(None, gt=0, le=10)
    """The peak learning rate. The default is the preset's, and lower for pretrained transformers."""
    weight_decay: float | None = Field(None, ge=0, le=1)
    """The weight decay. The default is 0.01 for `adamw`, and otherwise 0."""
    beta1: float | None = Field(None, ge=0, lt=1)
    """Adam's decay of the mean. The default is 0.9."""
    beta2: float | None = Field(None, ge=0, lt=1)
    """Adam's decay of the variance. The default is 0.999."""
    momentum: float | None = Field(None, ge=0, lt=1)
    """SGD's momentum. The default is 0."""


class Schedule(Document):
    """How the learning rate moves over the whole run."""

    name: ScheduleName
    """`cosine` and `linear` fall to zero; `step` drops tenfold at a half and at three quarters of the run;
    `oneCycle` rises from a twenty-fifth of the rate over the first 30%, then falls along a cosine."""
    warmup: float | None = Field(None, ge=0, lt=1)
    """The share of the run over which the rate rises first. The default is 0, or 0.3 for `oneCycle`."""


class SiteTraining(Document):
    """The settings that may differ between sites."""

    local_epochs: int | None = Field(None, ge=1, le=1000)
    """Passes over a site's training images in each round."""
    batch_size: int | None = Field(None, ge=2, le=4096)
    """The most images in a step. An epoch is cut into equal batches, so the last is never a stub."""
    optimizer: Optimizer = Optimizer()
    """The optimiser."""


class Training(SiteTraining):
    """The training settings."""

    rounds: int | None = Field(None, ge=1, le=10_000)
    """The most rounds to train."""
    schedule: Schedule | None = None
    """The learning rate's schedule."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` weighs each class by the inverse of its share of the site's training images."""
    selection: Selection | None = None
    """The validation figure that rounds are compared by: `loss`, or the task kind's own, which is its default unless
    its head says otherwise. Loss is also used when any site's figure is undefined. The last round is kept unless
    another beats it beyond noise."""
    patience: int | None = Field(None, ge=0, le=10_000)
    """Stop after this many rounds without a better validation figure or loss; 0 never stops early."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` computes in bfloat16 where the hardware has it. Weights are always float32."""
    compression: Literal["none", "float16"] = "none"
    """`float16` sends parameters in half the bytes, both ways. They are still trained and stored as float32."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the first weights, the order of images and the augmentation. It never moves a patient's split."""

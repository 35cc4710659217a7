"""What an experiment asks for to protect its patients, and what that has cost."""

from typing import Literal

from pydantic import Field

from fedwright.api.base import Document

Layers = Literal["head", "norms", "all"]


class Differential(Document):
    """DP-SGD at every site. The guarantee is for one image, over everything that the experiment trains."""

    epsilon: float = Field(ge=0.05, le=1000)
    """The most that the experiment may spend at each site."""
    delta: float = Field(1e-5, ge=1e-12, le=0.01)
    """The chance that the bound fails. Keep it well below one over a site's images."""
    clip_norm: float = Field(1.0, ge=1e-6, le=1e6)
    """The longest that one image's gradient may be. The noise grows with it, so it does not change epsilon."""
    max_images_per_patient: int | None = Field(None, ge=1, le=1000)
    """Trains on no more of one patient's images than this, which gives a bound for a whole patient too."""
    layers: Layers | None = None
    """What trains: the `head`, also the normalisation layers (`norms`), or `all`. Every weight that trains gets noise.
    The default is `head` for a pretrained model, and `all` for a random start."""


class Privacy(Document):
    """Both are off by default."""

    secure_aggregation: bool = False
    """Sites mask their updates, so that the server learns only their sum. It needs three sites, all in every round."""
    differential: Differential | None = None
    """Bounds what the model can reveal of any one image."""


class NoisySteps(Document):
    """Steps of DP-SGD, as an accountant takes them."""

    noise_multiplier: float = Field(gt=0)
    """The noise's standard deviation, in units of `clipNorm`."""
    sample_rate: float = Field(gt=0, le=1)
    """Each image's chance of being in a step."""
    steps: int = Field(ge=1, le=10**15)


class Spent(Document):
    """The differential privacy that an experiment has used up at one site so far."""

    epsilon: float = Field(ge=0, le=1e6)
    delta: float = Field(gt=0, lt=1)
    patient_epsilon: float | None = Field(None, ge=0)
    """The bound for all of one patient's images together, at the same delta, given `maxImagesPerPatient`."""
    history: list[NoisySteps] = Field([], max_length=20_000)
    """All that is needed to work epsilon out again."""


class Cap(Document):
    """What all experiments together may spend on one data set."""

    epsilon: float = Field(gt=0, le=1e6)
    """The most epsilon."""
    delta: float = Field(1e-4, gt=0, lt=1)
    """The most delta."""

"""What an experiment asks for to protect its patients, and what that has cost."""

from pydantic import Field

from fedwright.api.base import Document


class Differential(Document):
    """DP-SGD at every site. The guarantee is for one image, over everything that the experiment trains."""

    epsilon: float = Field(gt=0, le=1000)
    """The most that the experiment may spend at each site."""
    delta: float = Field(1e-5, gt=0, lt=1)
    """The chance that the bound fails. Keep it well below one over a site's images."""


class Privacy(Document):
    """Both are off by default."""

    secure_aggregation: bool = False
    """Sites mask their updates, so that the server learns only their sum. It needs three sites, all in every round."""
    differential: Differential | None = None
    """Bounds what the model can reveal of any one image."""


class Spent(Document):
    """The differential privacy that an experiment has used up at one site so far."""

    epsilon: float = Field(ge=0, le=1e6)
    delta: float = Field(gt=0, lt=1)


class Cap(Document):
    """What all experiments together may spend on one data set."""

    epsilon: float = Field(gt=0, le=1e6)
    """The most epsilon."""
    delta: float = Field(1e-4, gt=0, lt=1)
    """The most delta."""

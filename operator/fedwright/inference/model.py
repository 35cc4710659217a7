"""A stored model, loaded from its one file."""

from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from fedwright.api.card import METADATA_KEY, ModelCard
from fedwright.errors import InputError
from fedwright.models import weights
from fedwright.models.build import build
from fedwright.models.network import channels_last
from fedwright.strategies import site_half
from fedwright.tasks import create_task
from fedwright.tasks.view import View

_FILE = "model.safetensors"


class Classifier(nn.Module):
    """From decoded bytes to class probabilities, and the network's own output."""

    def __init__(self, card: ModelCard, network: nn.Module) -> None:
        super().__init__()
        self.card, self.network, self.view = card, network, View(card.preprocessing)
        self.task = create_task(card.head, card.anb_standard)

    def forward(self, pixels: Tensor, extents: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(self.view(pixels, extents))
        return self.task.logits(output, self.card.angle_error).softmax(1), output


def load_model(path: Path) -> Classifier:
    """`path` is a model file, or a result folder that holds one."""
    path = path / _FILE if path.is_dir() else path
    card, tensors = _read(path)
    if not card.complete:
        raise InputError(
            f"{path} is incomplete: {card.strategy} keeps part of the model private at each site. Predict with a "
            f"site's own model, experiments/<uid>/{_FILE} on its state volume (after `fedwright run`, below "
            "sites/<name>/ in the output folder)"
        )
    network, strategy = (
        build(card.model, card.head, len(card.classes), card.preprocessing.size),
        site_half(card.strategy),
    )
    strategy.adapt(network)
    module = strategy.personalize(network) if card.site else network
    try:
        weights.fill(module.state_dict(), tensors)
    except ValueError as error:
        raise InputError(f"{path} does not hold the {card.model} that its metadata names: {error}") from error
    return channels_last(Classifier(card, module).eval())


def _read(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    if not path.is_file():
        raise InputError(f"there is no model at {path}; give the {_FILE} of a finished experiment")
    try:
        with safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in list(file.keys())}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a readable safetensors file ({error}); fetch the model again") from error
    if METADATA_KEY not in metadata:
        raise InputError(f"{path} has no fedwright metadata, so its classes are unknown; give an experiment's {_FILE}")
    try:
        return ModelCard.model_validate_json(metadata[METADATA_KEY]), tensors
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path}'s metadata ({field}) is damaged or from a newer release; upgrade fedwright") from None

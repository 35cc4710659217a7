"""Fetching pretrained weights. Only the server does this; sites get them as the first global model."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load

from fedwright.api.resources.training import Model
from fedwright.common.errors import InputError
from fedwright.models.build import Weights, hub_repository
from fedwright.storage import read_url

_HUB_FILE = "model.safetensors"


def fetch(model: Model, credentials: Path | None, base: Path) -> Weights | None:
    """The weights that `model` starts from, or None for a random start."""
    if model.weights:
        data = read_url(model.weights if "://" in model.weights else str(base / model.weights), credentials)
    elif model.pretrained is False:
        return None
    elif repository := hub_repository(model.name):
        data = _download(model.name, repository)
    elif model.pretrained:
        raise InputError(
            f"spec.model.pretrained: {model.name} has no ImageNet weights on the model hub; point model.weights at a "
            "safetensors file of them, or set pretrained: false",
            reason="WeightsUnavailable",
        )
    else:
        return None
    source = model.weights or f"the model hub's file for {model.name}"
    try:
        weights = load(data)
    except SafetensorError as error:
        raise InputError(
            f"spec.model.weights: {source} is not a safetensors file ({error}); pickled .pth files are never "
            "read, so convert it with safetensors.torch.save_file",
            reason="WeightsUnusable",
        ) from error
    if not weights:  # timm would take that as leave to download its own
        raise InputError(f"spec.model.weights: {source} holds no tensors; save it again", reason="WeightsUnusable")
    return weights


def _download(name: str, repository: str) -> bytes:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, _HUB_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _HUB_FILE)).read_bytes()
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(
            f"spec.model.pretrained: the server cannot fetch {name}'s ImageNet weights ({type(error).__name__}). "
            f"Download https://huggingface.co/{repository}/resolve/main/{_HUB_FILE} elsewhere and point "
            "model.weights at it (an s3:// URL, or a path for `fedwright run`), or set pretrained: false",
            reason="WeightsUnavailable",
        ) from error

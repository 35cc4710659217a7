"""The registry of strategies and models. It imports no torch, so the operator and the CRD generator can read it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from fedwright.api.planning import timm_models
from fedwright.api.planning.timm_models import Scaling, Traits
from fedwright.common.errors import InputError
from fedwright.tasks import kind_with

Output = Literal["logits", "values", "maps"]
"""What a head gives: the logits of one choice among classes, numbers that stand alone, or something that it reads off
the encoder's feature maps."""
ANY_OUTPUT: tuple[Output, ...] = ("logits", "values", "maps")
_FROM_POOLED_FEATURES: tuple[Output, ...] = ("logits", "values")

HALF_RANGE: Scaling = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
IMAGENET: Scaling = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Setting:
    """A number under `strategy.settings`: at least 0, and at most `maximum`."""

    default: float
    meaning: str
    maximum: float = 1e6


@dataclass(frozen=True)
class StrategyEntry:
    summary: str
    """One sentence for the reference page. The code is `fedwright.strategies.<name, with _ for ->`."""
    settings: dict[str, Setting] = field(default_factory=dict)
    outputs: tuple[Output, ...] = ("logits",)
    """Of the heads that it can train."""
    aggregates: bool = False
    """Whether it has a server half. The server imports only such modules, and they import torch lazily."""
    needs_batch_norm: bool = False
    needs_plain_sgd: bool = False
    local_only: bool = False
    least_sites: int = 1
    """How many sites must answer in a round."""
    masking: bool = False
    """Whether it works under secure aggregation, where its server gets one upload: the sites' weighted mean."""
    differential_privacy: bool = False
    """Whether its site half learns from the images through nothing but the clipped and noisy gradient."""


@dataclass(frozen=True)
class ModelEntry:
    factory: str
    """`module:function` below `fedwright.models`."""
    hub: str | None = None
    """The Hugging Face repository of its ImageNet weights, if they are published as safetensors."""
    batch_norm: bool = True
    outputs: tuple[Output, ...] = _FROM_POOLED_FEATURES
    """Of the heads that it can carry."""
    image_size: int | None = None
    """The input size that it was designed for, where the preset's would not do."""
    min_image_size: int = 32
    patch: int = 1
    """What the image's side must be a multiple of."""
    scaling: Scaling | None = IMAGENET
    """Of the pixels that its published weights were trained on, if there are any."""
    keeps_scaling: bool = False
    """Whether it has that scaling from a random start too."""


_MRI = {"mu": Setting(100.0, "weight of the contrastive term")}

STRATEGIES: dict[str, StrategyEntry] = {
    "fedavg": StrategyEntry(
        "Averages the sites' models, weighted by their training images.",
        outputs=ANY_OUTPUT,
        masking=True,
        differential_privacy=True,
    ),
    "fedprox": StrategyEntry(
        "Pulls each site towards the global model.",
        {"mu": Setting(1.0, "weight of the proximal term")},
        outputs=ANY_OUTPUT,
        masking=True,
        differential_privacy=True,
    ),
    "fedsr": StrategyEntry(
        "Learns a simple, probabilistic representation that carries over between sites.",
        {"norm": Setting(0.01, "weight of the representation's norm"), "kl": Setting(0.001, "weight of the KL term")},
        masking=True,
    ),
    "fedmri": StrategyEntry(
        "Shares the encoder and keeps each site's head private.",
        _MRI,
        outputs=ANY_OUTPUT,
        aggregates=True,
        differential_privacy=True,
    ),
    "fedmri-exact": StrategyEntry(
        "FedMRI with every site's weights handed to the others.",
        _MRI,
        outputs=ANY_OUTPUT,
        aggregates=True,
        local_only=True,
        differential_privacy=True,
    ),
    "apfl": StrategyEntry(
        "Mixes the global model with a private one, and learns the mixture.",
        {
            "alpha": Setting(0.5, "the private model's first share", 1.0),
            "alphaRate": Setting(0.0, "the share's step size; 0 follows the learning rate"),
        },
        masking=True,
        differential_privacy=True,
    ),
    "fedbn": StrategyEntry(
        "Keeps every BatchNorm layer private.", outputs=ANY_OUTPUT, needs_batch_norm=True, masking=True
    ),
    "fedavgm": StrategyEntry(
        "Adds momentum at the server.",
        {"momentum": Setting(0.9, "the server's momentum", 1.0), "serverRate": Setting(1.0, "the server's step size")},
        outputs=ANY_OUTPUT,
        aggregates=True,
        masking=True,
        differential_privacy=True,
    ),
    "fedadam": StrategyEntry(
        "Runs Adam at the server.",
        {
            "serverRate": Setting(0.01, "the server's step size"),
            "beta1": Setting(0.9, "decay of the mean", 1.0),
            "beta2": Setting(0.99, "decay of the variance", 1.0),
            "tau": Setting(0.001, "added to the denominator"),
        },
        outputs=ANY_OUTPUT,
        aggregates=True,
        masking=True,
        differential_privacy=True,
    ),
    "scaffold": StrategyEntry(
        "Corrects each site's drift with control variates.",
        outputs=ANY_OUTPUT,
        aggregates=True,
        needs_plain_sgd=True,
        masking=True,
        differential_privacy=True,
    ),
    "ditto": StrategyEntry(
        "Trains a private model that is pulled towards the global one.",
        {"lambda": Setting(0.1, "the pull's weight")},
        outputs=ANY_OUTPUT,
        masking=True,
        differential_privacy=True,
    ),
    "median": StrategyEntry(
        "Takes each weight's median over the sites.",
        outputs=ANY_OUTPUT,
        aggregates=True,
        least_sites=3,
        differential_privacy=True,
    ),
    "trimmed-mean": StrategyEntry(
        "Averages each weight over the sites, without its highest and lowest values.",
        {"trim": Setting(0.2, "the share of sites cut from each end, at least one", 0.5)},
        outputs=ANY_OUTPUT,
        aggregates=True,
        least_sites=3,
        differential_privacy=True,
    ),
}

_DENSENET = "timm/densenet121.tv_in1k"

MODELS: dict[str, ModelEntry] = {
    "resnet18": ModelEntry("resnet:resnet18", "timm/resnet18.tv_in1k", outputs=ANY_OUTPUT),
    "vit": ModelEntry("vit:vit", batch_norm=False, patch=8, scaling=None),
    "densenet121": ModelEntry("densenet:plain", _DENSENET, outputs=ANY_OUTPUT),
    "densenet121-ca": ModelEntry("densenet:channel_attention", _DENSENET, outputs=ANY_OUTPUT),
    "densenet121-sa": ModelEntry("densenet:spatial_attention", _DENSENET, outputs=ANY_OUTPUT),
    "densenet121-se": ModelEntry("densenet:squeeze_excitation", _DENSENET, outputs=ANY_OUTPUT),
    "densenet121-sa-se": ModelEntry("densenet:spatial_then_squeeze", _DENSENET, outputs=ANY_OUTPUT),
    "densenet121-spp": ModelEntry("densenet:pyramid_pooling", _DENSENET),
    "vgg11-bn": ModelEntry("classic:vgg11_bn"),
    "shufflenet": ModelEntry("classic:shufflenet"),
    "inception-v3": ModelEntry(
        "classic:inception_v3",
        "timm/inception_v3.tv_in1k",
        image_size=299,
        min_image_size=75,
        scaling=HALF_RANGE,
        keeps_scaling=True,
    ),
    "alexnet": ModelEntry("classic:alexnet", batch_norm=False, min_image_size=63),
    "convmixer": ModelEntry("convmixer:convmixer", scaling=None),
}

_LEAST_SIZE = 32

TIMM_PREFIX = "timm/"
PLUGIN_PREFIX = "plugin/"
MODEL_PATTERN = rf"^({'|'.join(MODELS)}|({TIMM_PREFIX}|{PLUGIN_PREFIX})[A-Za-z0-9][A-Za-z0-9_.-]*)$"


def require_fit(name: str, head: str, image_size: int) -> None:
    """Refuse a model that is known, without building it, not to take this head or image size."""
    entry, kind = MODELS.get(name), kind_with(head).spec
    unlisted = ANY_OUTPUT if name.startswith(TIMM_PREFIX) else _FROM_POOLED_FEATURES
    if kind.output not in (entry.outputs if entry else unlisted):
        fix = f", or {kind.other_head}" if kind.other_head else ""
        raise InputError(f"spec.model.name: {name} cannot carry {kind.head_title}; use resnet18{fix}")
    if entry:
        require_whole_patches(name, image_size)


def traits(name: str) -> Traits:
    """Nothing is known of a plugin's model, or of one that timm has gained since its table was written."""
    if entry := MODELS.get(name):
        return Traits("batchNorm", entry.patch, entry.scaling)
    listed = timm_models.traits(name.removeprefix(TIMM_PREFIX)) if name.startswith(TIMM_PREFIX) else None
    return listed or Traits("batchNorm", 1, None)


def is_published(name: str) -> bool:
    """Whether the model hub has weights for it, as it has for nearly all that timm gains."""
    if name.startswith(TIMM_PREFIX):
        listed = timm_models.traits(name.removeprefix(TIMM_PREFIX))
        return listed is None or listed.scaling is not None
    return name in MODELS and MODELS[name].hub is not None


def whole_patches(name: str, image_size: int) -> int:
    """The nearest size that the model sees all of."""
    patch = traits(name).patch
    return max(round(image_size / patch), math.ceil(_LEAST_SIZE / patch)) * patch


def require_whole_patches(name: str, image_size: int) -> None:
    if image_size % (patch := traits(name).patch):
        raise InputError(
            f"spec.task.imageSize: {name} needs a multiple of {patch}, such as {whole_patches(name, image_size)}, "
            "since it would ignore what is left over of its patches"
        )

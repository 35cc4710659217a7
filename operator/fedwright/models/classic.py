"""The cephalogram paper's torchvision baselines."""

from torch import nn
from torchvision import models

OPTIONAL_LAYERS = ("AuxLogits.",)
"""Inception's auxiliary head, which its ImageNet weights may hold."""


def vgg11_bn(classes: int, image_size: int) -> nn.Module:
    return _torchvision("vgg11_bn", classes)


def alexnet(classes: int, image_size: int) -> nn.Module:
    return _torchvision("alexnet", classes)


def shufflenet(classes: int, image_size: int) -> nn.Module:
    return _torchvision("shufflenet_v2_x1_0", classes)


def inception_v3(classes: int, image_size: int) -> nn.Module:
    return _torchvision("inception_v3", classes, aux_logits=False, transform_input=False, init_weights=False)


def _torchvision(name: str, classes: int, **options: bool) -> nn.Module:
    model: nn.Module = models.get_model(name, num_classes=classes, **options)
    return model

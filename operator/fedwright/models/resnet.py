"""ResNet."""

import torchvision
from torch import nn


def resnet18(classes: int, image_size: int) -> nn.Module:
    model: nn.Module = torchvision.models.resnet18(num_classes=classes)
    return model


def stages(model: torchvision.models.ResNet) -> list[nn.Module]:
    stem = nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool, model.layer1)
    return [stem, model.layer2, model.layer3, model.layer4]

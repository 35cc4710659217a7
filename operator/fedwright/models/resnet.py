"""ResNet18 (He et al., 2016), with torchvision's names and first weights. Importing torchvision takes over a second."""

import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = width // before
        shortcut = [nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.conv1, self.bn1 = nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return change.add_(self.downsample(maps)).relu_()


class ResNet18(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        # Pooling before the ReLU gives the same values and gradients, for a quarter of the ReLU's work.
        maps = self.layer1(self.relu(self.maxpool(self.bn1(self.conv1(images)))))
        maps = self.layer4(self.layer3(self.layer2(maps)))
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(maps, 1).flatten(1))
        return logits


def resnet18(classes: int, image_size: int) -> nn.Module:
    return ResNet18(classes)


def stages(model: ResNet18) -> list[nn.Module]:
    stem = nn.Sequential(model.conv1, model.bn1, model.maxpool, model.relu, model.layer1)
    return [stem, model.layer2, model.layer3, model.layer4]

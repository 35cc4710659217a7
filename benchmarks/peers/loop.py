"""The papers' training loop: float32, and a DataLoader that decodes and augments the files in every epoch."""

import random
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import transforms as T
from torchvision.models.resnet import BasicBlock, ResNet

from benchmarks.peers.work import Scan

BATCH, LEARNING_RATE = 32, 5e-4
_RESIZE = T.Resize((128, 128), T.InterpolationMode.BICUBIC)
_AUGMENT = [
    T.RandomApply([T.ElasticTransform([28.0, 30.0], [3.5, 4.0])], 0.3),
    T.RandomAffine(4.6, (0.03, 0.03), (0.98, 1.02)),
    T.RandomHorizontalFlip(0.25),
]
_SCALE = [T.Grayscale(3), T.ToTensor(), T.Normalize([0.5] * 3, [0.5] * 3)]


class Net(ResNet):
    """ResNet18 with two classes. FLARE builds its server's model from a class's name."""

    def __init__(self, start: str | None = None) -> None:
        super().__init__(BasicBlock, [2, 2, 2, 2], num_classes=2)
        if start:
            self.load_state_dict(load_file(start))


class _Scans(torch.utils.data.Dataset):
    def __init__(self, scans: list[Scan], *, augment: bool) -> None:
        self._scans, self._transform = scans, T.Compose([_RESIZE, *(_AUGMENT if augment else []), *_SCALE])

    def __len__(self) -> int:
        return len(self._scans)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path, label = self._scans[index]
        return self._transform(Image.open(path).convert("L")), label


@torch.no_grad()
def probabilities(model: nn.Module, scans: list[Scan]) -> Tensor:
    """Of the second class."""
    batches = torch.utils.data.DataLoader(_Scans(scans, augment=False), BATCH)
    return torch.cat([model.eval()(images).softmax(1)[:, 1] for images, _ in batches])


def nudge(model: nn.Module) -> None:
    """Stands in for training. Flower stores tensors by hash, so it would not upload any that came back unchanged."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += random.uniform(1e-4, 1e-3)


def site_round(
    model: nn.Module, received: Mapping[str, Tensor], scans: dict[str, list[Scan]] | None, seed: int
) -> dict[str, float]:
    """Validate the received model and train it for an epoch, in one exchange. Returns what the server needs."""
    model.load_state_dict(received)
    if scans is None:
        nudge(model)
        return {"num-examples": 1}
    torch.manual_seed(seed)
    labels = torch.tensor([label for _, label in scans["validation"]], dtype=torch.float32)
    validation = F.binary_cross_entropy(probabilities(model, scans["validation"]), labels).item()
    data = _Scans(scans["train"], augment=True)
    optimizer = torch.optim.AdamW(model.train().parameters(), LEARNING_RATE)
    for images, classes in torch.utils.data.DataLoader(data, BATCH, shuffle=True, drop_last=len(data) % BATCH == 1):
        optimizer.zero_grad()
        F.cross_entropy(model(images), classes).backward()
        optimizer.step()
    return {"num-examples": len(data), "validation-loss": validation}

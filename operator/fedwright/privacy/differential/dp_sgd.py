"""DP-SGD (Abadi et al., 2016). Only a run with differential privacy imports this module, and with it Opacus."""

import warnings
from collections.abc import Mapping

import numpy as np
import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from fedwright.api.planning.plan import Run
from fedwright.api.resources.privacy import NoisySteps
from fedwright.common.errors import SiteCode, SiteError
from fedwright.models.network import Network
from fedwright.privacy.differential import entropy
from fedwright.strategies.fedavg import Learner
from fedwright.tasks.interface.objective import Batch, Objective
from fedwright.training.device import Device, untuned
from fedwright.training.images import Images, Indices
from fedwright.training.trainer import Trainer

# A step's images go through in parts, since each has a whole gradient of its own: the most images and bytes in one.
_CPU_PART, _GPU_PART = (16, 256 << 20), (256, 2 << 30)
_NOISE_BLOCK = 1 << 18  # weights whose noise is drawn at once, few enough to stay in cache


class _ImageLoss(nn.Module):
    """A strategy's loss as a function of the weights, for a batch of one image."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.network, self.predictor, self.loss = learner.network, learner.predictor, learner.loss
        self.trained = {name: p for name, p in self.named_parameters() if p.requires_grad}
        names = {parameter: name for name, parameter in self.trained.items()}
        # Each place once: torch's own tying does not restore the weights of a layer that goes by two names.
        self._places = {
            place: names[parameter]
            for prefix, layer in self.named_modules()
            for place, parameter in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
            if parameter in names
        }

    def at(self, weights: Mapping[str, Tensor], image: Batch) -> Tensor:
        placed = {place: weights[name] for place, name in self._places.items()}
        value: Tensor = torch.func.functional_call(self, placed, (image,), tie_weights=False)
        return value

    def forward(self, image: Batch) -> Tensor:
        return self.loss(Batch(image.images[None], {name: each[None] for name, each in image.targets.items()}))


class _Mechanism(DPOptimizer):  # type: ignore[misc]
    """Opacus clips and sums. Its noise would come from torch's generator, whose state can be worked out."""

    def add_noise(self) -> None:
        deviation = self.noise_multiplier * self.max_grad_norm
        for parameter in self.params:
            total = parameter.summed_grad
            if total is None:  # a step that drew no image is noise alone
                total = parameter.new_zeros(parameter.shape)
            flat = total.reshape(-1)
            for block in flat.split(_NOISE_BLOCK):
                block.add_(entropy.normal_like(block), alpha=deviation)  # in float64; only the sum is rounded
            # By the expected size, since the true one tells whether an image was drawn.
            mean = torch.empty_like(parameter)
            parameter.grad = torch.div(flat.view(mean.shape), self.expected_batch_size, out=mean)


class PrivateTrainer(Trainer):
    """The images reach the weights only through clipped, noisy sums. Batches vary in size, so there is no graph."""

    def __init__(
        self,
        run: Run,
        site: str,
        network: Network,
        objective: Objective,
        strategy: type[Learner],
        images: Images,
        device: Device,
        noise: float,
    ) -> None:
        super().__init__(run, site, network, objective, strategy, images, device, graphs=False)
        assert run.differential is not None
        self.augment.draw = entropy.uniform_like
        rate, steps = 1 / self.steps_per_epoch, self.steps_per_epoch * self.steps.local_epochs
        self.cost = NoisySteps(noise_multiplier=noise, sample_rate=rate, steps=steps)
        """Of one round."""
        self._image_loss = _ImageLoss(self.learner)
        self._trained = self._image_loss.trained
        self._only_head = run.adaptation == "head"
        self._mechanism = _Mechanism(
            torch.optim.SGD(self._trained.values()),  # only lists the weights: the trainer's optimiser steps them
            noise_multiplier=noise,
            max_grad_norm=run.differential.clip_norm,
            expected_batch_size=len(self.training_rows) * rate,
        )
        most, room = _GPU_PART if device.is_gpu else _CPU_PART
        self._part = max(1, min(most, self.batch_size, room // sum(p.nbytes for p in self._trained.values())))

    def sample(self) -> Indices:
        """Poisson sampling: each image on its own."""
        return self.training_rows[
            np.flatnonzero(entropy.uniform(len(self.training_rows)).numpy() < self.cost.sample_rate)
        ]

    def _epochs(self, round: int, rates: Tensor) -> float:
        seen = 0
        for rate in rates:
            rows = self.sample()
            self.set_gradients(rows)
            self._rate.copy_(rate)
            with torch.no_grad():
                self._loss += len(rows) * self.learner.regularize()
                self._optimizer.step()
                self.learner.after_step(self._rate)
            seen += len(rows)
        return self._loss.item() / max(1, seen)

    def _split_batches(self) -> bool:
        if self._part == 1:
            return False
        self._part //= 2
        return True

    def set_gradients(self, rows: Indices) -> None:
        """Give each weight that trains its noisy mean of the images' clipped gradients."""
        self._mechanism.zero_grad(set_to_none=True)
        torch.manual_seed(entropy.seed())  # for a model's own draws, such as dropout
        for start in range(0, len(rows), self._part):
            gradients, losses = self._image_gradients(rows[start : start + self._part])
            self._loss += losses.sum()
            for name, parameter in self._trained.items():
                # No clipping bounds a NaN, which would show that its image was drawn.
                parameter.grad_sample = gradients[name].contiguous().nan_to_num_(0, 0, 0)  # type: ignore[attr-defined]
            self._mechanism.clip_and_accumulate()
        self._mechanism.add_noise()

    def _image_gradients(self, rows: Indices) -> tuple[dict[str, Tensor], Tensor]:
        """The model sees each image as a batch of its own, so none can affect another's gradient.

        Opacus's hooks take each layer's first axis for the image. A model that folds windows into that axis would then
        count one image several times.
        """

        def loss(weights: Mapping[str, Tensor], image: Batch) -> Tensor:
            with self._autocast(self._only_head):  # some layers' batched backward passes cannot mix precisions
                return self._image_loss.at(weights, image)

        batch = self.augment(*self.images.read(rows))
        each = torch.vmap(torch.func.grad_and_value(loss), (None, 0), randomness="different")
        try:
            with torch.no_grad(), untuned(), warnings.catch_warnings(action="ignore"):  # of layers that vmap loops over
                found: tuple[dict[str, Tensor], Tensor] = each(self._trained, batch)
        except RuntimeError as error:
            if not any(word in str(error) for word in ("vmap", "functorch", "transform")):
                raise
            detail = f"{self.run.model.name} cannot give one gradient per image; choose another model: {error}"
            raise SiteError(SiteCode.MODEL_UNAVAILABLE, detail) from error
        return found

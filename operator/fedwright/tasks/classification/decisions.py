"""Applying a calibration to a batch, in operations that ONNX has. `tasks/classification/calibration.py` fits it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fedwright.tasks.classification.calibration import ClassCalibration

_NEVER = -1e30


def calibrated(logits: Tensor, calibration: ClassCalibration) -> Tensor:
    """Logits of the calibrated probabilities."""
    if not calibration.curves:
        return logits
    slopes = logits.new_tensor([curve.slope for curve in calibration.curves])
    intercepts = logits.new_tensor([curve.intercept for curve in calibration.curves])
    odds = _log_odds(logits) * slopes + intercepts
    healthy = _is_class(logits, calibration.healthy)
    return torch.where(healthy, odds, (-F.softplus(-odds)).masked_fill(healthy, _NEVER).log_softmax(1))


def decide(logits: Tensor, calibration: ClassCalibration) -> Tensor:
    """The index of the predicted class, from calibrated logits."""
    weighted = logits - logits.new_tensor(calibration.shares).log() if calibration.shares else logits
    if calibration.threshold is None:
        return weighted.argmax(1)
    least = math.log(calibration.threshold) - math.log1p(-calibration.threshold)
    healthy = _is_class(logits, calibration.healthy)
    flagged = logits.masked_fill(healthy, _NEVER).logsumexp(1) - logits[:, calibration.healthy] >= least
    return torch.where(flagged, weighted.masked_fill(healthy, _NEVER).argmax(1), calibration.healthy)


def _is_class(logits: Tensor, index: Tensor | int) -> Tensor:
    return torch.arange(logits.shape[1], device=logits.device) == index


def _log_odds(logits: Tensor) -> Tensor:
    """Each class against all others. The most probable is taken apart, since its probability may round to 1."""
    log_p = logits.log_softmax(1)
    top = _is_class(logits, logits.argmax(1, keepdim=True))
    lesser = log_p.masked_fill(top, _NEVER)
    return log_p - torch.where(top, lesser.logsumexp(1, keepdim=True), torch.log1p(-lesser.exp()))

"""Arithmetic on a whole model's tensors at once, in a few kernels rather than one per tensor."""

from collections.abc import Iterable

import torch
from torch import Tensor


@torch.no_grad()
def assign(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@torch.no_grad()
def differences(tensors: Iterable[Tensor], others: list[Tensor]) -> list[Tensor]:
    return list(torch._foreach_sub(list(tensors), others))


def add_to_gradients(parameters: Iterable[Tensor], terms: list[Tensor], scale: float = 1.0) -> None:
    used = [(p.grad, term) for p, term in zip(parameters, terms, strict=True) if p.grad is not None]
    torch._foreach_add_([gradient for gradient, _ in used], [term for _, term in used], alpha=scale)


def pull_towards(parameters: list[Tensor], anchors: list[Tensor], weight: float) -> Tensor:
    """Add the gradient of (weight / 2) ‖parameters − anchors‖², and return that penalty."""
    gaps = differences(parameters, anchors)
    add_to_gradients(parameters, gaps, weight)
    penalty: Tensor = weight / 2 * torch.stack(torch._foreach_norm(gaps)).square().sum()
    return penalty


def pull_towards_l1(parameters: list[Tensor], anchors: list[Tensor], weight: Tensor) -> Tensor:
    """Add the gradient of weight × ‖parameters − anchors‖₁, and return that penalty."""
    gaps = differences(parameters, anchors)
    penalty = weight * l1_norm(gaps)
    torch._foreach_sign_(gaps)
    torch._foreach_mul_(gaps, weight)
    add_to_gradients(parameters, gaps)
    return penalty


def l1_norm(tensors: list[Tensor]) -> Tensor:
    if not tensors[0].is_cpu:
        return torch.stack(torch._foreach_norm(tensors, 1)).sum()
    return torch.stack([tensor.abs().sum() for tensor in tensors]).sum()  # the CPU's L1 norm is not vectorised

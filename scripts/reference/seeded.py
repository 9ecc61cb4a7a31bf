"""Generates tensors from named seeds, as the C++ tests do, so that the reference files need not store them."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

IMAGENET_NORMALIZATION = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
HALF_NORMALIZATION = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
TARGETS = torch.tensor([0, 2])
Normalization = tuple[tuple[float, ...], tuple[float, ...]]


def create_seeded_tensor(name: str, shape: Iterable[int]) -> torch.Tensor:
    """Returns uniform values in [-0.5, 0.5), seeded by `name`. Must match tests/support/seeded_tensors.hpp."""
    seed = 0
    for byte in name.encode():
        seed = (seed * 131 + byte) % 2147483647
    return torch.rand(tuple(shape), generator=torch.Generator().manual_seed(seed)) - 0.5


def create_images(name: str, image_size: int, normalization: Normalization = HALF_NORMALIZATION) -> torch.Tensor:
    """Returns two normalized grayscale noise images, with shape (2, 3, image_size, image_size)."""
    mean, std = (torch.tensor(values).view(1, 3, 1, 1) for values in normalization)
    return (create_seeded_tensor(name, (2, 1, image_size, image_size)) + 0.5 - mean) / std


def to_rounded_list(tensor: torch.Tensor) -> list[float]:
    """Returns the flattened values, rounded to 7 significant digits."""
    return [float(f"{value:.7g}") for value in tensor.flatten().tolist()]


def summarize_gradients(model: torch.nn.Module, get_group_name: Callable[[str], str]) -> dict[str, list[float]]:
    """Returns, for each parameter group, the gradient's L2 norm and its dot product with seeded noise."""
    sums: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros(2, dtype=torch.float64))
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None
        gradient = parameter.grad.double()
        probe = create_seeded_tensor("probe " + name, gradient.shape)
        sums[get_group_name(name)] += torch.stack([gradient.square().sum(), (gradient * probe).sum()])
    return {
        group_name: to_rounded_list(torch.stack([group_sums[0].sqrt(), group_sums[1]]))
        for group_name, group_sums in sums.items()
    }


def write_reference(file_name: str, reference: dict[str, Any]) -> None:
    # The substitution collapses each innermost list to one line.
    text = re.sub(r"\[[^\[\]{}]*\]", lambda match: json.dumps(json.loads(match[0])), json.dumps(reference, indent=1))
    (Path(__file__).parents[2] / "tests/reference" / file_name).write_text(text + "\n")

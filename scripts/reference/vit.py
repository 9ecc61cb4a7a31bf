"""Writes tests/reference/vit.json: the outputs of timm, torchvision and transformers for ViTs with seeded weights.

Weights and images are not stored. This script and the C++ tests both draw them from torch.rand with the same seeds.
"""

import re
import tempfile
from typing import Any

import timm
import torch
import torchvision
import transformers
from safetensors.torch import load_file, save_file
from seeded import (
    IMAGENET_NORMALIZATION,
    TARGETS,
    create_images,
    create_seeded_tensor,
    summarize_gradients,
    to_rounded_list,
    write_reference,
)

TIMM_NAMES = {
    "vit_ti_16": "vit_tiny_patch16_224",
    "vit_s_16": "vit_small_patch16_224",
    "vit_b_16": "vit_base_patch16_224",
    "vit_b_32": "vit_base_patch32_224",
    "vit_l_16": "vit_large_patch16_224",
    "vit_l_32": "vit_large_patch32_224",
}


def create_seeded_weights(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    def create_weight(name: str, shape: torch.Size) -> torch.Tensor:
        is_norm_weight = len(shape) == 1 and name.endswith("weight")
        return 0.1 * create_seeded_tensor(name, shape) + (1 if is_norm_weight else 0)

    return {name: create_weight(name, tensor.shape) for name, tensor in tensors.items()}


def wildcard_block_index(name: str) -> str:
    return re.sub(r"(?<=[._])\d+(?=\.)", "N", name, count=1)


def create_seeded_timm_model(name: str, image_size: int, **options: Any) -> torch.nn.Module:
    model: torch.nn.Module = timm.create_model(TIMM_NAMES[name], img_size=image_size, num_classes=3, **options)
    model.load_state_dict(create_seeded_weights(model.state_dict()))
    return model


def train_ten_steps(model: torch.nn.Module, optimizer: torch.optim.Optimizer, clip_norm: float = 0) -> list[float]:
    """Returns the loss of each step. A `clip_norm` of 0 disables gradient clipping."""
    losses = []
    for step in range(10):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(create_images(f"step {step}", 64)), TARGETS)
        loss.backward()
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
        optimizer.step()
        losses.append(loss.detach())
    return to_rounded_list(torch.stack(losses))


def build_architecture_reference(name: str) -> dict[str, Any]:
    model = create_seeded_timm_model(name, 64)
    logits = model(create_images("images", 64))
    torch.nn.functional.cross_entropy(logits, TARGETS).backward()
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "logits": to_rounded_list(logits),
        "gradients": summarize_gradients(model, wildcard_block_index),
        "losses": train_ten_steps(model, torch.optim.AdamW(model.parameters(), lr=2e-5, weight_decay=50)),
    }


def build_optimizer_reference() -> dict[str, list[float]]:
    adam_model, sgd_model, clipped_model = (create_seeded_timm_model("vit_ti_16", 64) for _ in range(3))
    return {
        "adam": train_ten_steps(adam_model, torch.optim.Adam(adam_model.parameters(), lr=2e-5, weight_decay=0.1)),
        "sgd": train_ten_steps(
            sgd_model, torch.optim.SGD(sgd_model.parameters(), lr=1e-3, weight_decay=0.1, momentum=0.9)
        ),
        "clipped": train_ten_steps(clipped_model, torch.optim.SGD(clipped_model.parameters(), lr=1e-2), clip_norm=0.5),
    }


def describe_checkpoint(weights: dict[str, torch.Tensor], logits: torch.Tensor) -> dict[str, Any]:
    return {
        "shapes": {wildcard_block_index(name): list(tensor.shape) for name, tensor in weights.items()},
        "logits": to_rounded_list(logits),
    }


# The next three functions cover each library's checkpoint format. Each saves a ViT-Ti/16 at 64 px and runs it at 96 px,
# with that library's interpolation of the position embeddings.


def build_timm_reference() -> dict[str, Any]:
    model = create_seeded_timm_model("vit_ti_16", 64, dynamic_img_size=True, dynamic_img_pad=True)
    padded_logits = to_rounded_list(model(create_images("images", 70)))
    return describe_checkpoint(model.state_dict(), model(create_images("images", 96))) | {"logits_at_70": padded_logits}


def build_torchvision_reference() -> dict[str, Any]:
    vision_transformer = torchvision.models.vision_transformer
    source_model, resized_model = (
        vision_transformer.VisionTransformer(image_size, 16, 12, 3, 192, 768, num_classes=3) for image_size in (64, 96)
    )
    weights = create_seeded_weights(source_model.state_dict())
    resized_model.load_state_dict(vision_transformer.interpolate_embeddings(96, 16, dict(weights)))
    return describe_checkpoint(weights, resized_model(create_images("images", 96, IMAGENET_NORMALIZATION)))


def build_transformers_reference() -> dict[str, Any]:
    config_options = {
        "hidden_size": 192,
        "num_attention_heads": 3,
        "intermediate_size": 768,
        "image_size": 64,
        "num_labels": 3,
    }
    with tempfile.TemporaryDirectory() as directory:
        transformers.ViTForImageClassification(transformers.ViTConfig(**config_options)).save_pretrained(directory)
        weights = create_seeded_weights(load_file(f"{directory}/model.safetensors"))
        save_file(weights, f"{directory}/model.safetensors", {"format": "pt"})
        model = transformers.ViTForImageClassification.from_pretrained(directory)
        return describe_checkpoint(weights, model(create_images("images", 96), interpolate_pos_encoding=True).logits)


def compute_pretrained_logits() -> dict[str, list[float]]:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    logits = {
        image_size: model(create_images("images", image_size), interpolate_pos_encoding=True).logits
        for image_size in (224, 512)
    }
    return {str(image_size): to_rounded_list(values[:, ::50]) for image_size, values in logits.items()}


def main() -> None:
    reference = {
        "versions": {module.__name__: module.__version__ for module in (torch, timm, torchvision, transformers)},
        "architectures": {name: build_architecture_reference(name) for name in TIMM_NAMES},
        "optimizers": build_optimizer_reference(),
        "dialects": {
            "timm": build_timm_reference(),
            "torchvision": build_torchvision_reference(),
            "transformers": build_transformers_reference(),
        },
        "google/vit-base-patch16-224": compute_pretrained_logits(),
    }
    write_reference("vit.json", reference)


if __name__ == "__main__":
    main()

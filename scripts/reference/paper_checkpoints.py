"""Writes tests/reference/paper_checkpoints.json: the layout in which timm saves the paper's four default checkpoints.

timm writes each with seeded weights, and loads it again at another image size. If a directory is passed as the
argument, the checkpoints are kept there, for use as `model.weights`.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from seeded import create_images, create_seeded_tensor, to_rounded_list, write_reference
from timm.models._hub import save_for_hf

# The original checkpoints have a pre_logits layer, which timm now ignores. Values are
# (timm name, has_pre_logits); that layer is added to one ViT-B and one ViT-L.
CHECKPOINTS = {
    "vit_b_16": ("vit_base_patch16_224.orig_in21k", False),
    "vit_b_32": ("vit_base_patch32_224.orig_in21k", True),
    "vit_l_16": ("vit_large_patch16_224.orig_in21k", False),
    "vit_l_32": ("vit_large_patch32_224.orig_in21k", True),
}
IMAGE_SIZE = 96


def save_checkpoint(timm_name: str, has_pre_logits: bool, directory: Path) -> None:
    model = timm.create_model(timm_name, num_classes=timm.get_pretrained_cfg(timm_name).num_classes)
    if has_pre_logits:
        model.pre_logits = torch.nn.ModuleDict({"fc": torch.nn.Linear(model.embed_dim, model.embed_dim)})
    for name, tensor in model.state_dict().items():
        is_norm_weight = tensor.dim() == 1 and name.endswith("weight")
        tensor.copy_(0.1 * create_seeded_tensor(name, tensor.shape) + (1 if is_norm_weight else 0))
    save_for_hf(model, str(directory), safe_serialization=True)


def describe_checkpoint(timm_name: str, directory: Path) -> dict[str, Any]:
    file = directory / "model.safetensors"
    model = timm.create_model(
        timm_name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, img_size=IMAGE_SIZE, num_classes=0
    )
    return {
        "id": f"timm/{timm_name}",
        "config": json.loads((directory / "config.json").read_text()),
        "depth": len(model.blocks),
        "shapes": {
            re.sub(r"^blocks\.\d+", "blocks.N", name): list(tensor.shape) for name, tensor in load_file(file).items()
        },
        "features": to_rounded_list(model.eval()(create_images("images", IMAGE_SIZE))[:, ::64]),
    }


def main() -> None:
    checkpoints = {}
    with torch.no_grad(), tempfile.TemporaryDirectory() as temporary_directory:
        for name, (timm_name, has_pre_logits) in CHECKPOINTS.items():
            directory = Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory) / name
            save_checkpoint(timm_name, has_pre_logits, directory)
            checkpoints[name] = describe_checkpoint(timm_name, directory)
    versions = {module.__name__: module.__version__ for module in (torch, timm)}
    write_reference(
        "paper_checkpoints.json", {"versions": versions, "image_size": IMAGE_SIZE, "checkpoints": checkpoints}
    )


if __name__ == "__main__":
    main()

"""Applies a cxrsev classifier with timm, and prints each class's probability as CSV.

Usage: python timm_predict.py RUN_DIRECTORY IMAGE...
The images must be 8-bit. `cxrsev inspect DICOM_DIRECTORY --png OUTPUT_DIRECTORY` converts DICOM files to such images.
"""

import csv
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision import transforms

TIMM_NAMES = {
    "vit_ti_16": "vit_tiny_patch16_224",
    "vit_s_16": "vit_small_patch16_224",
    "vit_b_16": "vit_base_patch16_224",
    "vit_b_32": "vit_base_patch32_224",
    "vit_l_16": "vit_large_patch16_224",
    "vit_l_32": "vit_large_patch32_224",
    "efficientnet_v2_s": "tf_efficientnetv2_s",
    "swin_t": "swin_tiny_patch4_window7_224",
}


def load_model(run_directory: Path, model_card: dict[str, Any]) -> torch.nn.Module:
    architecture = model_card["architecture"]
    name = architecture["name"]
    if not model_card["classes"] or architecture["head_layers"] > 1 or model_card["preprocessing"].get("lung_masked"):
        sys.exit("unsupported model: expected a classifier with model.head_layers = 1 and data.lung_masked = false")
    options: dict[str, Any] = {}
    if name.startswith(("vit", "swin")):
        options["img_size"] = model_card["preprocessing"]["image_size"]
    if name.startswith("vit"):
        options["dynamic_img_pad"] = True
        options["norm_layer"] = partial(torch.nn.LayerNorm, eps=architecture["norm_epsilon"])
    model = timm.create_model(TIMM_NAMES.get(name, name), num_classes=len(model_card["classes"]), **options)
    model.load_state_dict(load_file(run_directory / "model.safetensors"))
    return model.eval()


def preprocess_image(file: str, preprocessing: dict[str, Any]) -> torch.Tensor:
    # Resizing in floating point rounds once, as cxrsev does. In 8-bit mode, Pillow rounds after each axis.
    resized_image = Image.open(file).convert("F").resize((preprocessing["resize"],) * 2, Image.Resampling.BILINEAR)
    gray_image = transforms.CenterCrop(preprocessing["image_size"])(transforms.ToTensor()(resized_image).round() / 255)
    return transforms.Normalize(preprocessing["mean"], preprocessing["std"])(gray_image.expand(3, -1, -1))


def main() -> None:
    run_directory = Path(sys.argv[1])
    model_card = json.loads((run_directory / "model.json").read_text())
    model = load_model(run_directory, model_card)
    writer = csv.writer(sys.stdout)
    writer.writerow(["id", *(f"p_{name}" for name in model_card["classes"])])
    with torch.inference_mode():
        for file in sys.argv[2:]:
            probabilities = model(preprocess_image(file, model_card["preprocessing"])[None]).softmax(1)[0]
            writer.writerow([Path(file).stem, *probabilities.tolist()])


if __name__ == "__main__":
    main()

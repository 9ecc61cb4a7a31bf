"""Prints the errors of cxrsev's logits and gradients in each CPU precision, relative to timm's in fp64.

Usage: precision.py WRITE_GRADIENTS RSNA_DIRECTORY [MODEL]...
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import snapshot_download
from peer import load_image
from peer_models import create_timm_model
from safetensors.torch import load_file, save_file

IMAGE_COUNT = 8
PRECISIONS = ["int16", "bf16", "fp32"]
HUB_IDS = {
    "vit_ti_16": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "dinov2_s": "facebook/dinov2-small",
    "vgg16": "timm/vgg16.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
    "efficientnet_b4": "timm/efficientnet_b4.ra2_in1k",
    "efficientnet_v2_s": "timm/tf_efficientnetv2_s.in21k_ft_in1k",
    "convnext_tiny": "timm/convnext_tiny.fb_in1k",
    "swin_t": "timm/swin_tiny_patch4_window7_224.ms_in1k",
}


def create_reference_model(name: str, image_size: int) -> Any:
    if name != "dinov2_s":
        return create_timm_model(name, image_size)
    model = timm.create_model("vit_small_patch14_dinov2", img_size=image_size)
    model.head = torch.nn.Linear(2 * model.embed_dim, 2)
    model.forward_head = lambda tokens, **_: model.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    return model


def compute_reference(name: str, weights: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """Returns the logits in evaluation mode, and the gradient of each parameter."""
    images = (inputs["images"] - weights.pop("pixel_mean").view(3, 1, 1)) / weights.pop("pixel_std").view(3, 1, 1)
    model = create_reference_model(name, images.shape[2]).double()
    model.load_state_dict(weights)
    with torch.no_grad():
        logits = model.eval()(images)
    torch.nn.functional.cross_entropy(model.train(bool(inputs["is_training"]))(images), inputs["targets"]).backward()
    return {"logits": logits} | {key: parameter.grad for key, parameter in model.named_parameters()}


def compute_errors(results: dict[str, Any], reference: dict[str, Any]) -> list[float]:
    """Returns the relative L2 error of the logits, and the median and the maximum of the parameters' errors."""
    # Some gradients are exactly zero, such as that of a bias before a batch norm, and have no relative error.
    min_norm = 1e-9 * max(float(tensor.norm()) for tensor in reference.values())
    errors = {
        key: float((results[key] - tensor).norm() / tensor.norm())
        for key, tensor in reference.items()
        if tensor.norm() > min_norm
    }
    logit_error, gradient_errors = errors.pop("logits"), list(errors.values())
    return [logit_error, float(np.median(gradient_errors)), float(np.max(gradient_errors))]  # NumPy propagates NaN


def measure_model(executable: str, name: str, files: list[Path], directory: Path) -> dict[str, list[float]]:
    image_size = 299 if name == "inception_v3" else 224
    inputs = {
        "images": torch.from_numpy(np.stack([load_image(str(file), image_size) for file in files]))[:, None] / 255,
        "targets": torch.arange(len(files)) % 2,
        "is_training": torch.tensor(int(name != "swin_t")),  # Swin's stochastic depth is random
    }
    save_file(inputs, directory / "inputs.safetensors")
    snapshot = Path(snapshot_download(HUB_IDS[name], allow_patterns=["model.safetensors", "*config.json"]))
    subprocess.run([executable, name, snapshot / "model.safetensors", directory], check=True)
    reference = compute_reference(name, load_file(directory / "model.safetensors"), inputs)
    return {
        precision: compute_errors(load_file(directory / f"{precision}.safetensors"), reference)
        for precision in PRECISIONS
    }


def main() -> int:
    files = sorted(Path(sys.argv[2]).glob("stage_2_train_images/*"))[:IMAGE_COUNT]
    print(f"Each cell lists {', '.join(PRECISIONS)}.\n")
    print("| Model | Logits | Gradients, median | Gradients, maximum |\n|---|---|---|---|")
    is_closer_than_bf16 = True
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[3:] or HUB_IDS:
            errors = measure_model(sys.argv[1], name, files, Path(directory))
            columns = list(zip(*errors.values(), strict=True))
            cells = [", ".join(f"{error:.1e}" for error in column) for column in columns]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
            is_closer_than_bf16 &= all(int16_error < bf16_error for int16_error, bf16_error, _ in columns)
    return 0 if is_closer_than_bf16 else 1


if __name__ == "__main__":
    sys.exit(main())

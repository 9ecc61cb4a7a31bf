"""Loads a cxrsev run as a timm model, and prepares it for the inference benchmarks.

peer_models.py fit-head RUN FILE...    fits the head; the first half of the files is negative, the rest positive
peer_models.py export RUN BATCH_SIZE   writes the model for ONNX Runtime and OpenVINO
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from inference_peer import get_exported_file, import_openvino, load_batch, read_model_card
from safetensors.torch import load_file, save_file

LOGIT_STANDARD_DEVIATION = 2
TIMM_NAMES = {
    "vit_ti_16": "vit_tiny_patch16_224",
    "vit_b_16": "vit_base_patch16_224",
    "vit_b_32": "vit_base_patch32_224",
    "vit_l_16": "vit_large_patch16_224",
    "vit_l_32": "vit_large_patch32_224",
    "efficientnet_v2_s": "tf_efficientnetv2_s",
    "swin_t": "swin_tiny_patch4_window7_224",
}


def create_timm_model(name: str, image_size: int, norm_epsilon: float = 1e-6) -> Any:
    options: dict[str, Any] = {"img_size": image_size} if name.startswith(("vit", "swin")) else {}
    if name.startswith("vit"):
        options["norm_layer"] = partial(torch.nn.LayerNorm, eps=norm_epsilon)
    return timm.create_model(TIMM_NAMES.get(name, name), num_classes=2, **options)


def load_timm_model(run_directory: Path) -> Any:
    model_card = read_model_card(run_directory)
    name, norm_epsilon = model_card["architecture"]["name"], model_card["architecture"].get("norm_epsilon", 1e-6)
    # Swin has non-persistent buffers, which would stay uninitialized on the meta device.
    with torch.device("cpu" if name == "swin_t" else "meta"):
        model = create_timm_model(name, model_card["preprocessing"]["image_size"], norm_epsilon)
    model.load_state_dict(load_file(run_directory / "model.safetensors"), assign=True)
    return model.eval()


def fit_head(run_directory: Path, *files: str) -> None:
    """Replaces the head with a least-squares fit, scaled so that the probabilities span most of (0, 1)."""
    model = load_timm_model(run_directory)
    images = torch.from_numpy(load_batch(list(files), read_model_card(run_directory)["preprocessing"]))
    with torch.no_grad():
        features = model.forward_head(model.forward_features(images), pre_logits=True).double()
        mean_features = features.mean(0)
        targets = (torch.arange(len(files)) >= len(files) // 2).double() - 0.5
        weight = torch.linalg.pinv(features - mean_features, rtol=1e-6) @ targets
        weight *= LOGIT_STANDARD_DEVIATION / (features @ weight).std()
        class_signs = torch.tensor([-0.5, 0.5])
        model.get_classifier().weight.copy_(class_signs[:, None] * weight)
        model.get_classifier().bias.copy_(class_signs * -(mean_features @ weight))
    # The parameters may be mapped from the old file, so it must not be overwritten in place.
    save_file(model.state_dict(), run_directory / "fitted.safetensors")
    (run_directory / "fitted.safetensors").replace(run_directory / "model.safetensors")


def export_model(run_directory: Path, batch_size_text: str) -> None:
    """Exports a static graph, and does the graph optimization of both runtimes ahead of time."""
    import onnxruntime

    batch_size = int(batch_size_text)
    image_size = read_model_card(run_directory)["preprocessing"]["image_size"]
    images = torch.zeros(batch_size, 3, image_size, image_size)
    onnx_file = Path("exported.onnx")
    with torch.no_grad():
        torch.onnx.export(
            load_timm_model(run_directory), (images,), onnx_file, input_names=["images"], opset_version=17, dynamo=False
        )
    session_options = onnxruntime.SessionOptions()
    session_options.optimized_model_filepath = get_exported_file(run_directory, batch_size, ".onnx")
    onnxruntime.InferenceSession(onnx_file, session_options, ["CPUExecutionProvider"])
    openvino = import_openvino()
    openvino_file = get_exported_file(run_directory, batch_size, ".xml")
    openvino.save_model(openvino.Core().read_model(onnx_file), openvino_file, compress_to_fp16=False)
    onnx_file.unlink()


if __name__ == "__main__":
    commands: dict[str, Any] = {"fit-head": fit_head, "export": export_model}
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

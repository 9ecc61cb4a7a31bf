"""Writes tests/reference/zoo.json: the outputs of timm, fvcore and pytorch-grad-cam for the nine-architecture study.

Forward and backward passes run in fp64. Each also records the relative error of timm's fp32 gradients, since a
rounding error that flips a ReLU changes the gradients of all earlier layers.
"""

import copy
import math
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import timm
import torch
from fvcore.nn import FlopCountAnalysis
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from seeded import (
    HALF_NORMALIZATION,
    TARGETS,
    Normalization,
    create_images,
    create_seeded_tensor,
    summarize_gradients,
    to_rounded_list,
    write_reference,
)

# Values are (timm checkpoint, Grad-CAM layer, image size). Each size yields odd-sized feature maps or padded windows.
MODELS = {
    "vgg16": ("vgg16.tv_in1k", "features.29", 139),
    "resnet18": ("resnet18.a1_in1k", "layer4", 139),
    "resnet50": ("resnet50.a1_in1k", "layer4", 139),
    "densenet121": ("densenet121.tv_in1k", "features.norm5", 139),
    "inception_v3": ("inception_v3.tv_in1k", "Mixed_7c", 171),
    "efficientnet_b4": ("efficientnet_b4.ra2_in1k", "bn2", 139),
    "efficientnet_v2_s": ("tf_efficientnetv2_s.in21k_ft_in1k", "bn2", 139),
    "convnext_tiny": ("convnext_tiny.fb_in1k", "stages.3", 139),
    "swin_t": ("swin_tiny_patch4_window7_224.ms_in1k", "norm", 256),
    "vit_ti_16": ("vit_tiny_patch16_224.augreg_in21k_ft_in1k", "blocks.11.norm1", 96),
}
CHANNELS_FIRST_TRANSFORMS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "swin_t": lambda x: x.permute(0, 3, 1, 2),
    "vit_ti_16": lambda x: x[:, 1:].mT.unflatten(2, (math.isqrt(x.shape[1]), -1)),
}


def create_scaled_weight(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Returns seeded, variance-preserving weights. Must match its C++ port in tests/support/tensors.hpp."""
    if tensor.dim() == 0:
        return tensor
    if tensor.dim() > 1:
        return create_seeded_tensor(name, tensor.shape) * 4 / math.sqrt(tensor[0].numel())
    return 0.1 * create_seeded_tensor(name, tensor.shape) + (1 if name.endswith(("weight", "running_var")) else 0)


def get_parameter_group(name: str) -> str:
    """Returns the first five characters of the name's first component, followed by its last component."""
    return name.split(".")[0][:5] + " " + name.rsplit(".", 1)[-1]


def run_forward_backward(
    model: torch.nn.Module, batch: torch.Tensor, training: bool, dtype: torch.dtype
) -> dict[str, Any]:
    model = copy.deepcopy(model).to(dtype).train(training)
    torch.manual_seed(1)  # for stochastic depth
    logits = model(batch.to(dtype))
    torch.nn.functional.cross_entropy(logits, TARGETS).backward()
    running_statistics = [
        tensor for name, tensor in model.state_dict().items() if name.endswith(("_mean", "_var", "_tracked"))
    ]
    return {
        "logits": to_rounded_list(logits[:, :3]),
        "gradients": summarize_gradients(model, get_parameter_group),
        "running": float(sum(tensor.double().abs().sum() for tensor in running_statistics)),
    }


def build_gradient_reference(model: torch.nn.Module, batch: torch.Tensor) -> dict[str, Any]:
    results = {}
    for mode in "evaluation", "training":
        fp64_result, fp32_result = (
            run_forward_backward(model, batch, mode == "training", dtype) for dtype in (torch.float64, torch.float32)
        )
        pairs = zip(fp64_result["gradients"].values(), fp32_result["gradients"].values(), strict=True)
        error = max(
            abs(a - b) / fp64_values[0]
            for fp64_values, fp32_values in pairs
            for a, b in zip(fp64_values, fp32_values, strict=True)
        )
        results[mode] = fp64_result | {"fp32_error": float(f"{error:.2g}")}
    return results


def compute_grad_cam(name: str, model: torch.nn.Module, batch: torch.Tensor) -> dict[str, Any]:
    """Returns the map of the class with the largest total saliency, at input resolution, sampled on a 5 x 5 grid."""
    with GradCAM(model.eval(), [model.get_submodule(MODELS[name][1])], CHANNELS_FIRST_TRANSFORMS.get(name)) as method:
        saliency_maps = [
            torch.from_numpy(method(batch, [ClassifierOutputTarget(class_index)] * len(batch)))
            for class_index in range(3)
        ]
    most_salient_class = max(range(3), key=lambda class_index: float(saliency_maps[class_index].sum()))
    stride = (batch.shape[2] - 1) // 4
    samples = saliency_maps[most_salient_class][:, ::stride, ::stride].flatten().tolist()
    return {"class": most_salient_class, "saliency": [round(value, 4) for value in samples]}


def compute_attention_rollout(model: Any, batch: torch.Tensor) -> list[float]:
    """Returns the attention rollout of Abnar and Zuidema (2020), from the attention weights of timm's blocks."""
    attention_maps: list[torch.Tensor] = []
    for block in model.blocks:
        block.attn.fused_attn = False
        block.attn.attn_drop.register_forward_hook(
            lambda _module, _inputs, output: attention_maps.append(output.mean(1))
        )
    model.eval()(batch)
    rollout = identity = torch.eye(attention_maps[0].shape[1])
    for attention_map in attention_maps:
        rollout = (attention_map + identity) / 2 @ rollout
    return to_rounded_list(rollout[:, 0, 1:])


def measure_complexity(checkpoint: str) -> dict[str, Any]:
    model = timm.create_model(checkpoint, num_classes=2).eval()
    for module in model.modules():
        module.fused_attn = False  # fvcore cannot count the FLOPs of the fused operator
    image_size = 299 if "inception" in checkpoint else 224
    counter = FlopCountAnalysis(model, torch.zeros(1, 3, image_size, image_size)).unsupported_ops_warnings(False)
    counter.uncalled_modules_warnings(False)
    return {"parameters": sum(parameter.numel() for parameter in model.parameters()), "flops": counter.total()}


def build_architecture_reference(name: str) -> dict[str, Any]:
    checkpoint, _, image_size = MODELS[name]
    size_options = {"img_size": image_size} if name in CHANNELS_FIRST_TRANSFORMS else {}
    model = timm.create_model(checkpoint, num_classes=3, **size_options)
    model.load_state_dict({key: create_scaled_weight(key, tensor) for key, tensor in model.state_dict().items()})
    batch = create_images("images", image_size, HALF_NORMALIZATION)
    reference = measure_complexity(checkpoint) | {
        "image_size": image_size,
        "seeded": build_gradient_reference(model, batch),
    }
    reference["grad_cam"] = compute_grad_cam(name, model, batch)
    if name == "vit_ti_16":
        reference["rollout"] = compute_attention_rollout(model, batch)

    pretrained_model = timm.create_model(checkpoint, pretrained=True, **size_options)
    normalization: Normalization = pretrained_model.pretrained_cfg["mean"], pretrained_model.pretrained_cfg["std"]
    return reference | {
        "published": build_gradient_reference(pretrained_model, create_images("images", image_size, normalization))
    }


if __name__ == "__main__":
    versions = {package: version(package) for package in ("torch", "timm", "fvcore", "grad-cam")}
    write_reference("zoo.json", {"versions": versions} | {name: build_architecture_reference(name) for name in MODELS})

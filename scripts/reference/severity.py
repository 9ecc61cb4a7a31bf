"""Writes tests/reference/severity.json: DINO features, evidential loss, plateau schedule and regression metrics."""

import re
import tempfile
from typing import Any

import numpy as np
import scipy
import sklearn.metrics
import timm
import torch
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
from vit import create_seeded_weights, wildcard_block_index

IMAGE_SIZES = {"dinov2_s": 56, "dinov2_b": 56, "dinov3_s": 64}


def pool_tokens(tokens: torch.Tensor, prefix_token_count: int) -> torch.Tensor:
    """Concatenates the class token and the mean of the patch tokens."""
    return torch.cat([tokens[:, 0], tokens[:, prefix_token_count:].mean(1)], 1)


def describe_checkpoint(name: str, weights: dict[str, torch.Tensor], features: torch.Tensor) -> dict[str, Any]:
    shapes = {wildcard_block_index(key): list(tensor.shape) for key, tensor in weights.items()}
    return {
        "model": name,
        "image_size": IMAGE_SIZES[name],
        "shapes": shapes,
        "features": to_rounded_list(features[:, ::48]),
    }


def build_timm_reference(name: str, timm_name: str) -> dict[str, Any]:
    model: Any = timm.create_model(timm_name, img_size=IMAGE_SIZES[name], num_classes=0)
    model.load_state_dict(create_seeded_weights(model.state_dict()))
    features = pool_tokens(
        model.forward_features(create_images("images", IMAGE_SIZES[name], IMAGENET_NORMALIZATION)),
        model.num_prefix_tokens,
    )
    torch.nn.functional.cross_entropy(features[:, :3] + features[:, -3:], TARGETS).backward()
    gradients = summarize_gradients(model, lambda key: re.sub(r"\.\d+\.", ".N.", key))
    return describe_checkpoint(name, model.state_dict(), features) | {"gradients": gradients}


def build_transformers_reference(name: str, model: Any, prefix_token_count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        model.save_pretrained(directory)
        weights = create_seeded_weights(load_file(f"{directory}/model.safetensors"))
        save_file(weights, f"{directory}/model.safetensors", {"format": "pt"})
        images = create_images("images", IMAGE_SIZES[name], IMAGENET_NORMALIZATION)
        tokens = type(model).from_pretrained(directory)(images).last_hidden_state
        return describe_checkpoint(name, weights, pool_tokens(tokens, prefix_token_count))


def compute_pretrained_features(hub_id: str) -> list[float]:
    images = create_images("images", 224, IMAGENET_NORMALIZATION)
    tokens = transformers.AutoModel.from_pretrained(hub_id)(images).last_hidden_state
    return to_rounded_list(pool_tokens(tokens, 1)[:, ::48])


def build_evidential_reference() -> dict[str, list[float]]:
    """Computes the loss with torch.distributions.StudentT, the marginal likelihood of the Normal-Inverse-Gamma."""
    outputs = (8 * create_seeded_tensor("outputs", (6, 4))).double().requires_grad_()
    targets = (6 * create_seeded_tensor("truth", (6,))).double()
    gamma = outputs[:, 0]
    nu, alpha_minus_one, beta = (torch.nn.functional.softplus(outputs[:, 1:]) + 1e-6).unbind(1)
    alpha = alpha_minus_one + 1
    likelihood: Any = torch.distributions.StudentT(2 * alpha, gamma, (beta * (1 + nu) / (nu * alpha)).sqrt())
    losses = -likelihood.log_prob(targets) + 0.05 * (targets - gamma).abs() * (2 * nu + alpha)
    return {
        "losses": to_rounded_list(losses),
        "gradients": to_rounded_list(torch.autograd.grad(losses.sum(), outputs)[0]),
    }


def build_plateau_reference() -> dict[str, list[float]]:
    losses = to_rounded_list(
        torch.cat(
            [torch.linspace(1, 0.5, 4), 0.1 * create_seeded_tensor("plateau", (36,)) + torch.linspace(0.7, 0.4, 36)]
        )
    )
    losses += [-0.2] * 3 + [-0.1] * 14
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=5)
    learning_rates = []
    for loss in losses:
        scheduler.step(loss)
        learning_rates.append(optimizer.param_groups[0]["lr"])
    return {"losses": losses, "rates": learning_rates}


def build_metrics_reference() -> dict[str, Any]:
    rng = np.random.default_rng(1)
    targets = rng.integers(0, 17, 40) / 2
    standard_deviations = rng.uniform(0.2, 2, 40).round(3)
    estimates = (targets + standard_deviations * rng.normal(size=40)).round(3)
    weights = rng.integers(0, 3, 40)
    resample = np.repeat(targets, weights), np.repeat(estimates, weights)
    errors_by_uncertainty = abs(targets - estimates)[standard_deviations.argsort()]
    return {
        "targets": targets.tolist(),
        "estimates": estimates.tolist(),
        "deviations": standard_deviations.tolist(),
        "weights": weights.tolist(),
        "mae": sklearn.metrics.mean_absolute_error(*resample),
        "rmse": sklearn.metrics.root_mean_squared_error(*resample),
        "pearson": scipy.stats.pearsonr(*resample).statistic,
        "sparsification": [errors_by_uncertainty[:retained_count].mean() for retained_count in range(40, 0, -2)],
    }


def main() -> None:
    dinov2_config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=98)
    dinov3_config = transformers.DINOv3ViTConfig(num_register_tokens=4)
    reference = {
        "versions": {module.__name__: module.__version__ for module in (torch, timm, transformers, sklearn, scipy)},
        "checkpoints": {
            "timm_dinov2_s": build_timm_reference("dinov2_s", "vit_small_patch14_dinov2"),
            "timm_dinov2_b": build_timm_reference("dinov2_b", "vit_base_patch14_dinov2"),
            "timm_dinov3_s": build_timm_reference("dinov3_s", "vit_small_patch16_dinov3"),
            "transformers_dinov2_s": build_transformers_reference(
                "dinov2_s", transformers.Dinov2Model(dinov2_config), 1
            ),
            "transformers_dinov3_s": build_transformers_reference(
                "dinov3_s", transformers.DINOv3ViTModel(dinov3_config), 5
            ),
        },
        "published": {
            "dinov2_s": compute_pretrained_features("facebook/dinov2-small"),
            "dinov2_b": compute_pretrained_features("facebook/dinov2-base"),
        },
        "evidential": build_evidential_reference(),
        "plateau": build_plateau_reference(),
        "metrics": build_metrics_reference(),
    }
    write_reference("severity.json", reference)


if __name__ == "__main__":
    main()

"""Times ViT-B/16 in PyTorch for scripts/gpu-check, on the GPU if there is one.

gpu_peer.py stock IMAGE_SIZE BATCH_SIZE MANIFEST       prints seconds per epoch, including validation and torch.save
gpu_peer.py compiled IMAGE_SIZE BATCH_SIZE STEP_COUNT  prints seconds per step with torch.compile
"""

import csv
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MIXED_PRECISION = DEVICE == "cuda"
EMBEDDING_DIM = 768
HEAD_COUNT = 12


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(EMBEDDING_DIM), nn.Linear(EMBEDDING_DIM, 3 * EMBEDDING_DIM))
        self.projection = nn.Linear(EMBEDDING_DIM, EMBEDDING_DIM)
        self.mlp = nn.Sequential(
            nn.LayerNorm(EMBEDDING_DIM),
            nn.Linear(EMBEDDING_DIM, 4 * EMBEDDING_DIM),
            nn.GELU(),
            nn.Linear(4 * EMBEDDING_DIM, EMBEDDING_DIM),
        )

    def forward(self, tokens: Any) -> Any:
        query, key, value = self.qkv(tokens).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4).unbind()
        attention_output = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.projection(attention_output.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class Vit(nn.Module):
    def __init__(self, image_size: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, EMBEDDING_DIM, 16, stride=16)
        self.class_token = nn.Parameter(torch.zeros(1, 1, EMBEDDING_DIM))
        self.position_embedding = nn.Parameter(0.02 * torch.randn(1, 1 + (image_size // 16) ** 2, EMBEDDING_DIM))
        self.blocks = nn.Sequential(*(Block() for _ in range(12)), nn.LayerNorm(EMBEDDING_DIM))
        self.head = nn.Linear(EMBEDDING_DIM, 2)

    def forward(self, images: Any) -> Any:
        patches = self.patch_embedding(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(images), -1, -1), patches], 1)
        return self.head(self.blocks(tokens + self.position_embedding)[:, 0])


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def time_stock_epoch(image_size: int, batch_size: int, manifest: Path) -> float:
    """Times the paper's recipe: torchvision's model, a DataLoader that decodes the files, and default AdamW."""
    import stock
    import torchvision

    model = torchvision.models.vit_b_16(image_size=image_size, num_classes=2).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    with manifest.open() as table:
        rows = list(csv.DictReader(table))

    def run_epoch(max_image_count: int | None = None) -> None:
        for split, split_optimizer in (("train", optimizer), ("val", None)):
            images = [
                (str(manifest.parent / row["path"]), int(row["label"] != "normal"))
                for row in rows
                if row["split"] == split
            ]
            loader = stock.create_loader(images[:max_image_count], image_size, batch_size, train=split == "train")
            stock.run_epoch(model, loader, MIXED_PRECISION, split_optimizer)
        torch.save(model.state_dict(), "best.pt")

    run_epoch(max_image_count=3 * batch_size)  # warm-up
    return measure_seconds(run_epoch)


def time_compiled_step(image_size: int, batch_size: int, step_count: int) -> float:
    """Returns the median of three timings, with CUDA graphs, fused AdamW and a batch that is already on the device."""
    model = Vit(image_size).to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    compiled_model = torch.compile(model, mode="reduce-overhead")
    images = torch.rand(batch_size, 3, image_size, image_size, device=DEVICE)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.arange(batch_size, device=DEVICE) % 2

    def run_steps() -> None:
        for _ in range(step_count):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=MIXED_PRECISION):
                loss = nn.functional.cross_entropy(compiled_model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    run_steps()  # the first call triggers compilation
    return median(measure_seconds(run_steps) for _ in range(3)) / step_count


if __name__ == "__main__":
    recipe, image_size_text, batch_size_text, last_argument = sys.argv[1:]
    if recipe == "stock":
        print(time_stock_epoch(int(image_size_text), int(batch_size_text), Path(last_argument)))
    else:
        print(time_compiled_step(int(image_size_text), int(batch_size_text), int(last_argument)))

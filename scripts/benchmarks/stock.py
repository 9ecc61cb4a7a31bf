"""Implements the papers' recipe in plain PyTorch: per-epoch decoding in a DataLoader, mixed precision, default AdamW.

As a script it trains the grid of a sweep: stock.py SWEEP_JSON MANIFEST PRECISION
"""

import csv
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision import transforms


class RadiographDataset:
    def __init__(self, rows: list[tuple[str, int]], image_size: int, augment: bool) -> None:
        self.rows = rows
        spatial_transforms = [transforms.CenterCrop(image_size)]
        if augment:
            crop = transforms.RandomResizedCrop(image_size, scale=(0.8, 1))
            spatial_transforms = [crop, transforms.RandomHorizontalFlip(), transforms.RandomRotation(10)]
        tensor_transforms = [transforms.Grayscale(3), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
        self.transform = transforms.Compose(
            [transforms.Resize(int(1.1 * image_size)), *spatial_transforms, *tensor_transforms]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.rows[index]
        if not path.endswith(".dcm"):
            return self.transform(Image.open(path)), label
        import pydicom

        return self.transform(Image.fromarray(pydicom.dcmread(path).pixel_array)), label


def create_loader(rows: list[tuple[str, int]], image_size: int, batch_size: int, train: bool) -> Any:
    worker_count = min(8, len(os.sched_getaffinity(0)))
    dataset = RadiographDataset(rows, image_size, augment=train)
    return torch.utils.data.DataLoader(
        dataset, batch_size, shuffle=train, num_workers=worker_count, pin_memory=torch.cuda.is_available()
    )


def run_epoch(model: Any, loader: Any, mixed_precision: bool, optimizer: Any = None) -> float:
    """Trains for one epoch, or only evaluates if `optimizer` is None. Returns the accuracy."""
    device = next(model.parameters()).device
    model.train(optimizer is not None)
    correct_count = 0
    for images, labels in loader:
        targets = labels.to(device)
        with (
            torch.set_grad_enabled(model.training),
            torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision),
        ):
            logits = model(images.to(device))
            loss = torch.nn.functional.cross_entropy(logits, targets)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        correct_count += int((logits.argmax(1) == targets).sum())
    return correct_count / len(loader.dataset)


def run_sweep(config_file: str, manifest: str, precision: str) -> None:
    """Prints the best validation accuracy of the grid, and saves that epoch's weights."""
    import timm

    config = json.loads(Path(config_file).read_text())
    image_size, epoch_count = config["data"]["image_size"], config["train"]["epochs"]
    with Path(manifest).open() as table:
        rows = [(row["split"], row["path"], int(row["label"] != "normal")) for row in csv.DictReader(table)]
    train_rows, val_rows = ([row[1:] for row in rows if row[0] == split] for split in ("train", "val"))
    best_accuracy = 0.0
    for batch_size, learning_rate, weight_decay in itertools.product(*config["sweep"]["grid"].values()):
        model = timm.create_model("vit_tiny_patch16_224.augreg_in21k_ft_in1k", True, img_size=image_size, num_classes=2)
        optimizer = torch.optim.AdamW(model.parameters(), lr=learning_rate, weight_decay=weight_decay)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epoch_count)
        for _ in range(epoch_count):
            run_epoch(
                model, create_loader(train_rows, image_size, batch_size, train=True), precision == "bf16", optimizer
            )
            accuracy = run_epoch(
                model, create_loader(val_rows, image_size, batch_size, train=False), precision == "bf16"
            )
            scheduler.step()
            if accuracy > best_accuracy:
                best_accuracy = accuracy
                torch.save(model.state_dict(), "best.pt")
    print(best_accuracy)


if __name__ == "__main__":
    run_sweep(*sys.argv[1:])

"""Implements the baselines of training, decoding and bootstrapping. Imports are local, since start-up is timed too."""

import json
import sys
import time
from pathlib import Path
from typing import Any


def load_image(path: str, image_size: int) -> Any:
    import numpy as np
    import pydicom
    from PIL import Image

    image = Image.fromarray(pydicom.dcmread(path).pixel_array) if path.endswith(".dcm") else Image.open(path)
    gray_image = image if image.mode == "L" else image.convert("L")
    return np.array(gray_image.resize((image_size, image_size), Image.Resampling.BILINEAR))


def cache_images(image_size: str, output_file: str, *files: str) -> None:
    from functools import partial
    from multiprocessing import Pool

    with Pool() as pool, Path(output_file).open("wb") as cache:
        for pixels in pool.imap(partial(load_image, image_size=int(image_size)), files, chunksize=16):
            cache.write(pixels.tobytes())


def train_model(name: str, image_size: str, precision: str, epoch_count: str) -> None:
    """Prints each epoch's duration in seconds. An epoch is one step on 8 in-memory images, and validation on 2."""
    import torch
    from peer_models import create_timm_model

    model = create_timm_model(name, int(image_size)).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    images = torch.rand(8, 3, int(image_size), int(image_size)).contiguous(memory_format=torch.channels_last)
    epoch_seconds = []
    for _ in range(int(epoch_count)):
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(model.train()(images), torch.arange(8) % 2)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        with torch.inference_mode(), torch.autocast("cpu", enabled=precision == "bf16"):
            model.eval()(images[:2])
        epoch_seconds.append(time.perf_counter() - start)
    print(json.dumps(epoch_seconds))


def bootstrap_auroc(predictions_file: str, resample_count: str) -> None:
    """Prints the 95% bootstrap interval of the AUROC, and no other metric."""
    import numpy as np
    from sklearn.metrics import roc_auc_score

    targets, scores = np.loadtxt(predictions_file, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(targets), size=len(targets)) for _ in range(int(resample_count)))
    print(
        np.quantile(
            [roc_auc_score(targets[row_indices], scores[row_indices]) for row_indices in resamples], [0.025, 0.975]
        )
    )


if __name__ == "__main__":
    benchmarks: dict[str, Any] = {
        "cache": cache_images,
        "train": train_model,
        "bootstrap": bootstrap_auroc,
    }
    benchmarks[sys.argv[1]](*sys.argv[2:])

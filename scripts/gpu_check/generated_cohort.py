"""Writes synthetic JPEG images with opacities, and the label files that the checks train on."""

import csv
import json
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

RSNA_IMAGE_SIZE = 1024  # the image size, in pixels, that RSNA's box coordinates refer to
TIER_LABELS = ("normal", "severity_1_low_mild", "severity_2_moderate", "severity_3_severe")
BOX_SIZES = (0, 200, 300, 400)  # the width of each label's square box, at RSNA_IMAGE_SIZE
LUNG_BOXES = ((120, 150, 470, 900), (554, 150, 904, 900))
ZONE_EMBEDDING_SHAPE = (3, 32)


@dataclass(frozen=True)
class Phantom:
    index: int
    tier: int
    image_size: int
    directory: Path

    @property
    def id(self) -> str:
        return f"image-{self.index:05}"

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Returns the x, y, width and height of the opacity, at RSNA_IMAGE_SIZE."""
        return 100 + self.index * 37 % 400, 200 + self.index * 53 % 350, BOX_SIZES[self.tier], BOX_SIZES[self.tier]


def draw_lungs(image_size: int, background_intensity: int, lung_intensity: int) -> Any:
    image = Image.new("L", (image_size, image_size), background_intensity)
    for box in LUNG_BOXES:
        ImageDraw.Draw(image).ellipse([value * image_size / RSNA_IMAGE_SIZE for value in box], fill=lung_intensity)
    return image


def write_image(phantom: Phantom) -> None:
    size = phantom.image_size
    pixels = np.array(draw_lungs(size, background_intensity=150, lung_intensity=50))
    x, y, width, height = (value * size // RSNA_IMAGE_SIZE for value in phantom.box)
    pixels[y : y + height, x : x + width] = 215
    # With this noise, a 1,024 px file has about the size and decoding time of a radiograph's.
    pixels += np.random.default_rng(phantom.index).integers(0, 16, pixels.shape, np.uint8)
    Image.fromarray(pixels).save(phantom.directory / f"{phantom.id}.jpg")


def write_table(file: Path, rows: Iterable[dict[str, object]]) -> None:
    row_list = list(rows)
    with file.open("w", newline="") as table:
        writer = csv.DictWriter(table, list(row_list[0]))
        writer.writeheader()
        writer.writerows(row_list)


def write_zone_embeddings(file: Path, phantoms: list[Phantom]) -> None:
    """Writes safetensors directly, since the GPU host may lack that package."""
    values = np.random.default_rng(0).standard_normal((len(phantoms), *ZONE_EMBEDDING_SHAPE), np.float32)
    byte_count = values[0].nbytes
    header = json.dumps(
        {
            phantom.id: {
                "dtype": "F32",
                "shape": ZONE_EMBEDDING_SHAPE,
                "data_offsets": [i * byte_count, (i + 1) * byte_count],
            }
            for i, phantom in enumerate(phantoms)
        }
    ).encode()
    file.write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())


def write_small_cohort(directory: Path, train_count: int, val_count: int = 8, image_size: int = 256) -> None:
    """Writes split.csv with every task's columns, val.csv with its validation rows, and zones.safetensors."""
    directory.mkdir()
    phantoms = [Phantom(index, index % 4, image_size, directory) for index in range(train_count + val_count)]
    draw_lungs(image_size, background_intensity=0, lung_intensity=255).save(directory / "lungs.png")
    rows: list[dict[str, object]] = []
    for phantom in phantoms:
        write_image(phantom)
        rows.append(
            {
                "id": phantom.id,
                "path": f"{phantom.id}.jpg",
                "label": TIER_LABELS[phantom.tier],
                "split": "train" if phantom.index < train_count else "val",
                "area": BOX_SIZES[phantom.tier] ** 2,
                "boxes": " ".join(str(value * image_size / RSNA_IMAGE_SIZE) for value in phantom.box)
                * (phantom.tier > 0),
                "mask": "lungs.png",
                "score": phantom.tier,
            }
        )
    write_table(directory / "split.csv", rows)
    write_table(directory / "val.csv", rows[train_count:])
    write_zone_embeddings(directory / "zones.safetensors", phantoms)


def write_tier1_cohort(directory: Path, normal_count: int, mild_count: int) -> None:
    """Writes distinct 1,024 px images and both label files, in the layout of the RSNA challenge."""
    image_directory = directory / "stage_2_train_images"
    image_directory.mkdir(parents=True)
    phantoms = [
        Phantom(index, int(index >= normal_count), RSNA_IMAGE_SIZE, image_directory)
        for index in range(normal_count + mild_count)
    ]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_image, phantoms, chunksize=50))
    write_table(
        directory / "stage_2_train_labels.csv",
        (
            {"patientId": phantom.id, "Target": phantom.tier}
            | dict(zip(("x", "y", "width", "height"), phantom.box if phantom.tier else [""] * 4, strict=True))
            for phantom in phantoms
        ),
    )
    write_table(
        directory / "stage_2_detailed_class_info.csv",
        ({"patientId": phantom.id, "class": "Lung Opacity" if phantom.tier else "Normal"} for phantom in phantoms),
    )

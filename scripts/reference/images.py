"""Writes tests/reference/dicom_thumbnails.json (from pydicom) and tests/reference/images/ (from Pillow).

Usage: images.py DICOM_DIRECTORY, where DICOM_DIRECTORY is the test data directory that contains expected.csv.
"""

import csv
import json
import sys
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut, pixel_array

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "tests/reference"
Pixels: TypeAlias = NDArray[np.float64]


def render_with_pydicom(path: Path) -> Pixels:
    """Returns the first frame in [0, 255]. CT, a missing window and mirroring are handled as docs/inputs.md states."""
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    stored_values = pixel_array(dataset, index=0)
    if stored_values.ndim == 3:
        return np.asarray(stored_values @ [0.299, 0.587, 0.114])
    for groups in dataset.get("SharedFunctionalGroupsSequence", []):
        dataset.update(groups.PixelValueTransformationSequence[0])
    if dataset.get("Modality") == "CT":
        dataset.WindowCenter, dataset.WindowWidth = -600, 1500

    values = apply_modality_lut(stored_values, dataset)
    if "VOILUTSequence" in dataset or "WindowCenter" in dataset:
        display_values = apply_voi_lut(values, dataset).astype(float)
        extremes = np.array([-(10**6), 10**6])
        if "VOILUTSequence" in dataset:
            low, high = 0, 2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
        else:
            low, high = apply_voi_lut(extremes, dataset)
    else:
        display_values = values.astype(float)
        low, high = display_values.min(), display_values.max()
    intensities = (display_values - low) / (high - low)
    if dataset.get("PatientOrientation") == ["R", "F"]:
        intensities = np.fliplr(intensities)
    return np.asarray(255 * (1 - intensities if dataset.PhotometricInterpretation == "MONOCHROME1" else intensities))


def create_thumbnail(pixels: Pixels) -> list[int]:
    thumbnail = Image.fromarray(pixels.astype(np.float32)).resize((5, 5), Image.Resampling.BILINEAR)
    return [round(value) for value in np.asarray(thumbnail).flatten().tolist()]


def write_images(directory: Path) -> None:
    """Writes a gradient image in each common encoding, and a noise image with Pillow's bilinear resizes of it."""
    directory.mkdir(exist_ok=True)
    y, x = np.mgrid[:24, :32]
    ramp = (5 * x + 4 * y).astype(np.uint8)
    gray_image = Image.fromarray(ramp)
    gray_image.save(directory / "gray.png")
    gray_image.save(directory / "gray.bmp")
    gray_image.convert("RGBA").save(directory / "rgba.png")
    gray_image.convert("P").save(directory / "palette.png")
    gray_image.convert("RGB").save(directory / "progressive.jpg", progressive=True, quality=98)
    for name, max_value in [("16-bit.png", 65535), ("12-in-16-bit.png", 4095), ("16-bit.tif", 65535)]:
        Image.fromarray(np.round(ramp * (max_value / 255)).astype(np.uint16)).save(directory / name)
    exif = Image.Exif()
    exif[0x0112] = 6  # the Orientation tag: rotate 90 degrees clockwise for display
    for name in ("rotated.jpg", "rotated.png"):
        gray_image.transpose(Image.Transpose.ROTATE_90).save(directory / name, exif=exif, quality=98)

    noise = Image.fromarray(np.random.default_rng(1).integers(256, size=(41, 53), dtype=np.uint8))
    noise.save(directory / "noise.png")
    for image_size in (7, 24, 60):
        noise.resize((image_size, image_size), Image.Resampling.BILINEAR).save(directory / f"noise-{image_size}.png")


def main() -> None:
    directory = Path(sys.argv[1])
    with (directory / "expected.csv").open() as table:
        file_names = [row["file"] for row in csv.DictReader(table) if row["min"] != "error"]
    lines = [f"{json.dumps(name)}: {create_thumbnail(render_with_pydicom(directory / name))}" for name in file_names]
    (REFERENCE_DIRECTORY / "dicom_thumbnails.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    write_images(REFERENCE_DIRECTORY / "images")


if __name__ == "__main__":
    main()

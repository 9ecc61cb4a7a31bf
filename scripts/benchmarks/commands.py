"""Times every command on a small and a large input, and prints the table in docs/measurements.md.

Usage: commands.py CXRSEV RSNA_DIRECTORY WORK_DIRECTORY [COMMAND]...
The inputs are generated from the images in RSNA_DIRECTORY, and cached in WORK_DIRECTORY for later runs.
"""

import csv
import json
import os
import shlex
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from timing import Measurement, measure_command

CXRSEV = [sys.argv[1], "--device=cpu", "--cache=cache"]
RSNA_DIRECTORY = Path(sys.argv[2]).resolve()
CONFIG_DIRECTORY = Path(__file__).resolve().parents[2] / "configs"
LABELS = ["normal", "severity_1_low_mild", "severity_2_moderate", "severity_3_severe"]
SMALL_IMAGE_COUNT = 30_000  # in many/
LARGE_IMAGE_COUNT = 50  # in huge/
LARGE_TABLE_ROW_COUNT = 1_000_000  # in long/


def write_table(file: str, columns: dict[str, np.ndarray]) -> None:
    with Path(file).open("w") as table:
        csv.writer(table).writerows([columns, *zip(*columns.values(), strict=True)])


def write_dicom(file: Path, source: pydicom.Dataset, pixels: np.ndarray, bit_depth: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    source.set_pixel_data(pixels, "MONOCHROME2", bit_depth)
    source.save_as(file)


def generate_images() -> None:
    """Writes random 256 px crops in the RSNA layout to many/, and 16-bit images upscaled to 3,000 px to huge/."""
    rng = np.random.default_rng(0)
    sources = [pydicom.dcmread(file) for file in sorted(RSNA_DIRECTORY.glob("stage_2_train_images/*.dcm"))[:500]]
    images = [Image.fromarray(source.pixel_array).resize((400, 400)) for source in sources]
    box_rows = ["patientId,x,y,width,height,Target"]
    for i in range(SMALL_IMAGE_COUNT):
        left, top = rng.integers(0, 144, 2)
        crop = np.asarray(images[i % len(sources)].crop((left, top, left + 256, top + 256)))
        write_dicom(Path(f"many/images/image-{i:06}.dcm"), sources[i % len(sources)], crop, 8)
        box_rows.append(
            f"image-{i:06}," + (f"40,60,{rng.integers(20, 150)},{rng.integers(20, 150)},1" if i % 2 else ",,,,0")
        )
    Path("many/labels.csv").write_text("\n".join(box_rows))
    class_rows = [f"image-{i:06},{'Lung Opacity' if i % 2 else 'Normal'}" for i in range(SMALL_IMAGE_COUNT)]
    Path("many/classes.csv").write_text("\n".join(["patientId,class", *class_rows]))
    for i in range(LARGE_IMAGE_COUNT):
        pixels = np.asarray(images[i].convert("F").resize((3000, 3000))).clip(0, 255) * 250
        noisy_pixels = pixels + rng.integers(0, 500, pixels.shape)
        write_dicom(Path(f"huge/{LABELS[i % 2]}/{i}.dcm"), sources[i], noisy_pixels.astype(np.uint16), 16)


def generate_tables(directory: str, row_count: int) -> None:
    Path(directory).mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    grades = rng.integers(0, 4, row_count)
    common_columns = {
        "label": np.array(LABELS)[grades],
        "split": np.where(np.arange(row_count) < row_count // 10, "val", "test"),
        "patient": np.arange(row_count) // 2,
        "view": rng.choice(["AP", "PA"], row_count),
    }
    for name, first_id in ("a", 0), ("b", 0), ("other", row_count):
        weights = np.exp(rng.normal(size=(4, row_count)) + 2 * (np.arange(4)[:, None] == grades))
        probabilities = (weights / weights.sum(0)).round(7)
        columns = {"id": first_id + np.arange(row_count), **common_columns}
        write_table(
            f"{directory}/{name}.csv", columns | {f"p_{label}": probabilities[i] for i, label in enumerate(LABELS)}
        )
    write_table(f"{directory}/branches.csv", columns | {f"p{tier}": probabilities[tier] for tier in (1, 2, 3)})
    Path(f"{directory}/one").mkdir(exist_ok=True)
    shutil.copy(f"{directory}/a.csv", f"{directory}/one")


def generate_inputs() -> None:
    generate_images()
    generate_tables("short", 500)
    generate_tables("long", LARGE_TABLE_ROW_COUNT)


def train_runs() -> None:
    """Writes the manifests, configs and runs that CASES read. few/ has the manifests of RSNA_DIRECTORY itself."""

    def run_cxrsev(command: str) -> None:
        measure_command([*CXRSEV, *shlex.split(command)])

    for directory, input_flags in ("few", SAMPLE_INPUT_FLAGS), ("many", GENERATED_INPUT_FLAGS):
        run_cxrsev(f"annotate-extent {input_flags} --out {directory}/manifest.csv")
        run_cxrsev(f"stratify {directory}/manifest.csv --out {directory}/tiers.csv")
        run_cxrsev(f"split {directory}/tiers.csv --group-by none --out {directory}/split.csv")
    run_cxrsev("sample few/split.csv --per-class 2 --out few/tiny.csv")
    run_cxrsev("index huge --out huge.csv")
    model = {"name": "vit_ti_16", "weights": "none"}
    config = {"data": {"manifest": "few/tiny.csv", "image_size": 384}, "model": model, "train": {"epochs": 1}}
    Path("config.json").write_text(json.dumps(config))
    for trial_count in 4, 1000:
        sweep = {"extends": "config.json", "sweep": {"grid": {"train.seed": list(range(trial_count))}}}
        Path(f"sweep-{trial_count}.json").write_text(json.dumps(sweep))
    run_cxrsev("train config.json --set model.objective=extent --out runs/extent")
    for tier in 1, 2, 3:
        class_map = json.dumps({label: label for label in (LABELS[0], LABELS[tier])})
        run_cxrsev(f"train config.json --set 'data.classes={class_map}' --out runs/tier{tier}")
        seeded_command = f"train config.json --set train.seed={tier}"
        run_cxrsev(f"{seeded_command} {MICRO_MODEL_FLAGS} --set data.manifest=many/split.csv --out runs/micro{tier}")
        run_cxrsev(f"{seeded_command} --out runs/seed{tier}")


SAMPLE_INPUT_FLAGS = (
    f"--labels {RSNA_DIRECTORY}/stage_2_train_labels.csv --images {RSNA_DIRECTORY}/stage_2_train_images"
)
GENERATED_INPUT_FLAGS = "--labels many/labels.csv --class-info many/classes.csv --images many/images"
MICRO_MODEL_FLAGS = "--set model.name=vit_micro_8 --set data.image_size=32"
LARGE_IMAGE_FILE = "huge/normal/0.dcm"
TIER_RUNS = "runs/tier1 runs/tier2 runs/tier3"
SAMPLE_TITLE = "The sample"
SMALL_IMAGES_TITLE = "30,000 files"
LARGE_IMAGES_TITLE = "50 files of 3,000 px"
LARGE_TABLE_TITLE = "A million rows"


def create_manifest_case(command: str) -> tuple[str, str, str, str]:
    return SAMPLE_TITLE, command.format("few"), SMALL_IMAGES_TITLE, command.format("many")


def create_table_case(command: str) -> tuple[str, str, str, str]:
    return "500 rows", command.format("short"), LARGE_TABLE_TITLE, command.format("long")


def create_large_image_case(command: str) -> tuple[str, str, str, str]:
    return "One file of 3,000 px", command.format(LARGE_IMAGE_FILE), LARGE_IMAGES_TITLE, command.format("huge")


# Each case is (small input title, small command, large input title, large command).
CASES = [
    (
        SAMPLE_TITLE,
        f"annotate-extent {SAMPLE_INPUT_FLAGS} --out out/m.csv",
        SMALL_IMAGES_TITLE,
        f"annotate-extent {GENERATED_INPUT_FLAGS} --out out/m.csv",
    ),
    create_manifest_case("stratify {}/manifest.csv --out out/m.csv"),
    create_manifest_case("split {}/tiers.csv --group-by none --out out/m.csv"),
    create_manifest_case("sample {}/split.csv --per-class 10 --out out/m.csv"),
    (
        LARGE_IMAGES_TITLE,
        "index huge --out out/m.csv",
        SMALL_IMAGES_TITLE,
        "index many/images --labels many/tiers.csv --key id --out out/m.csv",
    ),
    create_large_image_case("inspect {} --png out"),
    create_manifest_case("audit {}/split.csv"),
    (LARGE_IMAGES_TITLE, "export huge.csv --size 512 --out out", SMALL_IMAGES_TITLE, "export many/split.csv --out out"),
    create_manifest_case("augment {}/split.csv --flip --out out"),
    (
        "The sample at 384 px, batch 1",
        "train config.json --set data.manifest=few/split.csv --set train.batch_size=1 --out out",
        "30,000 files, `vit_micro_8`",
        f"train config.json {MICRO_MODEL_FLAGS} --set data.manifest=many/split.csv --out out",
    ),
    (
        "4 trials of `vit_micro_8`",
        f"nas sweep-4.json {MICRO_MODEL_FLAGS} --out out",
        "1,000 of them",
        f"nas sweep-1000.json {MICRO_MODEL_FLAGS} --out out",
    ),
    (
        "8 validation images",
        "ensemble runs/seed1 runs/seed2 runs/seed3 --out out",
        "4,500 of them",
        "ensemble runs/micro1 runs/micro2 runs/micro3 --out out",
    ),
    create_large_image_case("predict runs/extent {} --overlays --out out/p.csv"),
    (
        LARGE_IMAGES_TITLE,
        "predict runs/seed1 huge --out out/p.csv",
        "30,000 files, `vit_micro_8`",
        "predict runs/micro1 many/images --out out/p.csv",
    ),
    create_large_image_case("explain runs/seed1 {} --out out"),
    (
        "The sample's test split",
        f"cross-infer {TIER_RUNS} --manifest few/split.csv --split test --out out",
        LARGE_IMAGES_TITLE,
        f"cross-infer {TIER_RUNS} --manifest huge.csv --out out",
    ),
    create_table_case("route {}/branches.csv --out out/p.csv"),
    create_table_case("route {}/branches.csv --fit macro-f1 --out out/rule.json"),
    create_table_case("conformal {}/a.csv --out out/p.csv"),
    create_table_case("pool {0}/a.csv {0}/other.csv --out out/p.csv"),
    create_table_case("evaluate {}/a.csv --split test"),
    create_table_case("compare {0}/a.csv {0}/b.csv --split test"),
    create_table_case("report {}/one --out out"),
    ("ResNet-18", "profile resnet18", "ViT-B/16 at 384 px", "profile vit_b_16 --image-size 384"),
    (
        "The paper's study, `--dry-run`",
        f"run {CONFIG_DIRECTORY}/rsna/paper/study.json --data {RSNA_DIRECTORY} --out out --dry-run",
        "`demo`",
        "demo --out out",
    ),
]


def measure_cold_run(command: str) -> Measurement:
    for directory in "out", "cache":
        shutil.rmtree(directory, ignore_errors=True)
    return measure_command([*CXRSEV, *shlex.split(command)])


def main() -> None:
    work_directory = Path(sys.argv[3], "cxrsev-timing")  # a dedicated subdirectory, since files in it are deleted
    work_directory.mkdir(parents=True, exist_ok=True)
    os.chdir(work_directory)
    if not Path("long/one").exists():
        # A child inherits its parent's peak memory (ru_maxrss), so the inputs are generated in a separate process.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(generate_inputs).result()
    if not Path("runs/seed3").exists():
        train_runs()
    print("| Command | Small input | Time | Large input | Time | Memory |\n|---|---|---|---|---|---|")
    for small_title, small_command, large_title, large_command in CASES:
        name = small_command.split()[0] + (" --fit" if "--fit" in small_command else "")
        if sys.argv[4:] and name not in sys.argv[4:]:
            continue
        small_result, large_result = measure_cold_run(small_command), measure_cold_run(large_command)
        times = f"{small_title} | {small_result.seconds:.1f} s | {large_title} | {large_result.seconds:.1f} s"
        print(f"| `{name}` | {times} | {large_result.peak_megabytes} MB |", flush=True)


if __name__ == "__main__":
    main()

"""Defines the options, the result type and the helper functions that the benchmarks of compare.py share."""

import csv
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from timing import Measurement

SCRIPT_DIRECTORY = Path(__file__).resolve().parent


@dataclass
class Comparison:
    """One row of the table. `details` is appended to the benchmark's name."""

    cxrsev: Measurement
    peer: Measurement
    details: str = ""
    peer_name: str = ""
    notes: str = ""


@dataclass(frozen=True)
class Context:
    cxrsev_file: Path
    rsna_directory: Path
    file_count: int
    sweep_image_count: int
    repeat_count: int
    inference_peers: tuple[str, ...]
    thread_count: int
    is_restricted_to_avx2: bool
    peer_precision: str  # bf16 or fp32

    @cached_property
    def image_files(self) -> list[str]:
        files = (self.rsna_directory / "stage_2_train_images").iterdir()
        return sorted(str(file) for file in files if file.suffix in (".dcm", ".jpg", ".png"))

    def build_command(self, *arguments: str) -> list[str]:
        return [str(self.cxrsev_file), "--device=cpu", "--cache=cache", *arguments]

    def measure_interleaved(self, *measure_functions: Callable[[], Measurement]) -> list[Measurement]:
        """Calls the functions in turn, `repeat_count` times. Returns one aggregated measurement per function."""
        repeats = [[measure() for measure in measure_functions] for _ in range(self.repeat_count)]
        return [aggregate_measurements(measurements) for measurements in zip(*repeats, strict=True)]

    def prepare_train_command(
        self, name: str, image_size: int, files: list[str], output_directory: str, *overrides: str
    ) -> list[str]:
        """Writes a config and a manifest whose last two files are the val split. Labels are arbitrary."""
        with Path("manifest.csv").open("w") as manifest:
            rows = [(i, file, "ab"[i % 2], "train" if i < len(files) - 2 else "val") for i, file in enumerate(files)]
            csv.writer(manifest).writerows([("id", "path", "label", "split"), *rows])
        data = {"manifest": "manifest.csv", "image_size": image_size, "positive": "b"}
        Path("config.json").write_text(json.dumps({"data": data, "model": {"name": name, "weights": "none"}}))
        override_flags = (f"--set={override}" for override in overrides)
        return self.build_command("train", "config.json", f"--out={output_directory}", *override_flags)


def build_script_command(script_name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(SCRIPT_DIRECTORY / script_name), *arguments]


def aggregate_measurements(measurements: Sequence[Measurement]) -> Measurement:
    """Returns the median time, the maximum memory and the last output."""
    return Measurement(
        median(measurement.seconds for measurement in measurements),
        max(measurement.peak_megabytes for measurement in measurements),
        measurements[-1].stdout,
    )


def read_rows(file: str | Path) -> list[dict[str, str]]:
    with Path(file).open() as table:
        return list(csv.DictReader(table))


def read_run_precision(run_directory: str) -> str:
    """Returns the precision that a run used, from a description such as "cpu, bf16, 2 threads"."""
    device_description: str = json.loads(Path(run_directory, "summary.json").read_text())["compute"]
    return device_description.split(", ")[1]

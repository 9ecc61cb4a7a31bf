"""Times a 24-trial sweep against the stock PyTorch grid search, and on two MPI ranks."""

import functools
import os
import shutil

from context import (
    SCRIPT_DIRECTORY,
    Comparison,
    Context,
    aggregate_measurements,
    build_script_command,
    read_rows,
    read_run_precision,
)
from timing import Measurement, measure_command

SWEEP_CONFIG = str(SCRIPT_DIRECTORY / "sweep.json")
MANIFEST_FLAG = "--set=data.manifest=split.csv"


@functools.cache
def prepare_sweep(context: Context) -> str:
    """Writes split.csv, which is split by patient if the data has a metadata.csv. Returns a description of it."""
    directory = context.rsna_directory
    input_flags = [f"--labels={directory}/stage_2_train_labels.csv", f"--images={directory}/stage_2_train_images"]
    if not context.image_files[0].endswith(".dcm"):
        input_flags.append("--source-size=1024")
    has_patients = (directory / "metadata.csv").exists()
    if has_patients:
        input_flags.append(f"--metadata={directory}/metadata.csv")
    measure_command(context.build_command("annotate-extent", *input_flags, "--out=all.csv"))
    measure_command(context.build_command("stratify", "all.csv", "--out=tiers.csv"))
    group_flag = f"--group-by={'patient' if has_patients else 'none'}"
    measure_command(context.build_command("split", "tiers.csv", group_flag, "--out=all-split.csv"))
    used_image_count = sum(row["split"] != "test" for row in read_rows("all-split.csv"))
    fraction_flag = f"--share={min(1, context.sweep_image_count / used_image_count)}"
    measure_command(context.build_command("sample", "all-split.csv", fraction_flag, "--out=split.csv"))
    # This downloads the pretrained weights for both implementations before any timing starts.
    measure_command(
        context.build_command("train", SWEEP_CONFIG, MANIFEST_FLAG, "--set=train.epochs=1", "--out=warm-up")
    )
    splits = [row["split"] for row in read_rows("split.csv")]
    return f"{splits.count('train'):,} train and {splits.count('val'):,} val images, {read_run_precision('warm-up')}"


def benchmark_sweep(context: Context) -> Comparison:
    """Measures from image files to the best trial. The baseline is timed once, since it takes up to hours."""
    details = prepare_sweep(context)
    arguments = "nas", str(SCRIPT_DIRECTORY / "sweep-fast.json"), MANIFEST_FLAG, f"--jobs={context.thread_count}"

    def measure_cxrsev() -> Measurement:
        for directory in "cache", "sweep":
            shutil.rmtree(directory, ignore_errors=True)
        return measure_command(context.build_command(*arguments, "--out=sweep"))

    results = [measure_cxrsev()]
    peer_result = measure_command(build_script_command("stock.py", SWEEP_CONFIG, "split.csv", context.peer_precision))
    results += [measure_cxrsev() for _ in range(context.repeat_count - 1)]
    accuracy = max(float(row["val_accuracy"]) for row in read_rows("sweep/best/history.csv"))
    notes = f"Best validation accuracy: cxrsev {accuracy:.4f}, peer {float(peer_result.stdout):.4f}"
    peer_name = f"Stock PyTorch {context.peer_precision}"
    return Comparison(aggregate_measurements(results), peer_result, details, peer_name, notes)


def benchmark_two_ranks(context: Context) -> Comparison:
    """The baseline is one single-threaded cxrsev process. Open MPI runs in a loopback-only network namespace."""
    details = prepare_sweep(context)
    sweep_command = context.build_command("nas", SWEEP_CONFIG, MANIFEST_FLAG, "--set=train.epochs=2", "--threads=1")
    isolation_prefix = ["unshare", "--map-root-user", "--net", str(context.cxrsev_file.with_name("loopback_only"))]
    mpirun = [f"{os.environ['CXRSEV_PREFIX']}/bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]

    def measure_sweep(launcher: list[str]) -> Measurement:
        shutil.rmtree("sweep", ignore_errors=True)
        return measure_command([*launcher, *sweep_command, "--out=sweep"])

    ranks_result, process_result = context.measure_interleaved(
        functools.partial(measure_sweep, isolation_prefix + mpirun), functools.partial(measure_sweep, [])
    )
    return Comparison(ranks_result, process_result, details, "One process")


def benchmark_startup(context: Context) -> Comparison:
    """The baseline is cxrsev with the MPI plugin preloaded, which is equivalent to linking MPI."""
    preload_prefix = ["env", f"LD_PRELOAD={context.cxrsev_file.with_name('libcxrsev_cluster.so')}"]
    command = context.build_command("nas", SWEEP_CONFIG, "--dry-run", "--set=data.manifest=missing.csv")
    plain_result, preloaded_result = context.measure_interleaved(
        functools.partial(measure_command, command), functools.partial(measure_command, preload_prefix + command)
    )
    return Comparison(plain_result, preloaded_result, peer_name="With the MPI plugin preloaded")

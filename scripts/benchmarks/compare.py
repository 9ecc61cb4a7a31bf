"""Runs each benchmark with cxrsev's commands and with its peers, and prints a Markdown table."""

import argparse
import json
import os
import random
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from context import Comparison, Context, build_script_command, read_rows, read_run_precision
from inference_benchmark import BRANCH_COUNT, benchmark_inference
from inference_peer import BATCH_SIZE, PEER_NAMES
from sweep_benchmarks import benchmark_startup, benchmark_sweep, benchmark_two_ranks
from timing import Measurement, measure_command

# These limit cxrsev and ATen, MKL, oneDNN, and OpenVINO's own kernels.
AVX2_ENVIRONMENT = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
}


def benchmark_training(name: str, image_size: int, context: Context, precision: str = "auto") -> Comparison:
    """Measures the median epoch after one warm-up epoch. Checkpoint time is excluded, since peer.py saves none."""
    epoch_count = context.repeat_count + 1
    overrides = f"train.epochs={epoch_count}", f"train.precision={precision}"
    result = measure_command(
        context.prepare_train_command(name, image_size, context.image_files[:10], "run", *overrides)
    )
    result.seconds = median([float(row["seconds"]) for row in read_rows("run/history.csv")][1:])
    used_precision = read_run_precision("run")
    shutil.rmtree("run")
    peer_precision = context.peer_precision if precision == "auto" else precision
    peer_result = measure_command(
        build_script_command("peer.py", "train", name, str(image_size), peer_precision, str(epoch_count))
    )
    peer_result.seconds = median(json.loads(peer_result.stdout)[1:])
    return Comparison(result, peer_result, used_precision, f"PyTorch {peer_precision}")


def benchmark_image_caching(context: Context) -> Comparison:
    files = context.image_files[: context.file_count]

    def measure_cxrsev() -> Measurement:
        shutil.rmtree("cache", ignore_errors=True)
        # The missing weights make the command exit immediately after it has built the image cache.
        command = context.prepare_train_command("vit_b_16", 512, files, "run", "model.weights=missing")
        return measure_command(command, expected_exit_code=2)

    peer_command = build_script_command("peer.py", "cache", "512", "peer.cache", *files)
    result, peer_result = context.measure_interleaved(measure_cxrsev, partial(measure_command, peer_command))
    return Comparison(result, peer_result, f"{len(files):,} {Path(files[0]).suffix} files", "pydicom and Pillow")


def benchmark_bootstrap(case_count: int, resample_count: int, context: Context) -> Comparison:
    rng = random.Random(0)
    rows = [f"{i},{i % 2},{rng.betavariate(2 + i % 2, 3 - i % 2):.9g}\n" for i in range(case_count)]
    Path("predictions.csv").write_text("id,label,p_1\n" + "".join(rows))
    command = context.build_command("evaluate", "predictions.csv", "--positive=1", f"--resamples={resample_count}")
    peer_command = build_script_command("peer.py", "bootstrap", "predictions.csv", str(resample_count))
    result, peer_result = context.measure_interleaved(
        partial(measure_command, command), partial(measure_command, peer_command)
    )
    return Comparison(result, peer_result, peer_name="scikit-learn")


ZOO_IMAGE_SIZES = {
    "vgg16": 224,
    "resnet18": 224,
    "resnet50": 224,
    "densenet121": 224,
    "inception_v3": 299,
    "efficientnet_b4": 224,
    "efficientnet_v2_s": 224,
    "convnext_tiny": 224,
    "swin_t": 224,
}
BENCHMARKS: dict[str, Callable[[Context], Comparison]] = {
    "Training ViT-B/16, 512 px": partial(benchmark_training, "vit_b_16", 512),
    "Training ViT-L/16, 512 px": partial(benchmark_training, "vit_l_16", 512),
    "Training ViT-B/32, 512 px": partial(benchmark_training, "vit_b_32", 512),
    "Training ViT-L/32, 512 px": partial(benchmark_training, "vit_l_32", 512),
    "Training ViT-B/16, 224 px": partial(benchmark_training, "vit_b_16", 224),
    "Training ViT-Ti/16, 224 px": partial(benchmark_training, "vit_ti_16", 224),
    "Training with train.precision=fp32, ViT-B/16, 224 px": partial(
        benchmark_training, "vit_b_16", 224, precision="fp32"
    ),
    "A sweep of 24 ViT-Ti/16 trials to its best trial": benchmark_sweep,
    "24 trials on two single-threaded ranks": benchmark_two_ranks,
    "Startup without MPI ranks": benchmark_startup,
    "Decoding to 512 px": benchmark_image_caching,
    "`predict`, ViT-B/16, 224 px": partial(benchmark_inference, "vit_b_16", 224, 1),
    "`predict`, ResNet-50, 224 px": partial(benchmark_inference, "resnet50", 224, 1),
    "`route`, three ViT-B/16, 224 px": partial(benchmark_inference, "vit_b_16", 224, BRANCH_COUNT),
    "`route`, three ResNet-50, 224 px": partial(benchmark_inference, "resnet50", 224, BRANCH_COUNT),
    "`predict` from a cold start, ViT-B/16": partial(benchmark_inference, "vit_b_16", 224, 1, file_count=1),
    "`evaluate`, 10,000 resamples of 2,230 cases": partial(benchmark_bootstrap, 2230, 10_000),
    **{f"Zoo training: {name}": partial(benchmark_training, name, size) for name, size in ZOO_IMAGE_SIZES.items()},
    **{
        f"Zoo prediction: {name}": partial(benchmark_inference, name, size, 1) for name, size in ZOO_IMAGE_SIZES.items()
    },
}


def parse_arguments() -> tuple[Context, list[str]]:
    """Returns the context and the names of the selected benchmarks."""
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--cxrsev", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("rsna_directory", type=Path, help="a directory in the Kaggle layout of RSNA 2018")
    parser.add_argument("name_filters", nargs="*", default=[], help="select benchmarks by a substring of their names")
    parser.add_argument("--files", type=int, default=1000, help="the file count of inference and decoding")
    parser.add_argument("--sweep-images", type=int, default=3600, help="the train and val image count of sweeps")
    parser.add_argument("--repeats", type=int, default=3, help="each time is the median of this many measurements")
    parser.add_argument("--peers", default=",".join(PEER_NAMES), help="the inference peers")
    parser.add_argument("--avx2", action="store_true", help="restrict cxrsev and the peers to AVX2")
    options = parser.parse_intermixed_args()

    filters = options.name_filters or [""]
    names = [name for name in BENCHMARKS if any(text in name.replace("`", "") for text in filters)]
    if not names:
        parser.error(f"no benchmark matches {filters}; the names are:\n  " + "\n  ".join(BENCHMARKS))
    if not (options.rsna_directory / "stage_2_train_images").is_dir():
        parser.error(f"{options.rsna_directory} has no directory stage_2_train_images")
    if options.files < BATCH_SIZE or options.files % BATCH_SIZE != 0:
        parser.error(f"--files is {options.files}, expected a positive multiple of the batch size, {BATCH_SIZE}")
    if options.repeats < 1:
        parser.error(f"--repeats is {options.repeats}, expected at least 1")
    if not set(options.peers.split(",")) <= PEER_NAMES.keys():
        parser.error(f"--peers is '{options.peers}', expected a subset of {','.join(PEER_NAMES)}")

    cpu_flags = Path("/proc/cpuinfo").read_text().split()
    context = Context(
        cxrsev_file=options.cxrsev.resolve(),
        rsna_directory=options.rsna_directory.resolve(),
        file_count=options.files,
        sweep_image_count=options.sweep_images,
        repeat_count=options.repeats,
        inference_peers=tuple(dict.fromkeys(options.peers.split(","))),
        thread_count=len(os.sched_getaffinity(0)),
        is_restricted_to_avx2=options.avx2 and "avx512f" in cpu_flags,
        # Without AVX512-BF16, bf16 is emulated, and is slower than fp32.
        peer_precision="bf16" if "avx512_bf16" in cpu_flags and not options.avx2 else "fp32",
    )
    return context, names


def format_row(name: str, comparison: Comparison) -> str:
    result, peer_result = comparison.cxrsev, comparison.peer
    cells = [
        f"{name}, {comparison.details}" if comparison.details else name,
        f"{result.seconds:.2f} s",
        comparison.peer_name,
        f"{peer_result.seconds:.2f} s",
        f"{peer_result.seconds / result.seconds:.2f}x",
        f"{result.peak_megabytes} MB",
        f"{peer_result.peak_megabytes} MB",
        comparison.notes,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    context, names = parse_arguments()
    # Otherwise PyTorch would use one thread per physical core, and cxrsev one per logical CPU.
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(context.thread_count)
    print(f"Threads: {context.thread_count}. Repeats: {context.repeat_count}.")
    if context.is_restricted_to_avx2:
        os.environ.update(AVX2_ENVIRONMENT)
        print("This CPU has AVX-512. cxrsev and the peers are restricted to AVX2, except where a row's notes say not.")
    print("\n| Workload | cxrsev | Peer | Peer time | Speedup | cxrsev memory | Peer memory | Notes |")
    print("|---" * 8 + "|", flush=True)
    zoo_speedups: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name in names:
            comparison = BENCHMARKS[name](context)
            print(format_row(name, comparison), flush=True)
            if name.startswith("Zoo"):
                speedup = comparison.peer.seconds / comparison.cxrsev.seconds
                zoo_speedups.setdefault(name.split(":")[0], []).append(speedup)
    for name, speedups in zoo_speedups.items():
        print(f"| {name}: geometric mean of {len(speedups)} | | | | {geometric_mean(speedups):.2f}x | | | |")


if __name__ == "__main__":
    main()

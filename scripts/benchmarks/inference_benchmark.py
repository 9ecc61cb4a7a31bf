"""Times `predict` and `route` against the fastest of the inference peers in inference_peer.py."""

import functools
import json
import shutil
from dataclasses import replace
from pathlib import Path

from context import Comparison, Context, build_script_command, read_rows, read_run_precision
from inference_peer import BATCH_SIZE, PEER_NAMES
from timing import Measurement, measure_command

BRANCH_COUNT = 3
TOLERANCE = 2e-3  # for the difference of a probability from fp32
DICOM_PREAMBLE_SIZE = 128
HEAD_FITTING_IMAGES_PER_CLASS = 12
# The other architectures use their default weights. The `network` tests download the same files.
PRETRAINED_WEIGHTS = {"vit_b_16": "hf:google/vit-base-patch16-224"}


@functools.cache
def prepare_input_files(context: Context, file_count: int) -> list[str]:
    """Returns `file_count` files with distinct names and content hashes, so that no program can reuse a result."""
    files = context.image_files[:file_count]
    Path("copies").mkdir(exist_ok=True)
    for index in range(len(files), file_count):
        source_file = Path(context.image_files[index % len(context.image_files)])
        content, marker = source_file.read_bytes(), f"copy {index}".encode()
        is_dicom = source_file.suffix == ".dcm"
        files.append(f"copies/copy-{index}{source_file.suffix}")
        Path(files[-1]).write_bytes(
            marker.ljust(DICOM_PREAMBLE_SIZE) + content[DICOM_PREAMBLE_SIZE:] if is_dicom else content + marker
        )
    return files


@functools.cache
def prepare_run(context: Context, name: str, image_size: int, seed: int, fit_head: bool) -> str:
    """Creates a run with pretrained weights, and returns its directory.

    Without `fit_head`, it predicts almost 0.5 for every image, which would hide the error of a lower precision.
    """
    run = f"{name}-{seed}{'-fitted' if fit_head else ''}"
    overrides = "train.epochs=1", f"train.seed={seed}", f"model.weights={PRETRAINED_WEIGHTS.get(name, 'default')}"
    measure_command(context.prepare_train_command(name, image_size, context.image_files[:4], run, *overrides))
    if not fit_head:
        return run
    labels = {row["patientId"]: row["Target"] for row in read_rows(context.rsna_directory / "stage_2_train_labels.csv")}
    fitting_files = []
    for label in "01":
        class_files = [file for file in context.image_files if labels.get(Path(file).stem) == label]
        fitting_files += class_files[seed::BRANCH_COUNT][-HEAD_FITTING_IMAGES_PER_CLASS:]
    measure_command(build_script_command("peer_models.py", "fit-head", run, *fitting_files))
    return run


@functools.cache
def export_run(run: str, batch_size: int) -> None:
    measure_command(build_script_command("peer_models.py", "export", run, str(batch_size)))


def build_peer_command(context: Context, peer: str, stream_count: int, runs: list[str], files: list[str]) -> list[str]:
    options = peer, context.peer_precision, str(stream_count), str(context.thread_count // stream_count)
    return build_script_command("inference_peer.py", *options, ",".join(runs), *files)


@functools.cache
def tune_stream_count(context: Context, peer: str, run: str, file_count: int) -> int:
    """Returns the faster of one stream with all threads and one single-threaded stream per thread."""
    min_file_count = BATCH_SIZE * context.thread_count
    if file_count < min_file_count:
        return 1
    files = prepare_input_files(context, file_count)[: 2 * min_file_count]

    def measure_loop_seconds(stream_count: int) -> float:
        output = measure_command(build_peer_command(context, peer, stream_count, [run], files)).stdout
        return float(json.loads(output)["loop_seconds"])

    return min({1, context.thread_count}, key=measure_loop_seconds)


def measure_cxrsev(context: Context, runs: list[str], files: list[str]) -> Measurement:
    shutil.rmtree("cache", ignore_errors=True)
    arguments = ["predict", *runs] if len(runs) == 1 else ["route", "--models", *runs, "--images"]
    Path("output.csv").unlink(missing_ok=True)
    return measure_command(context.build_command(*arguments, *files, "--out=output.csv"))


def read_cxrsev_probabilities(run_count: int, files: list[str]) -> list[float]:
    """Returns the positive probabilities from the last measure_cxrsev() call, in (file, run) order."""
    rows_by_id = {row["id"]: row for row in read_rows("output.csv")}
    columns = ["p_b"] if run_count == 1 else ["p1", "p2", "p3"]
    return [float(rows_by_id[Path(file).stem][column]) for file in files for column in columns]


def compute_reference_probabilities(
    context: Context, runs: list[str], files: list[str], image_size: int
) -> list[float]:
    """Applies PyTorch in fp32 to the pixels that cxrsev renders, so that decoding and resizing cause no difference."""
    shutil.rmtree("rendered", ignore_errors=True)
    measure_command(context.build_command("inspect", *files, "--png=rendered", f"--size={image_size}"))
    rendered_files = [f"rendered/{Path(file).stem}.png" for file in files]
    command = build_peer_command(replace(context, peer_precision="fp32"), "pytorch", 1, runs, rendered_files)
    probabilities: list[float] = json.loads(measure_command(command).stdout)["probabilities"]
    return probabilities


def compute_max_difference(values: list[float], reference_values: list[float]) -> float:
    return max(abs(value - reference) for value, reference in zip(values, reference_values, strict=True))


def benchmark_inference(
    name: str, image_size: int, run_count: int, context: Context, file_count: int | None = None
) -> Comparison:
    """Times whole commands: `predict` if `run_count` is 1, else `route`. Exporting and tuning are not timed."""
    files = prepare_input_files(context, file_count or context.file_count)
    # A fitted weights file has no stored checksum, and computing one would distort the time of a single file.
    runs = [prepare_run(context, name, image_size, seed, fit_head=len(files) > 1) for seed in range(run_count)]
    if context.inference_peers != ("pytorch",):
        for run in runs:
            export_run(run, min(BATCH_SIZE, len(files)))
    stream_counts = {peer: tune_stream_count(context, peer, runs[0], len(files)) for peer in context.inference_peers}

    cxrsev_result, *peer_results = context.measure_interleaved(
        functools.partial(measure_cxrsev, context, runs, files),
        *(
            functools.partial(measure_command, build_peer_command(context, peer, stream_count, runs, files))
            for peer, stream_count in stream_counts.items()
        ),
    )
    reference = compute_reference_probabilities(context, runs, files, image_size)
    difference = compute_max_difference(read_cxrsev_probabilities(run_count, files), reference)
    notes = [
        f"cxrsev differs from fp32 by {difference:.1e} ({'within' if difference <= TOLERANCE else 'OVER'} {TOLERANCE}) "
        f"on probabilities from {min(reference):.2f} to {max(reference):.2f}"
    ]

    eligible_results: dict[str, Measurement] = {}
    for (peer, stream_count), result in zip(stream_counts.items(), peer_results, strict=True):
        output = json.loads(result.stdout)
        peer_name = f"{PEER_NAMES[peer]} {output['precision']}"
        is_excluded = context.is_restricted_to_avx2 and output["ignores_isa_limit"]
        if not is_excluded:
            eligible_results[peer_name] = result
        notes.append(
            f"{peer_name}{' (excluded: not restricted to AVX2)' if is_excluded else ''}: {result.seconds:.2f} s, "
            f"streams {stream_count}, differs by {compute_max_difference(output['probabilities'], reference):.1e}"
        )
    if not eligible_results:
        raise SystemExit(f"none of --peers {','.join(context.inference_peers)} can be restricted to AVX2; add pytorch")
    fastest_name = min(eligible_results, key=lambda peer_name: eligible_results[peer_name].seconds)
    details = f"{len(files):,} {'file' if len(files) == 1 else 'files'}, {read_run_precision(runs[0])}"
    return Comparison(cxrsev_result, eligible_results[fastest_name], details, fastest_name, "; ".join(notes))

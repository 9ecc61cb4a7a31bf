"""Times cxrsev and its PyTorch baselines. These checks must run serially, and fail only if a command fails."""

import re
import sys
import time
from functools import partial
from pathlib import Path

from check_harness import SOURCE_DIRECTORY, Check, Environment, Workspace, read_rows, require
from generated_cohort import write_tier1_cohort

PEER_SCRIPT = SOURCE_DIRECTORY / "scripts/benchmarks/gpu_peer.py"
BATCH_SIZE = 8  # as in the paper


def get_image_size(environment: Environment) -> int:
    return 512 if environment.has_gpu else 32


def prepare_tier1_manifest(workspace: Workspace) -> Path:
    """Generates the paper's 8,851 normal and 1,999 mild images on first use; 1% of them without a GPU."""
    cohort_directory = workspace.environment.work_directory / "tier1-cohort"
    if not cohort_directory.exists():
        divisor = 1 if workspace.environment.has_gpu else 100
        write_tier1_cohort(cohort_directory, 8851 // divisor, 1999 // divisor)
        labels, images = cohort_directory / "stage_2_train_labels.csv", cohort_directory / "stage_2_train_images"
        workspace.run_cxrsev("annotate-extent", "--labels", labels, "--images", images, "--out=manifest.csv")
        workspace.run_cxrsev("stratify", "manifest.csv", "--thresholds=60455,139133", "--out=tiers.csv")
        workspace.run_cxrsev("split", "tiers.csv", "--group-by=none", "--out", cohort_directory / "split.csv")
    return cohort_directory / "split.csv"


def time_tier1_epoch(workspace: Workspace) -> str:
    """Times the second epoch between its log lines, so validation and the wait for checkpoints are included."""
    manifest = prepare_tier1_manifest(workspace)
    image_size = get_image_size(workspace.environment)
    overrides = (f"data.manifest={manifest}", f"data.image_size={image_size}", "model.weights=none", "train.epochs=2")
    config = SOURCE_DIRECTORY / "configs/rsna/paper/winner-tier1.json"
    start = time.monotonic()
    process = workspace.start_cxrsev("train", config, *(f"--set={override}" for override in overrides), "--out=run")
    epoch_end_times: list[float] = []

    def record_epoch_end() -> None:
        if workspace.count_logged_epochs() > len(epoch_end_times):
            epoch_end_times.append(time.monotonic())

    workspace.wait_for_process(process, on_poll=record_epoch_end)
    require(len(epoch_end_times) == 2, f"expected 2 epochs in the log, found {len(epoch_end_times)}")
    compute_seconds = float(read_rows(workspace.directory / "run/history.csv")[1]["seconds"])
    return (
        f"{epoch_end_times[1] - epoch_end_times[0]:.1f} s, or {compute_seconds:.1f} s in history.csv; "
        f"epoch 1 ends {epoch_end_times[0] - start:.1f} s after process start, including image decoding"
    )


def time_stock_epoch(workspace: Workspace) -> str:
    manifest = prepare_tier1_manifest(workspace)
    workspace.run_process(
        sys.executable, PEER_SCRIPT, "stock", get_image_size(workspace.environment), BATCH_SIZE, manifest
    )
    return f"{float(workspace.read_last_line()):.1f} s"


def time_compiled_step(step_count: int, workspace: Workspace) -> str:
    environment = workspace.environment
    cache = str(environment.work_directory / "inductor")
    arguments = ("compiled", get_image_size(environment), BATCH_SIZE, step_count)
    workspace.run_process(sys.executable, PEER_SCRIPT, *arguments, TORCHINDUCTOR_CACHE_DIR=cache)
    return f"{1000 * float(workspace.read_last_line()):.2f} ms"


def time_step(arguments: tuple[str | int, ...], variables: dict[str, str], workspace: Workspace) -> str:
    workspace.run_process(workspace.environment.binary_directory / "step_benchmark", *arguments, **variables)
    return f"{1000 * float(re.findall(r'[)]: ([0-9.]+) s', workspace.read_log())[0]):.2f} ms"


def warm_compiler_cache(workspace: Workspace) -> str:
    time_compiled_step(1, workspace)
    return "populated the torch.compile cache for the timed run"


# torch.compile takes a minute of CPU time, so this runs concurrently with the correctness checks.
COMPILATION_CHECK = Check("compiled PyTorch: compilation", "", warm_compiler_cache)


def list_speed_checks(environment: Environment) -> list[Check]:
    image_size = get_image_size(environment)
    step_count = 100 if environment.has_gpu else 2
    step_name = f"speed: step of vit_b_16, {image_size} px"
    # Each of cxrsev's timings includes a graph capture, so it needs more steps.
    step_arguments = ("vit_b_16", image_size, BATCH_SIZE, 250 if environment.has_gpu else step_count)
    checks = [
        Check("speed: tier 1 epoch, cxrsev", "", time_tier1_epoch),
        Check("speed: tier 1 epoch, stock PyTorch", "", time_stock_epoch),
        Check(step_name, "cxrsev", partial(time_step, step_arguments, {})),
        Check(step_name, "compiled PyTorch", partial(time_compiled_step, step_count)),
    ]
    if environment.has_gpu:
        small_step_arguments = ("vit_ti_16", 224, BATCH_SIZE, 100)
        small_step_name = "speed: step of vit_ti_16, 224 px"
        without_kernels = {"CXRSEV_CUDA_KERNELS": "0"}
        checks += [
            Check(step_name, "without kernels", partial(time_step, step_arguments, without_kernels)),
            Check(step_name, "nondeterministic", partial(time_step, (*step_arguments, 1, "false"), {})),
            Check(small_step_name, "without kernels", partial(time_step, small_step_arguments, without_kernels)),
            Check(small_step_name, "eager", partial(time_step, small_step_arguments, {"CXRSEV_CUDA_GRAPHS": "0"})),
            Check(small_step_name, "CUDA graph", partial(time_step, small_step_arguments, {})),
            Check(small_step_name, "4 concurrent trials", partial(time_step, (*small_step_arguments, 4), {})),
        ]
    return checks

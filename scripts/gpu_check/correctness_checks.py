"""Checks numerical results through the command line and the unit tests. These checks may run concurrently."""

import json
import re
import signal
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from check_harness import Check, Environment, Workspace, read_rows, require
from PIL import Image

# The maximum difference from the CPU's predictions, as a fraction of their range. A constant output would give 0.5.
TOLERANCES = {"fp32": 2e-3, "bf16": 0.25, "fp16": 0.25}
MASK_TOLERANCES = {"fp32": 1e-3, "bf16": 0.02, "fp16": 0.02}  # as a fraction of the pixels
REGRESSION_OVERRIDE = 'data.targets=["score"]'


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    overrides: tuple[str, ...] = ()
    saliency_methods: tuple[str, ...] = ("grad-cam",)
    epoch_count: int = 2


TASK_CASES = [
    Case("regression, ViT", "vit_ti_16", (REGRESSION_OVERRIDE,), ()),
    Case("evidential regression, CNN", "resnet18", (REGRESSION_OVERRIDE, "model.evidential=true"), ()),
    Case("extent, ViT", "vit_ti_16", ("model.objective=extent",), ("opacity", "grad-cam")),
    Case("extent, CNN", "resnet18", ("model.objective=extent", "train.start_scale=0.75"), ("opacity", "grad-cam")),
    Case("frozen encoder", "dinov2_s", ("model.frozen=true", "model.head_layers=2", "model.dropout=0.2")),
    Case("fine-tuned fusion", "tmf_rse", (REGRESSION_OVERRIDE, "model.frozen=false"), ()),
    Case("lung-masked input", "resnet18", ("data.lung_masked=true", "augment.haze=0.5", "augment.contrast=0.2")),
    Case("token dropping", "vit_ti_16", ("train.token_drop=0.5", "train.start_scale=0.5"), epoch_count=3),
    Case("SGD with clipping", "resnet18", ("train.optimizer=sgd", "train.clip_norm=1")),
    Case("Adam with accumulation", "vit_ti_16", ("train.optimizer=adam", "train.batch_size=4", "train.accumulation=2")),
    Case("ViT with SGD and clipping", "vit_ti_16", ("train.optimizer=sgd", "train.clip_norm=1"), ()),
    Case("nondeterministic attention", "vit_ti_16", ("train.deterministic=false",), ()),
]


def list_architecture_cases(environment: Environment) -> list[Case]:
    help_text = subprocess.check_output([environment.binary_directory / "cxrsev", "train", "--help"], text=True)
    cases = []
    for model in help_text.partition("\nModels: ")[2].splitlines()[0].split(", "):
        overrides = (REGRESSION_OVERRIDE,) if model == "tmf_rse" else ()
        methods = ("grad-cam", "rollout") if model.startswith(("vit", "dino")) else ("grad-cam",)
        cases.append(Case(model, model, overrides, () if model in ("unet", "tmf_rse") else methods, epoch_count=1))
    return cases


def write_config(workspace: Workspace, model: str, epoch_count: int, **sections: object) -> Path:
    cohort_directory = workspace.environment.work_directory / "small"
    config = {
        "data": {
            "manifest": str(cohort_directory / "split.csv"),
            "image_size": 128,
            "embeddings": str(cohort_directory / "zones.safetensors"),
        },
        "model": {"name": model, "weights": "none"},
        "train": {"epochs": epoch_count, "batch_size": 8, "lr": 1e-4, "select_by": "loss"},
    }
    file = workspace.directory / "config.json"
    file.write_text(json.dumps(config | sections))
    return file


def compare_predictions(actual_file: Path, expected_file: Path) -> float:
    """Returns the largest difference in a probability or an estimated score, as a fraction of the expected range."""
    columns = [name for name in read_rows(expected_file)[0] if name.startswith("p_") or name == "score_pred"]
    actual, expected = (
        np.array([[float(row[name]) for name in columns] for row in read_rows(file)])
        for file in (actual_file, expected_file)
    )
    # min_range bounds the denominator, which would otherwise amplify the rounding errors of a nearly constant model.
    min_range = 0.2 if "score_pred" in columns else 0.02
    return float(np.abs(actual - expected).max() / max(np.ptp(expected), min_range))


def compare_masks(actual_directory: Path, expected_directory: Path) -> float:
    """Returns the fraction of pixels that differ."""
    actual, expected = (
        np.array([Image.open(directory / row["mask"]) for row in read_rows(directory / "manifest.csv")])
        for directory in (actual_directory, expected_directory)
    )
    return float((actual != expected).mean())


def check_case(case: Case, precision: str, workspace: Workspace) -> str:
    """Runs train, predict and explain as the steps of a study, which initializes CUDA once for all of them."""
    cohort_directory = workspace.environment.work_directory / "small"
    overrides = [f"--set={override}" for override in (*case.overrides, f"train.precision={precision}")]
    config = write_config(workspace, case.model, case.epoch_count)
    suffix = "" if case.model == "unet" else ".csv"
    inputs = ["run", str(cohort_directory / "val.csv"), f"--embeddings={cohort_directory / 'zones.safetensors'}"]
    steps = {
        "train": ["train", str(config), *overrides, "--out=run"],
        "predict": ["predict", *inputs, f"--out=device{suffix}"],
        "predict-cpu": ["predict", *inputs, "--device=cpu", "--cache=cpu-cache", f"--out=cpu{suffix}"],
    } | {
        method: ["explain", *inputs, f"--method={method}", "--resamples=100", f"--out={method}"]
        for method in case.saliency_methods
    }
    study = {"steps": [{"name": name, "run": arguments} for name, arguments in steps.items()]}
    (workspace.directory / "study.json").write_text(json.dumps(study))
    workspace.run_cxrsev("run", "study.json", f"--threads={workspace.environment.threads_per_check}", "--out=study")

    compute_description = json.loads((workspace.directory / "run/summary.json").read_text())["compute"]
    expected_prefix = f"{workspace.environment.device}, {precision}"
    require(
        compute_description.startswith(expected_prefix),
        f"summary.json: compute is '{compute_description}', expected '{expected_prefix}'",
    )
    for method in case.saliency_methods:
        require(any((workspace.directory / method / "overlays").iterdir()), f"{method} wrote no overlay")
    directory = workspace.directory
    if case.model == "unet":
        difference, tolerance = compare_masks(directory / "device", directory / "cpu"), MASK_TOLERANCES[precision]
    else:
        # predict selects the fastest 16-bit type, so only the validation predictions are guaranteed to use `precision`.
        files = (directory / "device.csv", directory / "run/predictions.csv")
        difference = max(compare_predictions(file, directory / "cpu.csv") for file in files)
        tolerance = TOLERANCES[precision]
    require(
        difference <= tolerance, f"predictions differ from the CPU's by {difference:.1e}, expected at most {tolerance}"
    )
    return f"{difference:.0e}"


def require_identical_runs(actual: Path, expected: Path) -> None:
    losses = [[row["val_loss"] for row in read_rows(run / "history.csv")] for run in (actual, expected)]
    require(losses[0] == losses[1], f"the validation losses of {actual.name} and {expected.name} differ")
    weights = [(run / "model.safetensors").read_bytes() for run in (actual, expected)]
    require(weights[0] == weights[1], f"the weights of {actual.name} and {expected.name} differ")


def check_concurrent_trials(workspace: Workspace) -> str:
    grid = {"model.name": ["vit_ti_16", "resnet18"], "train.lr": [3e-4, 1e-4], "model.dropout": [0, 0.2]}
    config = write_config(workspace, "vit_ti_16", 3 if workspace.environment.has_gpu else 1, sweep={"grid": grid})
    workspace.run_cxrsev("nas", config, "--dry-run")
    for job_count in (4, 1):
        workspace.run_cxrsev("nas", config, "--jobs", job_count, "--threads", job_count, "--out", f"jobs-{job_count}")
    trials = read_rows(workspace.directory / "jobs-4/trials.csv")
    for trial in trials:
        require(trial["status"] == "finished", f"trial {trial['trial']}: {trial['error']}")
        require_identical_runs(*(workspace.directory / f"jobs-{n}/trial-{trial['trial']:0>2}" for n in (4, 1)))
    return f"{len(trials)} trials, trained with --jobs 4, are bit-identical to --jobs 1"


def check_resume(model: str, workspace: Workspace) -> str:
    config = write_config(workspace, model, 40 if workspace.environment.has_gpu else 6)
    command = (
        "train",
        config,
        "--set=model.dropout=0.2",
        f"--threads={workspace.environment.threads_per_check}",
        "--out",
    )
    workspace.run_cxrsev(*command, "uninterrupted")

    def stop_after_next_epoch(stop_signal: int, expected_exit_code: int) -> None:
        initial_epoch_count = workspace.count_logged_epochs()
        process = workspace.start_cxrsev(*command, "resumed")
        pending_signals = [stop_signal]  # a second SIGTERM would skip the checkpoint

        def signal_once() -> None:
            if pending_signals and workspace.count_logged_epochs() > initial_epoch_count:
                process.send_signal(pending_signals.pop())

        workspace.wait_for_process(process, expected_exit_code, signal_once)
        require(not (workspace.directory / "resumed/summary.json").exists(), "the run finished before the signal")

    stop_after_next_epoch(signal.SIGTERM, 128 + signal.SIGTERM)
    stop_after_next_epoch(signal.SIGKILL, -signal.SIGKILL)
    workspace.run_cxrsev(*command, "resumed")
    require_identical_runs(workspace.directory / "resumed", workspace.directory / "uninterrupted")
    return "is bit-identical after SIGTERM and SIGKILL"


def check_demo(workspace: Workspace) -> str:
    workspace.run_cxrsev("demo", f"--threads={workspace.environment.threads_per_check}", "--out=demo")
    require((workspace.directory / "demo/report/index.html").exists(), "demo/report/index.html does not exist")
    workspace.run_cxrsev("profile", "demo/tier1")
    return "ran the sweep, cross-inference, routing and report on DICOM files"


def check_unit_tests(program: str, shard_index: int, shard_count: int, workspace: Workspace) -> str:
    environment_variables = {
        "GTEST_SHARD_INDEX": str(shard_index),
        "GTEST_TOTAL_SHARDS": str(shard_count),
        "OMP_NUM_THREADS": str(workspace.environment.threads_per_check),
    }
    try:
        workspace.run_process(
            workspace.environment.binary_directory / program, "--gtest_brief=1", **environment_variables
        )
    finally:
        failed_tests = dict.fromkeys(re.findall(r"\[  FAILED  \] (\S+\.[\w/]+)", workspace.read_log()))
        require(not failed_tests, ", ".join(failed_tests))
    counts = re.findall(r"\[  (PASSED|SKIPPED) +\] (\d+) test", workspace.read_log())
    return ", ".join(f"{count} {outcome.lower()}" for outcome, count in counts)


def list_correctness_checks(environment: Environment) -> list[Check]:
    """Returns the checks with the slowest first, to minimize the total time of a concurrent run."""
    checks = [Check("demo", "", check_demo), Check("nas --jobs", "", check_concurrent_trials)]
    checks += [Check("stop and resume", model, partial(check_resume, model)) for model in ("vit_ti_16", "resnet18")]
    shard_count = 3 if environment.has_gpu else 1
    for program in ("test_ops", "test_models", "test_engine"):
        for index in range(shard_count):
            checks.append(Check(program, f"#{index + 1}", partial(check_unit_tests, program, index, shard_count)))
    for case in list_architecture_cases(environment) + TASK_CASES:
        # Most CPUs emulate 16-bit arithmetic, which is too slow for all but the smallest model.
        precisions = list(TOLERANCES) if environment.has_gpu or case.model == "vit_micro_8" else ["fp32"]
        checks += [Check(case.name, precision, partial(check_case, case, precision)) for precision in precisions]
    return checks

"""Runs the checks of scripts/gpu-check against built binaries, prints one table, and exits 1 if any failed."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from check_harness import Check, Environment, Result, format_table, run_check
from correctness_checks import list_correctness_checks
from generated_cohort import write_small_cohort
from speed_checks import COMPILATION_CHECK, list_speed_checks

MAX_CONCURRENT_CPU_CHECKS = 4  # bounds the memory of concurrent ViT-L runs
GPU_GIB_PER_CHECK = 6  # ViT-L with its optimizer state and a CUDA context


def select_checks(checks: list[Check], name_filters: list[str]) -> list[Check]:
    return [check for check in checks if not name_filters or any(text in check.title for text in name_filters)]


def count_concurrent_checks(gpu_description: str) -> int:
    core_count = len(os.sched_getaffinity(0))
    if not gpu_description:
        return min(core_count, MAX_CONCURRENT_CPU_CHECKS)
    memory_gib = int(gpu_description.partition(" GiB")[0].rpartition(" ")[2])
    return max(1, min(core_count, memory_gib // GPU_GIB_PER_CHECK))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", type=Path, required=True, help="the directory with cxrsev and the unit tests")
    parser.add_argument("--logs", type=Path, required=True, help="the log directory; its contents are deleted")
    parser.add_argument("--build-seconds", type=float, default=0, help="the elapsed build time, in seconds")
    parser.add_argument(
        "--time-limit", type=float, default=530, help="the timeout in seconds for the build and all checks; GPU only"
    )
    parser.add_argument("name_filters", nargs="*", help="run only the checks whose names contain one of these")
    options = parser.parse_args()
    start = time.monotonic() - options.build_seconds
    shutil.rmtree(options.logs, ignore_errors=True)
    options.logs.mkdir(parents=True)

    version = subprocess.check_output([options.binaries / "cxrsev", "--version"], text=True)
    print(version, flush=True)
    gpu_description = next((line for line in version.splitlines() if "cuda:0" in line), "")
    has_gpu = bool(gpu_description)
    with tempfile.TemporaryDirectory(prefix="cxrsev-gpu-check-") as directory:
        process_timeout_seconds, total_seconds = (180, options.time_limit) if has_gpu else (1200, math.inf)
        environment = Environment(
            options.binaries.resolve(),
            Path(directory),
            options.logs.resolve(),
            has_gpu,
            process_timeout_seconds,
            start + total_seconds,
        )
        # Five full batches are enough to capture and replay the CUDA graph. The partial sixth batch runs eagerly.
        write_small_cohort(environment.work_directory / "small", train_count=44 if has_gpu else 12)
        concurrent_checks = select_checks(
            [COMPILATION_CHECK, *list_correctness_checks(environment)], options.name_filters
        )
        serial_checks = select_checks(list_speed_checks(environment), options.name_filters)
        if not concurrent_checks and not serial_checks:
            parser.error(f"no check's name contains any of {options.name_filters}")
        results = [Result("build", "", True, "", options.build_seconds)]
        with ThreadPoolExecutor(count_concurrent_checks(gpu_description)) as pool:
            results += pool.map(partial(run_check, environment), concurrent_checks)
        print(f"The correctness checks ended after {time.monotonic() - start:.0f} s", flush=True)
        results += [run_check(environment, check) for check in serial_checks]

    failure_count = sum(not result.passed for result in results)
    print(
        "\nEach precision's number is the largest difference from the CPU's predictions, as a fraction of their range."
    )
    print(f"Logs: {options.logs}")
    print(
        f"{failure_count} of {len(results)} checks failed on {'the GPU' if has_gpu else 'the CPU, at a reduced size'}, "
        f"in {time.monotonic() - start:.0f} s.\n"
    )
    print(format_table(results))
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())

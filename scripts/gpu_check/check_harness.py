"""Runs checks in isolation from one another, and formats their results as one table."""

import csv
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parents[2]
Argument = str | int | Path


class CheckError(Exception):
    pass


def require(condition: bool, message: str) -> None:
    if not condition:
        raise CheckError(message)


def read_rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as table:
        return list(csv.DictReader(table))


@dataclass(frozen=True)
class Environment:
    binary_directory: Path
    work_directory: Path
    log_directory: Path
    has_gpu: bool
    process_timeout_seconds: float
    deadline: float  # the time.monotonic() value by which all checks must finish

    @property
    def timeout_seconds(self) -> float:
        return max(0, min(self.process_timeout_seconds, self.deadline - time.monotonic()))

    @property
    def threads_per_check(self) -> int:
        return 2 if self.has_gpu else 1

    @property
    def device(self) -> str:
        return "cuda:0" if self.has_gpu else "cpu"


@dataclass(frozen=True)
class Workspace:
    """Runs the processes of one check in its working directory, and appends their output to its log file."""

    environment: Environment
    directory: Path
    log_file: Path

    def start_process(self, *command: Argument, **variables: str) -> subprocess.Popen[bytes]:
        arguments = [str(argument) for argument in command]
        with self.log_file.open("a") as log:
            print("$", *arguments, file=log, flush=True)
            return subprocess.Popen(
                arguments, cwd=self.directory, env=os.environ | variables, stdout=log, stderr=log, process_group=0
            )

    def wait_for_process(
        self, process: subprocess.Popen[bytes], expected_exit_code: int = 0, on_poll: Callable[[], None] = lambda: None
    ) -> None:
        timeout_seconds = self.environment.timeout_seconds
        deadline = time.monotonic() + timeout_seconds
        while process.poll() is None:
            if time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise CheckError(f"timeout after {timeout_seconds:.0f} s")
            time.sleep(0.01)
            on_poll()
        require(
            process.returncode == expected_exit_code,
            f"exit code {process.returncode}, expected {expected_exit_code}: {self.read_last_line()}",
        )
        require("capture failed" not in self.read_log(), "a CUDA graph capture failed")
        require("failed its check" not in self.read_log(), "a kernel failed its first-use check")

    def run_process(self, *command: Argument, **variables: str) -> None:
        self.wait_for_process(self.start_process(*command, **variables))

    def start_cxrsev(self, *arguments: Argument) -> subprocess.Popen[bytes]:
        environment = self.environment
        cache = environment.work_directory / "cache"
        program = environment.binary_directory / "cxrsev"
        return self.start_process(program, "--device", environment.device, "--cache", cache, *arguments)

    def run_cxrsev(self, *arguments: Argument) -> None:
        self.wait_for_process(self.start_cxrsev(*arguments))

    def read_log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def count_logged_epochs(self) -> int:
        """Counts over all processes of the check. On a GPU, history.csv may lag behind the log."""
        return len(re.findall(r"epoch [0-9]+/[0-9]+: training loss", self.read_log()))

    def read_last_line(self) -> str:
        return self.read_log().rstrip().rpartition("\n")[2]


@dataclass(frozen=True)
class Check:
    name: str  # consecutive checks with the same name share a row of the table
    variant: str
    run: Callable[[Workspace], str]  # returns a description of its measurement, or raises on failure

    @property
    def title(self) -> str:
        return f"{self.name} {self.variant}".strip()


@dataclass(frozen=True)
class Result:
    name: str
    variant: str
    passed: bool
    detail: str
    seconds: float


def run_check(environment: Environment, check: Check) -> Result:
    file_name = "".join(character if character.isalnum() else "-" for character in check.title)
    directory = environment.work_directory / file_name
    directory.mkdir()
    start = time.monotonic()
    workspace = Workspace(environment, directory, environment.log_directory / f"{file_name}.log")
    try:
        require(environment.timeout_seconds > 0, "not run: the --time-limit was exceeded")
        passed, detail = True, check.run(workspace)
    except Exception as error:  # no exception may prevent the remaining checks from running
        passed, detail = False, str(error) if isinstance(error, CheckError) else repr(error)
    print(f"{'passed' if passed else 'FAILED'} {check.title}: {detail}", file=sys.stderr, flush=True)
    shutil.rmtree(directory, ignore_errors=True)  # one ViT-L run occupies 5 GB
    return Result(check.name, check.variant, passed, detail, time.monotonic() - start)


def format_table(results: list[Result]) -> str:
    lines = ["| Check | Result | Seconds | Detail |", "|---|---|---|---|"]
    for name, group in itertools.groupby(results, lambda result: result.name):
        variants = list(group)
        failures = [result for result in variants if not result.passed]
        details = "; ".join(f"{result.variant} {result.detail:.160}".strip() for result in failures or variants)
        seconds = max(result.seconds for result in variants)
        lines.append(f"| {name} | {'FAILED' if failures else 'passed'} | {seconds:.0f} | {details} |")
    return "\n".join(lines)

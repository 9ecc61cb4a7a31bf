"""Measures the wall-clock time and peak resident memory of a command."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass
class Measurement:
    seconds: float
    peak_megabytes: int
    stdout: str = ""


def measure_command(command: list[str], expected_exit_code: int = 0) -> Measurement:
    """Runs `command`. Exits with its stderr if its exit code is not `expected_exit_code`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        _, wait_status, usage = os.wait4(subprocess.Popen(command, stdout=stdout, stderr=stderr).pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        exit_code = os.waitstatus_to_exitcode(wait_status)
        if exit_code != expected_exit_code:
            sys.exit(
                f"{' '.join(command[:8])} exited with code {exit_code}, expected {expected_exit_code}:\n{stderr.read()}"
            )
        return Measurement(seconds, usage.ru_maxrss // 1024, stdout.read())

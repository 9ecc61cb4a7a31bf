"""Runs clang-tidy for scripts/lint, on one unity source for each CMake target.

A target that has passed is skipped until its sources, the project headers that they include, its compiler flags or the
clang-tidy configuration change.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD_DIRECTORY = ROOT / "build/lint"
INCLUDE_DIRECTORIES = [ROOT / "include", ROOT / "src", ROOT / "tests", BUILD_DIRECTORY / "embedded"]


@dataclass(frozen=True)
class CompileSettings:
    target: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class LintJob:
    sources: list[Path]
    unity_source: Path
    command: list[str]
    pass_marker: Path


def group_sources() -> dict[CompileSettings, list[Path]]:
    """Groups every .cpp file by its target and flags."""
    settings_by_source: dict[Path, CompileSettings] = {}
    for entry in json.loads((BUILD_DIRECTORY / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if not source.is_relative_to(BUILD_DIRECTORY):
            arguments = shlex.split(entry["command"])
            target = re.split(r"CMakeFiles/|\.dir/", entry["output"])[1]
            settings_by_source[source] = CompileSettings(target, tuple(arguments[1 : arguments.index("-o")]))

    groups: dict[CompileSettings, list[Path]] = defaultdict(list)
    for source in sorted([*ROOT.glob("src/**/*.cpp"), *ROOT.glob("tests/**/*.cpp")]):
        settings = settings_by_source.get(source)
        if settings is None:
            # This build excludes the source, as a CPU build excludes cuda/. It takes the flags of its nearest neighbor.
            neighbor = max(settings_by_source, key=lambda other: len(os.path.commonpath([source, other])))
            settings = settings_by_source[neighbor]
            settings = CompileSettings(f"{settings.target}_excluded", settings.flags)
        groups[settings].append(source)
    return groups


@functools.cache
def list_direct_includes(file: Path) -> list[Path]:
    names = re.findall(r'^ *# *include "([^"]+)"', file.read_text(), re.MULTILINE)
    candidates = [directory / name for name in names for directory in [file.parent, *INCLUDE_DIRECTORIES]]
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def list_dependencies(sources: list[Path]) -> list[Path]:
    """Returns the sources and every project file that they include, directly or not."""
    dependencies = set(sources)
    pending = list(sources)
    while pending:
        new_includes = set(list_direct_includes(pending.pop())) - dependencies
        dependencies |= new_includes
        pending += new_includes
    return sorted(dependencies)


def compute_cache_key(command: list[str], sources: list[Path]) -> str:
    # The paths in the command identify the environments, and so the library headers and the clang-tidy version.
    digest = hashlib.sha256(json.dumps(command).encode())
    for file in [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy", *list_dependencies(sources)]:
        digest.update(os.fsencode(file) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def create_job(settings: CompileSettings, sources: list[Path], options: argparse.Namespace) -> LintJob:
    unity_source = BUILD_DIRECTORY / f"tidy-{settings.target}-{sources[0].stem}.cpp"
    config_file = ROOT / ("tests/.clang-tidy" if sources[0].is_relative_to(ROOT / "tests") else ".clang-tidy")
    command = [options.clang_tidy, "--quiet", f"--config-file={config_file}", str(unity_source), "--"]
    command += [*settings.flags, *options.extra_flag]
    return LintJob(sources, unity_source, command, options.cache_directory / compute_cache_key(command, sources))


def build_precompiled_header() -> None:
    """Runs the header's compile command directly, because ninja would first compile the modules below it."""
    query = ["ninja", "-t", "commands", "-s", "CMakeFiles/cxrsev_ops.dir/cmake_pch.hxx.pch"]
    command = subprocess.check_output(query, cwd=BUILD_DIRECTORY, text=True)
    subprocess.run(["sh", "-ec", command], cwd=BUILD_DIRECTORY, check=True)


def run_job(job: LintJob) -> bool:
    """Prints clang-tidy's findings, and returns whether there are none."""
    job.unity_source.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in job.sources))
    result = subprocess.run(job.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
        return False
    job.pass_marker.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--cache-directory", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--extra-flag", action="append", default=[])
    options = parser.parse_args()
    options.cache_directory.mkdir(parents=True, exist_ok=True)
    largest_first = sorted(group_sources().items(), key=lambda group: -len(group[1]))
    jobs = [create_job(settings, sources, options) for settings, sources in largest_first]
    pending_jobs = [job for job in jobs if not job.pass_marker.exists()]
    # The precompiled header halves the time of each target that includes LibTorch.
    if any("-include-pch" in job.command for job in pending_jobs):
        build_precompiled_header()
    with ThreadPoolExecutor(options.jobs) as executor:
        has_passed = list(executor.map(run_job, pending_jobs))
    return 0 if all(has_passed) else 1


if __name__ == "__main__":
    sys.exit(main())

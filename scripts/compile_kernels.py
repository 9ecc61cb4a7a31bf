"""Compiles every GPU kernel with NVRTC for scripts/compile-cuda, and fails on any error or warning.

A compute capability that has passed is skipped until the kernels, this script or the NVRTC library change.
"""

import argparse
import ctypes
import hashlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

KERNEL_DIRECTORY = Path(__file__).resolve().parent.parent / "src/ops/gpu/kernels"
KERNEL_FILES = sorted(KERNEL_DIRECTORY.iterdir())
MIN_ATTENTION_CAPABILITY = 80  # as in src/ops/gpu/fused_attention.cpp


def create_source(capability: int) -> str:
    """Returns a program with an entry point for each kernel and element type that this capability can run."""
    names = re.findall(r"^struct (\w+Kernel)\b", "".join(file.read_text() for file in KERNEL_FILES), re.MULTILINE)
    if not names:
        sys.exit(f"{KERNEL_DIRECTORY} defines no kernel")
    names = [name for name in names if capability >= MIN_ATTENTION_CAPABILITY or "Attention" not in name]
    types = [f"{name}<c10::{half}>" for name in names for half in ("BFloat16", "Half")] + ["ColumnSumKernel<float>"]
    lines = [f'#include "{file.name}"' for file in KERNEL_FILES]
    lines += [f"CXRSEV_DEFINE_ENTRY_POINT(kernel{i}, cxrsev::ops::gpu::{name})" for i, name in enumerate(types)]
    return "\n".join(lines)


def compile_kernels(library_file: Path, cache_directory: Path, capability: int) -> bool:
    """Prints NVRTC's messages, and returns whether there are none."""
    digest = hashlib.sha256(f"{library_file} {capability}".encode())
    for file in [Path(__file__), *KERNEL_FILES]:
        digest.update(file.name.encode() + file.read_bytes())
    pass_marker = cache_directory / digest.hexdigest()
    if pass_marker.exists():
        return True

    # The options and the in-memory headers are those of src/ops/gpu/cuda/runtime.cpp.
    architecture = f"sm_{capability}{'a' if capability == 90 else ''}"
    options = ["-std=c++20", "-default-device", f"-arch={architecture}"]
    nvrtc = ctypes.CDLL(str(library_file))
    program, log_size = ctypes.c_void_p(), ctypes.c_size_t()
    header_array_type = ctypes.c_char_p * len(KERNEL_FILES)
    contents = header_array_type(*(file.read_bytes() for file in KERNEL_FILES))
    names = header_array_type(*(file.name.encode() for file in KERNEL_FILES))
    source = create_source(capability).encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", len(KERNEL_FILES), contents, names)
    option_array = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), option_array)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(log_size))
    log = ctypes.create_string_buffer(log_size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    messages = [line for line in log.value.decode().splitlines() if line and "are deprecated" not in line]
    if status != 0 or messages:
        print(f"{architecture}: NVRTC returned {status}\n{log.value.decode()}", flush=True)
        return False
    pass_marker.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True, help="the path of libnvrtc.so")
    parser.add_argument("--cache-directory", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("capabilities", type=int, nargs="+", help="each is 10 * major + minor")
    options = parser.parse_args()
    options.cache_directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as executor:
        compile_for_capability = partial(compile_kernels, options.library, options.cache_directory)
        has_passed = list(executor.map(compile_for_capability, options.capabilities))
    return 0 if all(has_passed) else 1


if __name__ == "__main__":
    sys.exit(main())

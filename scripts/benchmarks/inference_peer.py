"""Applies runs to image files with PyTorch, ONNX Runtime or OpenVINO, and prints the result as JSON.

Usage: inference_peer.py PEER PRECISION STREAM_COUNT THREADS_PER_STREAM RUN[,RUN]... FILE...
Streams process batches concurrently. Imports are local to each function, since start-up is timed too.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from peer import load_image

BATCH_SIZE = 8
PEER_NAMES = {"pytorch": "PyTorch", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


@dataclass(frozen=True)
class PeerOptions:
    precision: str
    stream_count: int
    threads_per_stream: int
    batch_size: int


@dataclass(frozen=True)
class PeerModel:
    compute_logits: Callable[[Any], Any]  # maps a NumPy array (B, 3, H, W) to one of (B, 2); thread-safe
    precision: str
    ignores_isa_limit: bool  # whether it uses AVX-512 despite the environment variables of --avx2


def read_model_card(run_directory: Path) -> Any:
    return json.loads((run_directory / "model.json").read_text())


def get_exported_file(run_directory: Path, batch_size: int, suffix: str) -> str:
    return f"{run_directory}-batch{batch_size}{suffix}"


def load_batch(files: list[str], preprocessing: dict[str, Any]) -> Any:
    import numpy as np

    gray_images = np.stack([load_image(file, preprocessing["image_size"]) for file in files])[:, None]
    mean, std = (255 * np.array(preprocessing[key], np.float32)[:, None, None] for key in ("mean", "std"))
    return (gray_images - mean) / std


def import_openvino() -> Any:
    # Importing the model converter would send a telemetry event. The runtime works without it.
    modules: dict[str, Any] = sys.modules
    modules["openvino.tools.ovc"] = None
    import openvino

    return openvino


def load_pytorch_model(run_directory: Path, options: PeerOptions) -> PeerModel:
    import torch
    from peer_models import load_timm_model

    torch.set_num_threads(options.threads_per_stream)
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    model = load_timm_model(run_directory).to(dtype, memory_format=torch.channels_last)

    def compute_logits(images: Any) -> Any:
        with torch.inference_mode():
            return model(torch.from_numpy(images).to(dtype, memory_format=torch.channels_last)).float().numpy()

    return PeerModel(compute_logits, options.precision, torch.backends.cpu.get_cpu_capability() == "AVX512")


def load_onnxruntime_model(run_directory: Path, options: PeerOptions) -> PeerModel:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = options.threads_per_stream
    session_options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # done in the export
    # Each run has its own thread pool, whose idle threads would otherwise spin while another run computes.
    session_options.add_session_config_entry("session.force_spinning_stop", "1")
    model_file = get_exported_file(run_directory, options.batch_size, ".onnx")
    session = onnxruntime.InferenceSession(model_file, session_options, ["CPUExecutionProvider"])
    # Its kernel library, MLAS, has no bf16 on x86, and selects the instruction set from CPUID alone.
    return PeerModel(lambda images: session.run(None, {"images": images})[0], "fp32", ignores_isa_limit=True)


def load_openvino_model(run_directory: Path, options: PeerOptions) -> PeerModel:
    properties = {
        "INFERENCE_PRECISION_HINT": "bf16" if options.precision == "bf16" else "f32",
        "NUM_STREAMS": str(options.stream_count),
        "INFERENCE_NUM_THREADS": options.stream_count * options.threads_per_stream,
        "ENABLE_HYPER_THREADING": True,  # otherwise it uses only one thread per physical core
    }
    model_file = get_exported_file(run_directory, options.batch_size, ".xml")
    model = import_openvino().Core().compile_model(model_file, "CPU", properties)
    idle_requests: SimpleQueue[Any] = SimpleQueue()
    for _ in range(options.stream_count):
        idle_requests.put(model.create_infer_request())

    def compute_logits(images: Any) -> Any:
        request = idle_requests.get()
        request.start_async([images], share_inputs=True)
        request.wait()
        logits = request.get_output_tensor().data.copy()
        idle_requests.put(request)
        return logits

    # ONEDNN_MAX_CPU_ISA does not limit the layers that OpenVINO implements with MLAS. One is only a classifier head.
    kernels = [node.get_rt_info()["primitiveType"].astype(str) for node in model.get_runtime_model().get_ops()]
    unrestricted_count = sum(any(name in kernel for name in ("avx512", "amx", "mlas")) for kernel in kernels)
    precision_hint = model.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return PeerModel(compute_logits, {"f32": "fp32"}.get(precision_hint, precision_hint), unrestricted_count > 1)


def predict_files(peer: str, options: PeerOptions, run_directories: list[Path], files: list[str]) -> dict[str, Any]:
    """Returns the positive probabilities in (file, run) order. Each file is decoded once."""
    import numpy as np

    loaders = {"pytorch": load_pytorch_model, "onnxruntime": load_onnxruntime_model, "openvino": load_openvino_model}
    models = [loaders[peer](run_directory, options) for run_directory in run_directories]
    preprocessing = read_model_card(run_directories[0])["preprocessing"]
    idle_streams = threading.Semaphore(options.stream_count)

    def predict_batch(start_index: int) -> Any:
        images = load_batch(files[start_index : start_index + options.batch_size], preprocessing)
        with idle_streams:
            logits = np.stack([model.compute_logits(images) for model in models], axis=1)
        return 1 / (1 + np.exp(logits[..., 0] - logits[..., 1]))

    start_time = time.perf_counter()
    # The additional thread decodes the next batch while every stream computes.
    with ThreadPoolExecutor(options.stream_count + 1) as executor:
        probabilities = np.concatenate(list(executor.map(predict_batch, range(0, len(files), options.batch_size))))
    return {
        "loop_seconds": time.perf_counter() - start_time,
        "precision": models[0].precision,
        "ignores_isa_limit": models[0].ignores_isa_limit,
        "probabilities": probabilities.ravel().tolist(),
    }


def main() -> None:
    peer, precision, stream_count, threads_per_stream, runs, *files = sys.argv[1:]
    options = PeerOptions(precision, int(stream_count), int(threads_per_stream), min(BATCH_SIZE, len(files)))
    print(json.dumps(predict_files(peer, options, [Path(run) for run in runs.split(",")], files)))


if __name__ == "__main__":
    main()

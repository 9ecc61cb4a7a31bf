"""Converts SmolVLM-256M-Instruct for cxrsev embed, as docs/severity.md describes.

Usage: smolvlm.py CONVERTER OUTPUT_DIRECTORY [IMAGE_SIZE]

CONVERTER is llama.cpp's convert_hf_to_gguf.py. IMAGE_SIZE defaults to the model's native 512. A value of 256 subsamples
the position embeddings with stride 2, which needs a quarter of the computation and reduces accuracy.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

POSITION_EMBEDDING_KEY = "model.vision_model.embeddings.position_embedding.weight"


def edit_json(path: Path, edit: Callable[[Any], object]) -> None:
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))


def main(converter: str, output_directory: Path, image_size: int) -> None:
    snapshot_directory = snapshot_download(
        "HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"]
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_directory = Path(
            shutil.copytree(
                snapshot_directory, f"{temporary_directory}/SmolVLM", ignore=shutil.ignore_patterns("*.safetensors")
            )
        )
        weights = load_file(f"{snapshot_directory}/model.safetensors")
        stride = 512 // image_size
        weights[POSITION_EMBEDDING_KEY] = (
            weights[POSITION_EMBEDDING_KEY].view(32, 32, -1)[::stride, ::stride].flatten(0, 1).contiguous()
        )
        save_file(weights, model_directory / "model.safetensors", {"format": "pt"})
        edit_json(model_directory / "config.json", lambda config: config["vision_config"].update(image_size=image_size))
        # With longest_edge=0, llama.cpp encodes each image once, without the 16 additional upscaled tiles.
        edit_json(model_directory / "preprocessor_config.json", lambda config: config["size"].update(longest_edge=0))
        # BLAS requires fp32, so weights of any other type would be converted at every matrix product.
        convert_command = [sys.executable, converter, str(model_directory), "--outtype", "f32", "--outfile"]
        subprocess.run([*convert_command, str(output_directory / "smolvlm.gguf")], check=True)
        subprocess.run(
            [*convert_command, str(output_directory / f"mmproj-smolvlm-{image_size}.gguf"), "--mmproj"], check=True
        )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 512)

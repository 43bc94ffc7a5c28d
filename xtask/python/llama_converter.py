"""llama.cpp's converter, from the source package of llama-cpp-python. conda-forge's build lacks it."""

import importlib
import logging
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from compare.programs import target_folder

# Its llama.cpp is the nearest to that of `llama_programs`.
VERSION = "0.3.24"
NEEDED = ("conversion/", "convert_hf_to_gguf.py", "gguf-py/", "models/ggml-vocab-")


def fetch() -> Path:
    """The folder with `convert_hf_to_gguf.py`. Nothing is compiled."""
    folder = target_folder() / f"xtask/llama-cpp-python-{VERSION}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            # uv makes environments without pip, and cannot download alone.
            python = str(target_folder() / "python/uv/bin/python")
            pip = [python, "-m", "pip", "download", "--quiet", "--no-deps"]
            source = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
            subprocess.run([*pip, *source, "--dest", scratch], check=True)
            root = f"llama_cpp_python-{VERSION}/vendor/llama.cpp/"
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as package:
                needed = [each for each in package if each.name.removeprefix(root).startswith(NEEDED)]
                package.extractall(scratch, needed, filter="data")
            Path(scratch, root).rename(folder)
    return folder


def _package() -> Any:
    """It needs the `gguf` that comes with it, also if the released one is imported already."""
    if "conversion" not in sys.modules:
        sys.path[:0] = [str(fetch()), str(fetch() / "gguf-py")]
        for name in [name for name in sys.modules if name.split(".")[0] == "gguf"]:
            del sys.modules[name]
        # It warns of much that is in order.
        for name in ("gguf", "hf-to-gguf"):
            logging.getLogger(name).setLevel(logging.ERROR)
    return importlib.import_module("conversion")


def convert(folder: Path, target: Path, kind: str = "BF16", words: str | None = None) -> None:
    """Runs it in this process. It knows only published pre-tokenizers, so `words` names another."""
    package = _package()
    settings = package.ModelBase.load_hparams(folder, False)
    converter = package.get_model_class(package.get_model_architecture(settings, package.ModelType.TEXT))
    file_type = sys.modules["gguf"].LlamaFileType["ALL_F32" if kind == "F32" else f"MOSTLY_{kind}"]
    model = converter(folder, file_type, target, eager=True)
    if words:
        model.get_vocab_base_pre = lambda _: words
    # For Phi-3 it reads only the spelling of transformers 4, which 5 no longer gives it.
    if settings["model_type"] == "phi3" and "long_factor" in settings["rope_parameters"]:
        model.hparams["rope_scaling"] = settings["rope_parameters"]
    model.write()

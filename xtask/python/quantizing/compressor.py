"""llm-compressor's `model_free_ptq`, by our names for its schemes: `SOURCE TARGET SCHEME IGNORED…`."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

PRESETS = {
    "fp8": "FP8_DYNAMIC",
    "fp8-block": "FP8_BLOCK",
    "int8": "W8A8",
    "int4": "W4A16",
    "int4-g64": "W4A16",
    "int4-g32": "W4A16",
    "nvfp4": "NVFP4A16",
    "mxfp4": "MXFP4A16",
}


def quantize(source: Path, target: Path, name: str, ignored: list[str]) -> None:
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import model_free_ptq

    scheme = preset_name_to_scheme(PRESETS[name], ["Linear"])
    if group := name.partition("-g")[2]:
        scheme.weights.group_size = int(group)
    model_free_ptq(source, target, scheme=scheme, ignore=ignored, device="cpu")


def settings(folder: Path) -> Any:
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def tensors(folder: Path) -> dict[str, torch.Tensor]:
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


def differences(ours: Path, theirs: Path) -> list[str]:
    """The tensors and the settings that are not the same to the bit."""

    def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
        alike = (a.dtype, a.shape) == (b.dtype, b.shape)
        return alike and bool(torch.equal(a.flatten().view(torch.uint8), b.flatten().view(torch.uint8)))

    def meaning(folder: Path) -> dict[str, object]:
        found = {key: value for key, value in settings(folder).items() if value}
        return found | {"config_groups": list(found["config_groups"].values())}

    (a, b), (ours_say, theirs_say) = map(tensors, (ours, theirs)), map(meaning, (ours, theirs))
    return [
        *(name for name in sorted(a | b) if name not in a or name not in b or not is_same(a[name], b[name])),
        *(key for key in ours_say | theirs_say if ours_say.get(key) != theirs_say.get(key)),
    ]


if __name__ == "__main__":
    quantize(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:])

"""What we are asked to do with each small model. A job returns if it was done right."""

import hashlib
import json
import tempfile
from pathlib import Path

import torch
import transformers

from command import Command, Mismatch, Refusal
from sweep import small


def require_equal(got: small.State, expected: small.State) -> None:
    if names := small.differing(got, expected):
        raise Mismatch(f"{names[0]} differs")


def load_into(name: str, folder: Path, device: str) -> None:
    import tensor_loader

    kind = getattr(transformers, name)
    with torch.device(device):
        model = kind(transformers.AutoConfig.from_pretrained(folder / "base"))
    try:
        tensor_loader.load_into(model, folder / "base", **({"device": "cpu"} if device == "meta" else {}))
    except Exception as error:
        raise Refusal(str(error)) from error
    require_equal(model.state_dict(), small.wanted(folder))
    if device == "meta":
        require_equal(
            dict(model.named_buffers()), dict(kind.from_pretrained(folder / "base").named_buffers())
        )


def layouts(command: Command, folder: Path) -> None:
    """The module's layout is the state dict, and going back from it gives the file."""

    def listed(path: Path, *flags: str) -> dict[str, tuple[list[int], str]]:
        report = json.loads(command.run("inspect", "--json", "--sha256", path, *flags))
        return {entry["name"]: (entry["shape"], entry["sha256"]) for entry in report["tensors"]}

    def require_layouts(path: Path) -> None:
        for layout, wanted in expected.items():
            got = listed(path, "--layout", layout)
            if names := sorted(name for name in got | wanted if got.get(name) != wanted.get(name)):
                raise Mismatch(f"{names[0]} differs in the layout {layout} of {path.name}")

    expected = {"transformers": listed(folder / "wanted.safetensors"), "hub": listed(folder / "base")}
    require_layouts(folder / "base")
    with tempfile.TemporaryDirectory() as scratch:
        command.run("convert", folder / "base", f"{scratch}/module/", "--layout", "transformers")
        require_layouts(Path(scratch, "module"))


def merge(command: Command, base: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch, "ours")
        command.run("convert", base, f"{ours}/", "--lora", folder / "adapter")
        # Loading takes most of the time, so a folder that was found right is known by its digest.
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(ours.iterdir()))).hexdigest()
        known = folder / f"right-{digest}"
        if known.exists():
            return
        name = (folder / "class").read_text()
        if (named := json.loads((ours / "config.json").read_text())["architectures"]) != [name]:
            raise Mismatch(f"the architectures are {named}")
        try:
            model = getattr(transformers, name).from_pretrained(ours)
        except Exception as error:
            raise Mismatch(str(error)) from error
        require_equal(model.state_dict(), small.wanted(folder))
        known.touch()

"""Runs every recipe of the documents in a new environment, outside the checkout, that has only the wheel."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import safetensors.torch
import torch

import tensor_loader
from support import FIXTURES

RECIPES = (FIXTURES.parent / "docs/recipes.md").read_text(encoding="utf-8")
README = (FIXTURES.parent / "README.md").read_text(encoding="utf-8")
BLOCK = r"```(\w*)\n(.*?)```\n"

# What stands in for each path that a recipe reads.
INPUTS = {
    "checkpoint-500": "split/zero3",
    "checkpoint-400": "split/zero3",
    "checkpoint-300": "split/zero3",
    "base": "lora/gpt2/base",
    "adapter": "lora/gpt2/adapter",
    "style": "lora/gpt2/adapter",
    "domain": "lora/gpt2/adapter",
    "base-4bit": "quantized/awq-gemm",
    "sdxl.safetensors": "adapters/xl/single.safetensors",
    "style.safetensors": "adapters/xl/kohya.adapter.safetensors",
    "pipeline": "adapters/xl/pipeline",
    "llama": "llama-cpp/llama3",
    "mixtral": "architectures/mixtral",
    "last.pt": "torch/training-torch2.pt",
    "upload.pt": "torch/mlp.pt",
    "fixtures/torch/mlp.pt": "torch/mlp.pt",
}


def recipes():
    """Each as a command and a program. Python that follows commands does the same, line by line."""
    for commands, twin, alone in re.findall(
        r"```sh\n(.*?)```\n(?:\n```python\n(.*?)```)?|```python\n(.*?)```", RECIPES, re.S
    ):
        lines = [line for line in commands.splitlines() if not line.startswith("pip ")]
        statements = [ast.unparse(each) for each in ast.parse(twin).body] or [None] * len(lines)
        yield from zip(lines, statements, strict=True)
        if alone:
            yield None, alone
    yield None, re.findall(r"```python\n(.*?)```", README, re.S)[0]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of the new environment's programs."""
    wheels = list(Path(tensor_loader.__file__).parents[1].glob("*.whl"))
    if not wheels:
        pytest.skip("needs the wheel, which `cargo xtask wheel` leaves beside the package")
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True, symlinks=sys.platform != "win32")
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    run(programs, folder, ["python", "-m", "pip", "install", "--quiet", "--no-index", *wheels])
    return programs


def run(programs, folder, arguments):
    # With no other program on the path, there is no Cargo either.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [shutil.which(arguments[0], path=programs), *arguments[1:]]
    subprocess.run(command, cwd=folder, env=variables | {"PATH": str(programs)}, check=True, timeout=120)


def provided(folder, recipe):
    """`folder` with copies of the inputs that `recipe` names."""
    folder.mkdir()
    torch.manual_seed(0)
    for name, fixture in INPUTS.items():
        if re.search(rf"""[ "']{re.escape(name)}([/:"' ]|$)""", recipe):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (FIXTURES / fixture).is_dir() else shutil.copy)(
                FIXTURES / fixture, folder / name
            )
    if (folder / "base-4bit").exists() and (folder / "adapter").exists():
        factors = {"lora_A": torch.full([2, 96], 0.5), "lora_B": torch.full([32, 2], 0.25)}
        factors = {f"base_model.model.mlp.up.{name}.weight": each for name, each in factors.items()}
        safetensors.torch.save_file(factors, folder / "adapter/adapter_model.safetensors")
        (folder / "adapter/adapter_config.json").write_text(
            json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 4})
        )
    if (folder / "llama").exists():
        widen(folder / "llama")
    return folder


def widen(llama):
    """Makes its rows as long as a block of llama.cpp."""
    config = json.loads((llama / "config.json").read_text())
    sizes = dict.fromkeys(["hidden_size", "intermediate_size"], 256)
    wider = {config[key]: size for key, size in sizes.items()}
    tensors = {
        name: torch.randn([wider.get(length, length) for length in tensor.shape]).bfloat16()
        for name, tensor in tensor_loader.open(llama).items()
    }
    safetensors.torch.save_file(tensors, llama / "model.safetensors")
    (llama / "config.json").write_text(json.dumps(config | sizes))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_recipe_needs_cargo_or_escapes_this_test():
    assert {language for language, _ in re.findall(BLOCK, RECIPES, re.S)} == {"sh", "python"}
    assert "cargo" not in RECIPES.lower() and not re.search(r"^    tensor-loader ", RECIPES, re.M)


@pytest.mark.parametrize(("command", "program"), list(recipes()), ids=lambda text: (text or "")[:60])
def test_recipe_runs_and_python_writes_what_the_command_does(
    programs, tmp_path, monkeypatch, command, program
):
    if command:
        run(programs, provided(tmp_path / "command", command), shlex.split(command, comments=True))
    if program and "torch_load" in program:
        # The new environment has no PyTorch.
        monkeypatch.chdir(provided(tmp_path / "python", program))
        exec(program, {"tensor_loader": tensor_loader})
    elif program:
        run(
            programs,
            provided(tmp_path / "python", program),
            ["python", "-c", f"import tensor_loader\n{program}"],
        )
    if command and program:
        assert contents(tmp_path / "python") == contents(tmp_path / "command")

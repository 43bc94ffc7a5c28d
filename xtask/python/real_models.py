"""Compares what the command reads, casts and converts with PyTorch, on real models saved by `torch.save`."""

import argparse
import json
from pathlib import Path

import safetensors.torch
import torch
import transformers

import oracle
from command import Command, Mismatch, compare_tensors

GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SHARD_BYTES = 200_000_000
State = dict[str, torch.Tensor]


def check_conversion(command: Command, source: Path, expected: State, *flags: str) -> None:
    target = source.with_suffix(".safetensors")
    command.run("convert", source, target, *flags)
    converted = safetensors.torch.load_file(target)
    compare_tensors(oracle.describe(converted).tensors, oracle.describe(expected).tensors)
    target.unlink()
    print(f"{source.name}: convert {' '.join(flags)} gives PyTorch's {len(expected)} tensors")


def check_checkpoint(command: Command, file: Path, saved: object, tensors: State, state: State) -> None:
    """`tensors` is all that `saved` holds, and `state` the part of it that is the state dict."""
    torch.save(saved, file)
    compare_tensors(command.inspect(file).tensors, oracle.describe(tensors).tensors)
    print(f"{file.name}: {len(tensors)} tensors equal PyTorch's")
    for dtype in (torch.float16, torch.bfloat16):
        cast = {
            name: value.to(dtype) if value.is_floating_point() else value for name, value in tensors.items()
        }
        check_conversion(command, file, cast, "--dtype", oracle.dtype_name(dtype))
    check_conversion(command, file, state, "--state-dict")


def check_model(command: Command, model: torch.nn.Module, file: Path) -> None:
    """Leaves the state dict in `file`."""
    state = model.state_dict()
    check_checkpoint(command, file, state, state, state)
    whole = file.with_stem(f"{file.stem}-module")
    check_checkpoint(command, whole, model, state | dict(model.named_buffers(remove_duplicate=False)), state)
    whole.unlink()


def check_shards(command: Command, model: torch.nn.Module, file: Path) -> None:
    folder = file.with_suffix("")
    model.config.save_pretrained(folder)
    command.run(
        "convert", file, folder / "model.safetensors", "--max-shard-size", f"{SHARD_BYTES // 10**6}MB"
    )
    index = json.loads((folder / "model.safetensors.index.json").read_bytes())
    shards = sorted(set(index["weight_map"].values()))
    if shards != [
        f"model-{number:05}-of-{len(shards):05}.safetensors" for number in range(1, len(shards) + 1)
    ]:
        raise Mismatch(f"the shards are named {shards}")
    for shard in shards:
        size = sum(values.nbytes for values in safetensors.torch.load_file(folder / shard).values())
        if size > SHARD_BYTES:
            raise Mismatch(f"{shard} holds {size} bytes of tensors")
    converted = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokens = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262]])
    with torch.no_grad():
        expected, found = model(tokens).logits, converted(tokens).logits
    torch.testing.assert_close(found, expected)
    print(f"{folder.name}: {len(shards)} shards; the logits differ by {(found - expected).abs().max():g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    command = Command(options.command)
    check_model(command, transformers.AutoModel.from_pretrained(MINILM), options.scratch / "minilm.pt")
    gpt2 = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    check_model(command, gpt2, options.scratch / "gpt2.pt")
    check_shards(command, gpt2, options.scratch / "gpt2.pt")


if __name__ == "__main__":
    main()

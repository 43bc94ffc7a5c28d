"""Has the real vLLM build and fill a small Llama through our plugin, and compares it with vLLM's own loader.

It goes from the command line's arguments to the filled model, on the CPU. No token is generated, since the
kernels on PyPI are only for GPUs.

usage: python -m real_vllm FOLDER
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

import python_package
from compare import slow_store

SIZES = {"vocab_size": 257, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
OURS = ["--load-format", "tensor_loader"]


def write_tokenizer(folder: Path) -> None:
    """GGUF needs one: the bytes, and one merge."""
    by_bytes = tokenizers.pre_tokenizers.ByteLevel
    pieces = {piece: index for index, piece in enumerate([*sorted(by_bytes.alphabet()), "ab"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(pieces, [("a", "b")]))
    tokenizer.pre_tokenizer, tokenizer.decoder = by_bytes(False), tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)


def write_models(bucket: Path) -> None:
    import tensor_loader

    torch.manual_seed(0)
    settings = transformers.LlamaConfig(**SIZES, num_attention_heads=2, num_key_value_heads=1)
    model = transformers.LlamaForCausalLM(settings).to(torch.bfloat16)
    model.save_pretrained(bucket / "llama", max_shard_size="40KB")
    write_tokenizer(bucket / "llama")
    tensor_loader.open(bucket / "llama").save(bucket / "model.gguf")
    state = model.state_dict()
    torch.save({"epoch": 1, "state_dict": state}, bucket / "last.ckpt")
    torch.save({name: state[name] for name in state if name != "model.norm.weight"}, bucket / "short.pt")
    np.savez(bucket / "model.npz", **{name: tensor.float().numpy() for name, tensor in state.items()})


def filled(*arguments: object) -> dict[str, Any]:
    from vllm.config import set_current_vllm_config
    from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.model_loader import get_model
    from vllm.utils.argparse_utils import FlexibleArgumentParser
    from vllm.utils.network_utils import get_open_port

    usual = ["--skip-tokenizer-init", "--enforce-eager", "--max-model-len", "64", "--dtype", "bfloat16"]
    parsed = EngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args([*usual, *map(str, arguments)])
    config = EngineArgs.from_cli_args(parsed).create_engine_config()
    with set_current_vllm_config(config):
        if not torch.distributed.is_initialized():
            init_distributed_environment(1, 0, f"tcp://127.0.0.1:{get_open_port()}", 0, "gloo")
        ensure_model_parallel_initialized(1, 1)
        return dict(get_model(vllm_config=config).state_dict())


def source(address: object) -> list[str]:
    return ["--model-loader-extra-config", f'{{"source": "{address}"}}']


def check(folder: Path) -> None:
    bucket = folder / "store/bucket"
    write_models(bucket)
    expected = filled("--model", bucket / "llama")
    assert all(tensor.numel() for tensor in expected.values())
    with slow_store.serve(bucket.parent) as store:
        os.environ.update(store.variables)
        cases: dict[str, list[Any]] = {
            "a folder of shards": [bucket / "llama"],
            "a folder in S3": ["s3://bucket/llama/"],
            "a folder over HTTP": [f"{store.url}/bucket/llama/"],
            "a training checkpoint in S3": [bucket / "llama", *source("s3://bucket/last.ckpt")],
            "an npz": [bucket / "llama", *source(bucket / "model.npz")],
            "a GGUF file": [bucket / "model.gguf"],
        }
        for name, arguments in cases.items():
            torch.testing.assert_close(filled(*OURS, "--model", *arguments), expected, rtol=0, atol=0)
            print(f"{name}: all {len(expected)} tensors equal those of vLLM's own loader")
    try:
        filled(*OURS, "--model", bucket / "llama", *source(bucket / "short.pt"))
    except ValueError as refusal:
        assert "model.norm.weight" in str(refusal), refusal
        print("a missing tensor is refused")
    else:
        sys.exit("a missing tensor went unnoticed")


def main() -> None:
    folder = Path(sys.argv[1])
    shutil.rmtree(folder, ignore_errors=True)
    python_package.install(folder / "wheel", "dev")
    sys.path.insert(0, str(folder / "wheel"))
    prepare(folder)
    check(folder)


def prepare(folder: Path) -> None:
    # vLLM looks at an architecture in another process.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_CACHE_ROOT=str(folder / "cache"))
    # vLLM wants Triton on a CPU too, and keeps one without a driver only if the GPUs are hidden.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")


if __name__ == "__main__":
    main()

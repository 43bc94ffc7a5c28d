"""Takes a small model of each family to GGUF and back."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import llama_converter
import llama_programs
import noise
from command import Command, Mismatch
from llama import comparing, small_models
from llama.texts import SAMPLE

HEAD, TOKENS = 16, 640
PROMPT = "The weights of a model are kept in files, and the settings are kept with them."


def require_loading(folder: Path) -> Any:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise Mismatch(f"transformers reports {report}")
    return model


def _logits(folder: Path, tokens: list[int]) -> Any:
    with torch.no_grad():
        return require_loading(folder)(torch.tensor([tokens])).logits[0, -1].numpy()


def _error(found: Any, expected: Any) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def check_tokens(original: Any, model: Path, back: Path) -> None:
    restored = transformers.AutoTokenizer.from_pretrained(back)
    marked = "".join(f"{token}word{token}\nend" for token in original.get_added_vocab() if "<" in token)
    for text in (SAMPLE, marked):
        expected = original(text).input_ids
        comparing.require_tokens("llama.cpp", comparing.tokens(model, text), expected)
        comparing.require_tokens("the way back", restored(text).input_ids, expected)
    if restored.decode(restored(SAMPLE).input_ids, skip_special_tokens=True) != SAMPLE:
        raise Mismatch("the way back decodes to another text")
    for name in ("chat_template", "eos_token_id"):
        if getattr(restored, name) != getattr(original, name):
            raise Mismatch(f"the way back has another {name}")


def _check(command: Command, case: small_models.Case, scratch: Path) -> str:
    folder, back = scratch / case.name, scratch / f"{case.name}-back"
    ours, theirs, wide, small = (scratch / f"{case.name}-{end}.gguf" for end in ("a", "b", "wide", "small"))
    small_models.save(case, folder, HEAD, TOKENS)
    command.run("convert", folder, ours)
    llama_converter.convert(folder, theirs, words=case.words)
    compared = comparing.require_same(ours, theirs, case.differing)

    command.run("convert", ours, f"{back}/", "--dtype", "bfloat16")
    check_tokens(transformers.AutoTokenizer.from_pretrained(folder), ours, back)
    command.run("diff", folder, ours, "--filter", "!vision_tower.*", "--filter", "!multi_modal_projector.*")
    if "vision" not in case.name:
        command.run("diff", folder, back)

    command.run("convert", folder, wide, "--dtype", "float32")
    tokens = comparing.tokens(wide, PROMPT)
    expected = _logits(folder, tokens)
    error = _error(comparing.last_logits(wide, PROMPT), expected)
    # ggml takes GELU from a table in float16.
    if not error < 2e-3:
        raise Mismatch(f"llama.cpp's logits are {error:.2g} from those of transformers")
    if not (back_error := _error(_logits(back, tokens), expected)) < 1e-5:
        raise Mismatch(f"after the way back, the logits are {back_error:.2g} from the original ones")

    llama_programs.run("llama-quantize", ours, small, "Q8_0", "1")
    command.run("convert", small, f"{back}/", "--dequantize", "--force")
    if not (small_error := _error(_logits(back, tokens), expected)) < 0.3:
        raise Mismatch(f"from Q8_0, the logits are {small_error:.2g} from the original ones")
    return f"{compared}; logits within {error:.0e} in llama.cpp, and {small_error:.0e} back from Q8_0"


def check(command: Command, scratch: Path) -> None:
    failed = []
    for case in small_models.cases(HEAD):
        noise.seed(0)
        try:
            print(f"{case.name}: {_check(command, case, scratch)}")
        except Exception as error:
            print(f"{case.name} FAILS: {error!r}")
            failed.append(case.name)
    if failed:
        raise Mismatch(f"failed: {', '.join(failed)}")

"""Compares an example's sentence embeddings with PyTorch's, from each form that `torch.save` has."""

import argparse
import json
import subprocess
from pathlib import Path

import huggingface_hub
import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat sits on the mat.", "Die Gewichte laden ohne Python, schön schnell.", "42"]
TOLERANCE = 1e-4
SHARDS = 3
State = dict[str, torch.Tensor]


def embed_with_torch(model: torch.nn.Module) -> torch.Tensor:
    batch = transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = model(**batch).last_hidden_state
    mask = batch["attention_mask"].unsqueeze(-1)
    return torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1))


def embed_with_example(example: Path, weights: Path) -> torch.Tensor:
    config, tokenizer = (
        huggingface_hub.hf_hub_download(MODEL, name) for name in ("config.json", "tokenizer.json")
    )
    inputs = [tokenizer, *SENTENCES]
    if example.stem == "burn_embed":
        # It has no tokenizer, which would add to what the tests must compile.
        inputs = list(
            map(json.dumps, transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCES)["input_ids"])
        )
    output = subprocess.check_output([example, weights, config, *inputs])
    return torch.tensor([json.loads(line) for line in output.splitlines()])


def save_shards(state: State, folder: Path) -> None:
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for number in range(SHARDS):
        file = f"pytorch_model-{number + 1:05}-of-{SHARDS:05}.bin"
        shard = dict(list(state.items())[number::SHARDS])
        torch.save(shard, folder / file)
        weight_map |= dict.fromkeys(shard, file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(MODEL).eval()
    expected = embed_with_torch(model)

    zipped, legacy, shards = (options.scratch / name for name in ("zip.pt", "legacy.pt", "shards"))
    torch.save(model.state_dict(), zipped)
    torch.save(model.state_dict(), legacy, _use_new_zipfile_serialization=False)
    save_shards(model.state_dict(), shards)
    for weights in (zipped, legacy, shards):
        found = embed_with_example(options.example, weights)
        torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCE)
        print(f"{weights.name}: the embeddings differ by at most {(found - expected).abs().max():.2g}")


if __name__ == "__main__":
    main()

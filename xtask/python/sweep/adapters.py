"""Adapters of each kind for a small model, with what PEFT makes of them."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

from sweep import small
from sweep.small import LeftOut


def name_of(model: Any, layer: Any) -> str:
    for name, module in model.named_modules():
        if module is layer:
            return str(name)
    raise LeftOut


def one_layer(model: Any) -> dict[str, Any]:
    """Every adapter needs a LoRA. This one is on the first linear layer within a list of layers."""
    linear = (torch.nn.Linear, transformers.pytorch_utils.Conv1D)
    names = [name for name, module in model.named_modules() if isinstance(module, linear) and ".0." in name]
    return {"target_modules": names[:1]}


def trained(layers: Callable[[Any], list[Any]]) -> Callable[[Any], dict[str, Any]]:
    def settings(model: Any) -> dict[str, Any]:
        names = [name_of(model, layer) for layer in layers(model)]
        if not names:
            raise LeftOut
        return one_layer(model) | {"modules_to_save": names}

    return settings


def norms(model: Any) -> list[Any]:
    return [
        each for each in model.modules() if "Norm" in type(each).__name__ and list(each.parameters(False))
    ]


def as_saved(name: str, base: Path) -> Any:
    return getattr(transformers, name).from_pretrained(base)


def with_more_words(name: str, base: Path) -> Any:
    model = as_saved(name, base)
    model.resize_token_embeddings(model.get_input_embeddings().num_embeddings + 3, mean_resizing=False)
    return model


def as_classifier(name: str, base: Path) -> Any:
    model_type = getattr(transformers, name).config_class.model_type
    classifier = small.class_name("SEQUENCE_CLASSIFICATION", model_type)
    if classifier is None:
        raise LeftOut
    return getattr(transformers, classifier).from_pretrained(base, num_labels=3)


@dataclasses.dataclass
class Adapter:
    settings: Callable[[Any], dict[str, Any]]
    # Gives the model that is trained.
    load: Callable[[str, Path], Any] = as_saved

    def prepare(self, name: str, base: Path, folder: Path) -> None:
        """Leaves the adapter in `adapter`, and the merged state dict in `wanted.safetensors`."""
        model = self.load(name, base)
        tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, **self.settings(model)))
        for parameter in tuned.parameters():
            if parameter.requires_grad:
                parameter.data = torch.randn_like(parameter)
        tuned.save_pretrained(
            folder / "adapter", save_embedding_layers=self.load is with_more_words or "auto"
        )
        merged = self.merged(name, base, folder)
        state = merged.state_dict()
        # What neither the base nor the adapter holds is random, and so differs from the trained model. If
        # that is an adapted layer, or a layer of a new head, not even PEFT gets the trained model back.
        saved = safetensors.torch.load_file(folder / "adapter/adapter_model.safetensors")
        adapted = {key.removeprefix("base_model.model.").replace(".lora_A.", ".") for key in saved}
        lost = small.differing(tuned.merge_and_unload().state_dict(), state)
        in_head = [key for key in lost if not key.startswith(f"{merged.base_model_prefix}.")]
        if adapted.intersection(lost) or (self.load is as_classifier and in_head):
            raise LeftOut
        for random in lost if self.load is not as_saved else ():
            del state[random]
        merged.save_pretrained(folder / "theirs")
        reloaded = type(merged).from_pretrained(folder / "theirs").state_dict()
        is_kept = not small.differing(reloaded, state)
        shutil.rmtree(folder / "theirs")
        if not is_kept:
            raise LeftOut
        (folder / "class").write_text(type(merged).__name__)
        small.save_wanted(state, folder)

    def merged(self, name: str, base: Path, folder: Path) -> Any:
        return peft.PeftModel.from_pretrained(self.load(name, base), folder / "adapter").merge_and_unload()


ADAPTERS = {
    "all-linear": Adapter(lambda _: {"target_modules": "all-linear", "bias": "all"}),
    "embedding": Adapter(trained(lambda model: [model.get_input_embeddings()])),
    "head": Adapter(trained(lambda model: [model.get_output_embeddings()])),
    "norms": Adapter(trained(norms)),
    "grown": Adapter(one_layer, with_more_words),
    "classifier": Adapter(lambda model: one_layer(model) | {"task_type": "SEQ_CLS"}, as_classifier),
}

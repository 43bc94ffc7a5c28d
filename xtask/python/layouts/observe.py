"""Observes every class of one package of `transformers.models`."""

import contextlib
import re
from typing import Any

from layouts import facts, models
from layouts.models import Settings
from layouts.spellings import Watched

# Flags that add no tensor, and so are not worth a build.
INERT = r"cache|return_dict|output_|tie_|is_encoder_decoder|_attn_impl|dropout|checkpointing|rope|norm_topk"


def observe_package(package: str, tasks: dict[str, list[str]]) -> dict[str, Any]:
    return {name: observe_type(name, classes, tasks) for name, classes in models.classes_of(package).items()}


def observe_type(model_type: str, classes: list[Any], tasks: dict[str, list[str]]) -> dict[str, Any]:
    found: dict[str, Any] = {"classes": {}, "failures": {}, "tying": {}}
    variations: list[Settings] | None = None
    for kind in classes:
        try:
            config_class = models.config_class_of(kind, model_type)
            defaults = models.default_settings(config_class)
            watched, variant = first_that_builds(kind, config_class, defaults)
        except Exception as error:
            found["failures"][kind.__name__] = f"{type(error).__name__}: {error}"[:200]
            continue
        if variations is None and (watched.own or variant["transposed"]):
            variations = variations_of(watched, defaults)
        variants = [variant]
        for changes in variations or []:
            with contextlib.suppress(Exception):
                variants.append(watch(kind, config_class, models.changed(watched.settings, changes))[1])
        model = watched.model
        found["classes"][kind.__name__] = {
            "tasks": tasks.get(kind.__name__, []),
            "prefix": model.base_model_prefix,
            "has_base": model.base_model is not model,
            "variants": variants,
        }
        found["defaults"] = numbers(watched.settings) | numbers(defaults)
        for path in sorted({tie[2] for each in variants for tie in each["ties"]} - found["tying"].keys()):
            with contextlib.suppress(Exception):
                found["tying"][path] = facts.tying(config_class, watched.settings, path)
    return found


def numbers(settings: Settings) -> dict[str, int]:
    return {path: value for path, value in models.each_setting(settings) if type(value) is int}


def watch(kind: Any, config_class: Any, settings: Settings) -> tuple[Watched, dict[str, Any]]:
    watched = Watched(models.build(kind, config_class, settings), settings)
    seen = watched.observe() | facts.observe(watched.model, watched.state, settings)
    return watched, seen | {
        "names": list(watched.state),
        "numbers": numbers(settings),
        "unused": watched.unused(),
    }


def first_that_builds(kind: Any, config_class: Any, defaults: Settings) -> tuple[Watched, dict[str, Any]]:
    *small, unchanged = models.attempts(defaults)
    for settings in small:
        with contextlib.suppress(Exception):
            return watch(kind, config_class, settings)
    return watch(kind, config_class, unchanged)


def variations_of(watched: Watched, defaults: Settings) -> list[Settings]:
    """Changes of the settings that bring out tensors which the first build lacked."""
    flags = {
        path: not value
        for path, value in models.each_setting(watched.settings)
        if type(value) is bool and not re.search(INERT, path)
    }
    biases = {path: True for path, value in flags.items() if value and "bias" in path}
    candidates = [biases] if biases and watched.converters else []
    candidates += [{path: True} for path in flags if path.endswith("add_cross_attention")]
    if watched.unused():
        flat = dict(models.each_setting(defaults))
        candidates += [{path: value} for path, value in flags.items() if "bias" not in path]
        candidates.append({path: flat[path] for path in models.shallower(defaults)})

    def patterns(model: Any) -> set[str]:
        return {re.sub(r"\.\d+\.", ".#.", name) for name in model.state_dict()}

    known, useful = patterns(watched.model), []
    for changes in filter(None, candidates):
        with contextlib.suppress(Exception):
            names = patterns(watched.rebuilt(changes))
            if names - known:
                known |= names
                useful.append(changes)
    return useful

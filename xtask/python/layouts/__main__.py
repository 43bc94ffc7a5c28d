"""Observes every model of the installed transformers, and writes the table."""

import argparse
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"

import transformers

import many_models
from layouts import facts, models, observe, spellings, steps, table


def observed(cache: Path) -> dict[str, Any]:
    """Observations stay in `cache` for as long as transformers and the code that watches it are the same."""
    code = b"".join(
        Path(each.__file__ or "").read_bytes() for each in (facts, models, observe, spellings, steps)
    )
    folder = cache / f"{transformers.__version__}-{hashlib.sha256(code).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    tasks, found = models.tasks(), dict[str, Any]()
    for package in models.packages():
        file = folder / f"{package}.json"
        if not file.exists():
            file.write_text(json.dumps(observe.observe_package(package, tasks)))
            many_models.settle()
        for name, model_type in json.loads(file.read_text()).items():
            found.setdefault(name, model_type)["classes"] |= model_type["classes"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    many_models.set_up()
    found = observed(options.cache)
    options.table.write_text(table.table(transformers.__version__, found), newline="\n")
    missing = sorted(name for name, each in found.items() if not each["classes"])
    classes = sum(len(each["classes"]) for each in found.values())
    print(f"{len(found) - len(missing)} model types with {classes} classes", file=sys.stderr)
    print(f"These do not build: {', '.join(missing)}", file=sys.stderr)


main()

"""Holds the command to llama.cpp, its converter, and transformers."""

import argparse
import os
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import llama_programs
from command import Command
from llama import families, published, rewriting, vocabularies

PARTS = {
    "families": families.check,
    "vocabularies": vocabularies.check,
    "published": published.check,
    "rewriting": rewriting.check,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    options = parser.parse_args()
    llama_programs.install()
    for part in options.parts or PARTS:
        (options.scratch / part).mkdir(parents=True)
        PARTS[part](Command(options.command), options.scratch / part)


main()

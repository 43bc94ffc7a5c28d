import argparse
from pathlib import Path

from command import Command
from quantizing import folders, mixtures

PARTS = {"folders": folders.check_small, "published": folders.check_published, "mixtures": mixtures.check}

parser = argparse.ArgumentParser()
parser.add_argument("command", type=Path)
parser.add_argument("scratch", type=Path)
parser.add_argument("parts", nargs="*", default=list(PARTS))
options = parser.parse_args()
for part in options.parts:
    PARTS[part](Command(options.command), options.scratch)

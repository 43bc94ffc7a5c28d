"""Usage: stress COMMAND SCRATCH ONLY PART..."""

import sys
from pathlib import Path

from . import explosions, faults, growth, large
from .harness import Harness

PARTS = {"explosions": explosions.run, "growth": growth.run, "large": large.run, "faults": faults.run}

command, scratch, only, *parts = sys.argv[1:]
harness = Harness(Path(command), Path(scratch), only)
for part in parts:
    print(f"\n{part}")
    PARTS[part](harness)
if harness.failures:
    sys.exit("\n".join(["", *harness.failures, f"{len(harness.failures)} failures"]))

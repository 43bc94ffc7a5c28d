"""Every command lists or refuses each bomb in time, and on a small stack."""

import resource
from pathlib import Path

from .bombs import BOMBS
from .harness import MB, Harness, build

COMMANDS = [
    "inspect bomb",
    "inspect bomb --tree",
    "inspect bomb --json --sha256",
    "show bomb tensor --dequantize",
    "diff bomb bomb",
    "scan bomb",
    "convert bomb out.safetensors --dequantize --dtype bfloat16 --force",
]
# Time and memory grow with this limit, so a quarter of its default shows as much, sooner.
EXPANSION = "--limit expansion=300MB"
MOST_SECONDS = 2
MOST_MEMORY = 1000 * MB
LARGEST_BOMB = 1.1 * MB
# The second only protects the machine from a bomb that goes off.
LIMITS = {resource.RLIMIT_STACK: 256 << 10, resource.RLIMIT_DATA: 4 * MOST_MEMORY}


def run(harness: Harness) -> None:
    for make in harness.cases(BOMBS):
        bomb = Path("bomb")
        build(bomb, make)
        size = sum(file.stat().st_size for file in (bomb.iterdir() if bomb.is_dir() else [bomb]))
        harness.expect(size <= LARGEST_BOMB, f"the file has {size} bytes")

        outcomes = {
            each: harness.run(f"{each} {EXPANSION}", LIMITS, timeout=MOST_SECONDS + 1, quiet=True)
            for each in COMMANDS
        }
        for command, outcome in outcomes.items():
            is_bounded = outcome.seconds <= MOST_SECONDS and outcome.memory <= MOST_MEMORY
            harness.expect(outcome.status in (0, 1) and is_bounded, f"{command}: {outcome}")
        seconds, slowest = max((outcome.seconds, command) for command, outcome in outcomes.items())
        memory = max(outcome.memory for outcome in outcomes.values())
        listing = outcomes[COMMANDS[0]]
        verdict = "listed" if listing.status == 0 else listing.stderr.partition("\n")[0][-60:]
        harness.report(f"{seconds:5.2f} s {slowest.split()[0]:<8}{memory // MB:5} MB  {verdict}")

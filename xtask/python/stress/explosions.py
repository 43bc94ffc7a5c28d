"""With the default limits, every command lists or refuses each bomb in time, and on a small stack."""

import resource
from pathlib import Path

from .bombs import BOMBS
from .harness import MB, Harness, Outcome, build

COMMANDS = [
    "inspect bomb",
    "inspect bomb --tree",
    "inspect bomb --json --sha256",
    "show bomb tensor --dequantize",
    "diff bomb bomb",
    "scan bomb",
    "convert bomb out.safetensors --dequantize --dtype bfloat16 --force",
]
MOST_SECONDS = 5
MOST_MEMORY = 1 << 30
LARGEST_BOMB = 1.1 * MB
# The second only protects the machine from a bomb that goes off.
LIMITS = {resource.RLIMIT_STACK: 256 << 10, resource.RLIMIT_DATA: 4 * MOST_MEMORY}


def own_seconds(outcome: Outcome) -> float:
    """Without the wait for a slow disk or a busy machine, and without counting two cores twice."""
    return min(outcome.seconds, outcome.cpu_seconds)


def run(harness: Harness) -> None:
    for make in harness.cases(BOMBS):
        bomb = Path("bomb")
        build(bomb, make)
        size = sum(file.stat().st_size for file in (bomb.iterdir() if bomb.is_dir() else [bomb]))
        harness.expect(size <= LARGEST_BOMB, f"the file has {size} bytes")

        outcomes = {
            each: harness.run(each, LIMITS, timeout=10 * MOST_SECONDS, quiet=True) for each in COMMANDS
        }
        Path("out.safetensors").unlink(missing_ok=True)
        for command, outcome in outcomes.items():
            is_bounded = own_seconds(outcome) <= MOST_SECONDS and outcome.memory <= MOST_MEMORY
            harness.expect(outcome.status in (0, 1) and is_bounded, f"{command}: {outcome}")
        seconds, slowest = max((own_seconds(outcome), command) for command, outcome in outcomes.items())
        memory = max(outcome.memory for outcome in outcomes.values())
        listing = outcomes[COMMANDS[0]]
        verdict = "listed" if listing.status == 0 else listing.stderr.partition("\n")[0][-60:]
        harness.report(f"{seconds:5.2f} s {slowest.split()[0]:<8}{memory // MB:5} MB  {verdict}")

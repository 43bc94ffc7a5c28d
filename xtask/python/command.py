"""Runs the `tensor-loader` command and compares its reports with the oracle's."""

import dataclasses
import json
import math
import subprocess
from pathlib import Path
from typing import Any

from contents import Contents, Entry

IDENTITY = ("dtype", "shape", "sha256")


class Mismatch(Exception):
    """The command did not do what Python does."""


class Refusal(Mismatch):
    """The command ended with exit status 1. The message is its stderr."""


@dataclasses.dataclass
class Command:
    executable: Path

    def run(self, *arguments: str | Path) -> str:
        done = subprocess.run(
            [self.executable, *arguments], capture_output=True, encoding="utf-8", timeout=600
        )
        if done.returncode == 1:
            raise Refusal(done.stderr.strip())
        if done.returncode != 0:
            raise Mismatch(f"exit status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def inspect(self, path: Path) -> Contents:
        report = json.loads(self.run("inspect", "--json", "--sha256", path))
        tensors = {entry["name"]: entry for entry in report["tensors"]}
        if len(tensors) != len(report["tensors"]):
            raise Mismatch("a tensor's name is listed twice")
        skipped = [entry["name"] for entry in report["skipped"]]
        return Contents(tensors, report["metadata"], report["classes"], skipped)

    def check(self, path: Path, expected: Contents) -> None:
        """The tensors and skipped entries must be exactly the expected ones; other sections may hold more."""
        found = self.inspect(path)
        compare_tensors(found.tensors, expected.tensors)
        _compare_section("metadata", found.metadata, expected.metadata)
        _compare_section("class", found.classes, expected.classes)
        if sorted(found.skipped) != sorted(expected.skipped):
            raise Mismatch(f"skipped {found.skipped}, expected {expected.skipped}")
        for name, entry in expected.tensors.items():
            if "dequantized" in entry:
                self._check_dequantized(path, name, entry["dequantized"])

    def _check_dequantized(self, path: Path, name: str, expected: list[float]) -> None:
        values = json.loads(self.run("show", "--json", "--dequantize", "--", path, name))["values"]
        pairs = zip(values, expected, strict=False)
        if len(values) != len(expected) or not all(math.isclose(a, b, rel_tol=1e-5) for a, b in pairs):
            raise Mismatch(f"{name!r} dequantizes to {values}, expected {expected}")


def compare_tensors(found: dict[str, Entry], expected: dict[str, Entry]) -> None:
    if found.keys() != expected.keys():
        missing, extra = sorted(expected.keys() - found.keys()), sorted(found.keys() - expected.keys())
        raise Mismatch(f"missing tensors {missing[:5]}, unexpected tensors {extra[:5]}")
    for name, entry in expected.items():
        for key in IDENTITY:
            if found[name][key] != entry[key]:
                raise Mismatch(f"{key} of {name!r} is {found[name][key]}, expected {entry[key]}")


def _compare_section(section: str, found: dict[str, Any], expected: dict[str, Any]) -> None:
    for name, value in expected.items():
        if name not in found:
            raise Mismatch(f"{section} {name!r} is missing, expected {value!r}")
        # Unlike `==`, the spelling keeps 1, 1.0 and True apart.
        if repr(found[name]) != repr(value):
            raise Mismatch(f"{section} {name!r} is {found[name]!r}, expected {value!r}")

"""Run:ai's Model Streamer as a contestant, with its default settings: `check load URL`."""

import os
import sys
from pathlib import Path
from typing import Any

from compare import harness

# A bucket cannot be a subdomain of an address.
os.environ["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"

from runai_model_streamer import SafetensorsStreamer


def load(url: str) -> list[Any]:
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(url)
        return [tensor for _, tensor in streamer.get_tensors()]


if __name__ == "__main__":
    url = sys.argv[-1]
    work = harness.Work(lambda: load(url), lambda tensors: map(harness.elements, tensors))
    harness.check_and_time(work, Path(url))

"""Listing, loading and writing each plain format: the best of several runs, from the page cache."""

from collections.abc import Iterator
from pathlib import Path

from compare.bench import Bench
from compare.markdown import (
    Cells,
    against,
    megabytes,
    milliseconds,
    name_of,
    paragraphs,
    speed_ups,
    standings,
    table,
    title,
)
from compare.programs import COMMAND, ONE_THREAD, OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

# Python settings that can only lose to another, such as listing without mmap, are left out.
TORCH_PYTHON = "py:torch-mmap py:torch-huge"
TORCH = f"{ONE_THREAD} candle burn anamnesis ztensor {TORCH_PYTHON}"
TORCH_OPEN = "candle burn anamnesis ztensor py:torch-mmap py:torch-meta"
LEGACY = "burn py:torch-trusting"
PICKLE = "py:pickle-nogc limit:flat-pickle"
NPZ = f"{ONE_THREAD} candle anamnesis ztensor npyz ndarray-npy py:numpy"
NPZ_WRITERS = f"{ONE_THREAD} npyz ndarray-npy py:numpy"
SAFETENSORS = "safetensors ztensor py:safetensors"
COPY = "limit:memcpy limit:pread"
WRITE = "limit:write limit:write-parallel"

ROWS = [
    Row("open", "llm-bf16.pt", TORCH_OPEN),
    Row("open", "llm-legacy.pt", LEGACY),
    Row("open", "many.pt", TORCH_OPEN),
    Row("open", "many.safetensors", f"anamnesis {SAFETENSORS}"),
    Row("open", "model.bin", "py:ct2-tuned"),
    Row("pickle", "many.pkl", f"candle {PICKLE}"),
    Row("pickle", "plain-2.pkl", f"candle burn serde-pickle {PICKLE}"),
    Row("pickle", "plain-4.pkl", f"burn serde-pickle {PICKLE}"),
    Row("load", "llm-bf16.pt", f"{TORCH} py:torch {COPY}"),
    Row("load", "llm-legacy.pt", f"{ONE_THREAD} {LEGACY} py:torch-trusting-huge {COPY}"),
    Row("load", "half-f16.safetensors", f"{ONE_THREAD} candle {SAFETENSORS} py:safetensors-huge {COPY}"),
    Row("cast", "llm-bf16.pt", f"{TORCH} limit:bf16"),
    Row("cast", "half-f16.pt", f"{TORCH} limit:f16"),
    Row("load", "transposed.pt", f"{ONE_THREAD} candle burn anamnesis {TORCH_PYTHON} limit:transpose"),
    Row("load", "fortran.npy", f"{ONE_THREAD} ndarray-npy py:numpy {TORCH_PYTHON}"),
    Row("load", "array.npy", f"{ONE_THREAD} candle npyz ndarray-npy py:numpy py:torch-huge {COPY}"),
    Row("load", "stored.npz", f"{NPZ} {COPY}"),
    Row("load", "deflated.npz", f"{NPZ} limit:inflate"),
    Row("cast", "model.bin", "py:ct2-tuned limit:int8"),
    Row("compress", "stored.npz", f"{NPZ_WRITERS} limit:deflate-huffman"),
    # Candle can write too, but makes one system call per element and needs most of a minute.
    Row("write", "stored.npz", f"{NPZ_WRITERS} {WRITE}"),
    Row("convert", "llm-bf16.pt", f"candle burn anamnesis py:torch-mmap {WRITE}"),
]


def write_inputs(folder: Path) -> None:
    from compare import models

    models.write(folder)


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        bench.race(row)


def writers(results: Results) -> Iterator[Cells]:
    for row in (row for row in ROWS if row.writes):
        numpy_size = results.get(row, "py:numpy").get("written_bytes")
        for name in (OURS, *row.rust_peers, *row.python_peers):
            if "seconds" in (figures := results.get(row, name)):
                size = f"{figures['written_bytes'] / numpy_size:.4f}" if numpy_size else ""
                peak = figures.get("peak_anonymous_bytes")
                memory = "" if peak is None else megabytes(peak)
                yield [*title(row), name_of(name), milliseconds(figures["seconds"]), size, memory]


def on_one_thread(results: Results) -> Iterator[Cells]:
    for each in standings(results, ROWS):
        if ours := results.get(each.row, ONE_THREAD).get("seconds"):
            yield [*title(each.row), milliseconds(ours), *against(each.rust, ours)]


def report(results: Results) -> str:
    return paragraphs(
        speed_ups(results, ROWS),
        "### Writing",
        table("workload|input|writer|time:|size over NumPy's:|peak anonymous memory:", writers(results)),
        "### One thread",
        table("workload|input|ours:|fastest Rust peer|speed-up:", on_one_thread(results)),
    )


MODELS = Inputs("models", write_inputs)
SUITE = Suite(MODELS, ("ours", "peers", COMMAND), measure, report)

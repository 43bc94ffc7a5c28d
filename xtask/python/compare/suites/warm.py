"""Listing, loading and writing each plain format: the best of several runs, from the page cache."""

from pathlib import Path

from compare.bench import Bench
from compare.markdown import megabytes, paragraphs, speed_ups
from compare.programs import COMMAND, ONE_THREAD
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

COPY = "limit:memcpy limit:pread"
# PyTorch is fastest with mmap and huge pages, in every row that reads tensors.
TORCH = f"{ONE_THREAD} py:torch-huge"
NUMPY = f"{ONE_THREAD} py:numpy"

COMPRESS = Row("compress", "stored.npz", f"{NUMPY} ndarray-npy", "npyz")
CONVERT = Row("convert", "llm-bf16.pt", "anamnesis py:torch-mmap", "candle burn")
ROWS = [
    Row("open", "llm-bf16.pt", "candle py:torch-meta", "burn anamnesis ztensor py:torch-mmap"),
    Row("open", "llm-legacy.pt", "burn py:torch-trusting"),
    # Burn refuses this one, and the plain pickles.
    Row("open", "many.pt", "anamnesis py:torch-meta", "candle burn ztensor py:torch-mmap"),
    Row("open", "many.safetensors", "safetensors py:safetensors", "anamnesis ztensor"),
    Row("open", "model.bin", "py:ct2-tuned"),
    Row("pickle", "many.pkl", "candle py:pickle-nogc"),
    Row("pickle", "plain-2.pkl", "candle py:pickle-nogc", "burn serde-pickle"),
    Row("pickle", "plain-4.pkl", "serde-pickle py:pickle-nogc", "burn"),
    Row("load", "llm-bf16.pt", f"{TORCH} burn {COPY}", "candle anamnesis ztensor py:torch py:torch-mmap"),
    Row("load", "llm-legacy.pt", f"{ONE_THREAD} burn py:torch-trusting-huge {COPY}", "py:torch-trusting"),
    Row(
        "load",
        "half-f16.safetensors",
        f"{ONE_THREAD} ztensor py:safetensors-huge {COPY}",
        "candle safetensors py:safetensors",
    ),
    Row("cast", "llm-bf16.pt", f"{TORCH} ztensor limit:bf16", "candle burn anamnesis py:torch-mmap"),
    Row("cast", "half-f16.pt", f"{TORCH} ztensor limit:f16", "candle burn anamnesis py:torch-mmap"),
    Row("load", "transposed.pt", f"{TORCH} burn limit:transpose", "candle anamnesis py:torch-mmap"),
    Row("load", "fortran.npy", f"{TORCH} ndarray-npy", "py:numpy py:torch-mmap"),
    Row("load", "array.npy", f"{TORCH} ndarray-npy {COPY}", "candle npyz py:numpy"),
    Row("load", "stored.npz", f"{NUMPY} anamnesis {COPY}", "candle ztensor npyz ndarray-npy"),
    Row("load", "deflated.npz", f"{NUMPY} anamnesis limit:inflate", "candle ztensor npyz ndarray-npy"),
    Row("cast", "model.bin", "py:ct2-tuned limit:int8"),
    COMPRESS,
    # Candle can write too, but makes one system call per element and needs most of a minute.
    Row("write", "stored.npz", f"{NUMPY} ndarray-npy limit:write limit:write-parallel", "npyz"),
    CONVERT,
]


def write_inputs(folder: Path) -> None:
    from compare import models

    models.write(folder)


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        bench.race(row)


def about_writing(results: Results) -> str:
    ours, numpy, convert = results.get(COMPRESS), results.get(COMPRESS, "py:numpy"), results.get(CONVERT)
    if not (ours and numpy and convert):
        return ""
    return (
        f"Our deflated npz has {ours['written_bytes'] / numpy['written_bytes']:.2%} of the size of NumPy's. "
        f"Our `convert` peaks at {megabytes(convert['peak_anonymous_bytes'])} of anonymous memory."
    )


def report(results: Results) -> str:
    return paragraphs(speed_ups(results, ROWS), about_writing(results))


MODELS = Inputs("models", write_inputs)
SUITE = Suite(MODELS, ("ours", "peers", COMMAND), measure, report)

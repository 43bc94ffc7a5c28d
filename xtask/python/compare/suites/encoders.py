"""The encoders of `gguf-format` beside ggml's, on one thread: speed, and error on real weights."""

from collections.abc import Callable, Iterator
from ctypes import c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import llama_programs
from compare import harness, programs, sampled_weights
from compare.bench import Bench
from compare.markdown import Cells, paragraphs, rounded, table, times
from compare.processes import Figures, ask
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.sampled_weights import CALIBRATED, IMPORTANCE, OTHERS, Matrix
from compare.suite import Suite

PROGRAM, PEER = "ours-encoders", "ggml"
TYPES = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()  # noqa: SIM905
WEIGHTED = f"{CALIBRATED} with importance"
SAMPLES = (CALIBRATED, *OTHERS, WEIGHTED)

Blocks = NDArray[np.uint8]


@dataclass
class Weighted:
    values: Matrix
    importance: Matrix | None

    def squared_error(self, blocks: Blocks, kind: Any) -> float:
        import gguf

        misses = gguf.dequantize(blocks.reshape(len(self.values), -1), kind) - self.values
        weights = 1 if self.importance is None else self.importance
        return float((np.square(misses, dtype=np.float64) * weights).sum())


def read(path: Path, importance: Path | None) -> Iterator[Weighted]:
    import gguf

    measured = (
        {tensor.name: tensor.data for tensor in gguf.GGUFReader(importance).tensors} if importance else {}
    )
    for tensor in gguf.GGUFReader(path).tensors:
        values, columns = np.array(tensor.data), None
        if measured:
            means = measured[f"{tensor.name}.in_sum2"] / measured[f"{tensor.name}.counts"]
            columns = np.resize(means, values.shape[1])
        yield Weighted(values, columns)


def ggml_encoder(kind: Any, matrices: list[Weighted], outputs: list[Blocks]) -> Callable[[], None]:
    from compare.ggml_peer import function

    encode = function("ggml_quantize_chunk", c_size_t, c_int, c_void_p, c_void_p, *[c_int64] * 3, c_void_p)

    def run() -> None:
        for matrix, out in zip(matrices, outputs, strict=True):
            importance = None if matrix.importance is None else matrix.importance.ctypes.data
            encode(kind, matrix.values.ctypes.data, out.ctypes.data, 0, *matrix.values.shape, importance)

    return run


def race(bench: Bench, name: str, files: list[Path], matrices: list[Weighted]) -> tuple[Figures, Figures]:
    import gguf

    kind, output = gguf.GGMLQuantizationType[name], bench.inputs / "blocks"
    figures = ask([programs.path(PROGRAM), name, files[0], output, *files[1:]])
    values, size = gguf.GGML_QUANT_SIZES[kind]
    theirs = [np.ones(matrix.values.size // values * size, np.uint8) for matrix in matrices]
    ours = np.split(np.fromfile(output, np.uint8), np.cumsum([len(blocks) for blocks in theirs[:-1]]))
    output.unlink()
    encode, seconds = ggml_encoder(kind, matrices, theirs), list[float]()
    # The time is only reported for one model.
    while not seconds or (files[0].stem == CALIBRATED and harness.needs_another_run(seconds, bench.runs)):
        seconds.append(harness.timed(encode)[0])
    ratios = np.array(
        [
            matrix.squared_error(our, kind) / matrix.squared_error(their, kind)
            for matrix, our, their in zip(matrices, ours, theirs, strict=True)
        ]
    )
    figures |= {
        "weights": sum(matrix.values.size for matrix in matrices),
        "error": round(float(ratios.mean()) ** 0.5, 4),
        "worst_error": round(float(ratios.max()) ** 0.5, 4),
        "same_bytes": all(map(np.array_equal, ours, theirs)),
    }
    return figures, harness.summary(seconds)


def measure(bench: Bench) -> None:
    for sample in SAMPLES:
        importance = bench.inputs / IMPORTANCE if sample == WEIGHTED else None
        path = bench.inputs / f"{sample.split()[0]}.gguf"
        matrices = list(read(path, importance))
        for row in bench.chosen(f"{name} {sample}" for name in TYPES):
            ours, theirs = race(bench, row.split()[0], [path, *filter(None, [importance])], matrices)
            bench.record(row, OURS, ours)
            bench.record(row, PEER, theirs)


def speeds(results: Results, row: str) -> Cells:
    if not (ours := results.get(row)):
        return ["", "", ""]
    both = ours["seconds"], results.get(row, PEER)["seconds"]
    return [
        *(f"{rounded(1e9 * seconds / ours['weights'], 2)} ns" for seconds in both),
        times(both[1] / both[0]),
    ]


def errors(results: Results, name: str) -> Cells:
    def cell(figures: Figures) -> str:
        return "same bytes" if figures["same_bytes"] else f"{figures['error']:.3f}"

    found = [results.get(f"{name} {sample}") for sample in SAMPLES]
    worst = max((figures["worst_error"] for figures in found if figures), default=0)
    return [*(cell(figures) if figures else "" for figures in found), f"{worst:.3f}"]


def report(results: Results) -> str:
    names = [name for name in TYPES if any(results.get(f"{name} {sample}") for sample in SAMPLES)]
    speed = (
        [f"`{name}`", *speeds(results, f"{name} {CALIBRATED}"), *speeds(results, f"{name} {WEIGHTED}")]
        for name in names
    )
    error_header = f"error over ggml's|{':|'.join(SAMPLES)}:|worst matrix:"
    return paragraphs(
        table("a weight of|ours:|ggml:|speed-up:|with importance, ours:|ggml:|speed-up:", speed),
        table(error_header, ([f"`{name}`", *errors(results, name)] for name in names)),
    )


SUITE = Suite(sampled_weights.INPUTS, (PROGRAM, COMMAND), measure, report, llama_programs.install)

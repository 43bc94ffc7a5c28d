"""Listing and dequantizing GGUF files of 273 million weights, from the page cache."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import llama_programs
from compare import programs
from compare.bench import Bench, remove
from compare.markdown import Cells, megabytes, milliseconds, paragraphs, table, times, title
from compare.processes import Command
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

LAYERS, WEIGHTS, VOCABULARY = 20, 272_629_760, 150_000
# Where a block keeps its float16 scales, which random bytes would make infinite.
SCALE_OFFSETS = {"Q4_K": (0, 2), "Q6_K": (208,), "Q8_0": (0,), "IQ3_S": (0,)}
PEERS = ("anamnesis", "candle", "ggml")
# No program built on ggml asks for huge pages. This shows how much of our lead is owed to them.
HUGE = "ggml-huge"
BARE = "limit:int8"

ROWS = [
    Row("open", "q4_k.gguf", " ".join(PEERS)),
    *(Row("cast", f"{name}.gguf", " ".join([*PEERS, HUGE, BARE])) for name in ("q4_k", "q6_k", "q8_0")),
    # Candle has no IQ3_S, and decodes only to float32 and float16.
    Row("cast", "iq3_s.gguf", f"anamnesis ggml {HUGE} {BARE}"),
    *(Row("cast-bf16", f"{name.lower()}.gguf", f"anamnesis ggml {HUGE}") for name in SCALE_OFFSETS),
]
CONVERT = Row("convert", "q4_k.gguf")


def write_inputs(folder: Path) -> None:
    import gguf

    from compare.models import layer_shapes

    chance = np.random.default_rng(0)
    shapes = {name: shape for name, shape in layer_shapes(LAYERS, 0) if name.endswith("proj.weight")}
    assert sum(rows * columns for rows, columns in shapes.values()) == WEIGHTS
    for type_name, offsets in SCALE_OFFSETS.items():
        kind = gguf.GGMLQuantizationType[type_name]
        values, size = gguf.GGML_QUANT_SIZES[kind]
        writer = gguf.GGUFWriter(folder / f"{type_name.lower()}.gguf", "llama")
        writer.add_token_list([f"token{index}" for index in range(VOCABULARY)])
        writer.add_token_types([1] * VOCABULARY)
        writer.add_token_merges([f"to {index}" for index in range(VOCABULARY)])
        for name, (rows, columns) in shapes.items():
            blocks = chance.integers(0, 256, (rows * columns // values, size), np.uint8)
            for offset in offsets:
                blocks[:, offset : offset + 2].view("f2")[:, 0] = chance.uniform(0.001, 0.01, len(blocks))
            writer.add_tensor(name, blocks.reshape(rows, -1), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def measure(bench: Bench) -> None:
    commands: dict[str, Command] = {
        "ggml": programs.python("compare.ggml_peer", "small"),
        HUGE: programs.python("compare.ggml_peer", "huge"),
        BARE: programs.command(f"{BARE}={WEIGHTS}"),
    }
    for row in bench.chosen(ROWS):
        bench.race(row, commands)
    for row in bench.chosen([CONVERT]):
        output = bench.inputs / "written.safetensors"
        convert: Command = [
            programs.path(COMMAND),
            "convert",
            "--dequantize",
            bench.inputs / row.input,
            output,
        ]
        bench.record(row, OURS, bench.best_process(convert, output))
        remove(output)


def speeds(results: Results) -> Iterator[Cells]:
    for row in ROWS:
        if ours := results.get(row).get("seconds"):
            others = (results.get(row, name).get("seconds") for name in (*PEERS, HUGE, BARE))
            *peers, huge, bare = others
            best = min(filter(None, peers))
            shown = [milliseconds(seconds) if seconds else "" for seconds in (ours, *peers, huge, bare)]
            yield [
                *title(row),
                *shown[:4],
                times(best / ours),
                *shown[4:],
                times(ours / bare) if bare else "",
            ]


def report(results: Results) -> str:
    header = (
        "workload|input|ours:|anamnesis:|candle:|ggml:|speed-up:|ggml, huge pages:|bare loop:|ours over it:"
    )
    converted = [
        [f"`{CONVERT.input}`", milliseconds(figures["seconds"]), megabytes(figures["peak_anonymous_bytes"])]
        for figures in filter(None, [results.get(CONVERT)])
    ]
    return paragraphs(
        table(header, speeds(results)),
        table("`convert --dequantize` of|time:|peak anonymous memory:", converted),
    )


SUITE = Suite(
    Inputs("gguf", write_inputs), ("ours", "peers", COMMAND), measure, report, llama_programs.install
)

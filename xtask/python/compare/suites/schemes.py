"""Dequantizing model folders: 273 million weights of random codes in each scheme, with AVX2 at most."""

import json
from collections.abc import Iterator
from pathlib import Path

from compare import programs
from compare.bench import Bench, remove
from compare.markdown import Cells, megabytes, milliseconds, paragraphs, speed_ups, table
from compare.processes import Command, ask
from compare.programs import COMMAND, ONLY_AVX2, OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

SCHEMES = ("gptq", "awq", "fp8", "nf4")
# No peer reads these.
OTHERS = (
    *("fp8-dividing", "mxfp8", "mxfp4", "nvfp4"),
    *("comfy-fp8", "comfy-int8", "comfy-rotated", "comfy-nvfp4", "comfy-mxfp8"),
)
BARE_LOOP = "limit:int8"
# Ten shards like the one of `gptq`.
LARGE, LARGE_SHARDS = "gptq-tenfold", 10

ROWS = [
    *(Row("cast", scheme, f"anamnesis {BARE_LOOP}") for scheme in SCHEMES),
    *(Row("cast", scheme, BARE_LOOP) for scheme in OTHERS),
    *(Row("cast-bf16", scheme, "anamnesis") for scheme in SCHEMES),
]
CONVERSIONS = [Row("convert", folder) for folder in (*SCHEMES, "comfy-rotated", "comfy-nvfp4", LARGE)]


def write_inputs(folder: Path) -> None:
    from safetensors.torch import save_file

    from compare import quantized_models

    def write(name: str, scheme: str, files: list[str]) -> None:
        (folder / name).mkdir()
        tensors, settings = quantized_models.model(scheme)
        (folder / name / "config.json").write_text(json.dumps({"quantization_config": settings}))
        homes: dict[str, str] = {}
        for number, file in enumerate(files):
            shard = {f"part{number}.{key}": tensor for key, tensor in tensors.items()}
            save_file(shard, folder / name / file)
            homes |= dict.fromkeys(shard, file)
        if len(files) > 1:
            (folder / name / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))

    for scheme in (*SCHEMES, *OTHERS):
        write(scheme, scheme, ["model.safetensors"])
    write(LARGE, "gptq", [f"model-{number}.safetensors" for number in range(LARGE_SHARDS)])


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        bench.race(Row(row.workload, row.input, " ".join(row.rust_peers)), {OURS: [programs.path(ONLY_AVX2)]})
        if row.limits:
            # It makes a float of each byte of a file, and the FP8 model has a byte for each weight.
            bytes_of_weights = bench.inputs / "fp8/model.safetensors"
            bench.record(
                row, BARE_LOOP, ask([*programs.command(BARE_LOOP), "time", "cast", bytes_of_weights])
            )
    output = bench.inputs / "written.safetensors"
    for row in bench.chosen(CONVERSIONS):
        convert: Command = [programs.path(COMMAND), "convert", bench.inputs / row.input, output]
        bench.record(row, OURS, bench.best_process([*convert, "--dequantize", "--dtype", "bfloat16"], output))
        remove(output)


def conversions(results: Results) -> Iterator[Cells]:
    for row in CONVERSIONS:
        if figures := results.get(row):
            yield [
                f"`{row.input}`",
                milliseconds(figures["seconds"]),
                megabytes(figures["peak_anonymous_bytes"]),
            ]


def report(results: Results) -> str:
    header = "`convert --dequantize --dtype bfloat16` of|time:|peak anonymous memory:"
    return paragraphs(speed_ups(results, ROWS), table(header, conversions(results)))


SUITE = Suite(Inputs("quantized", write_inputs), (ONLY_AVX2, "peers", COMMAND), measure, report)

"""Listing, loading, converting and uploading over S3, with the store of `slow_store.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from compare import models, page_cache, programs, slow_store, written
from compare.bench import Bench, remove
from compare.markdown import megabytes, milliseconds, paragraphs, table, times, title
from compare.processes import Command, Failure, Figures, Process, time_process
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

# The package of `xtask/compare` that opens URLs.
PROGRAM = "ours-remote"
RUNAI = "py:runai-model-streamer"
BUCKET = "models"
SHARDS = 30

ROWS = [
    Row("open", "llm.safetensors"),
    Row("open", "llm.pt"),
    Row("open", "shards"),
    Row("load", "llm.safetensors", RUNAI),
    Row("load", "llm.pt"),
    Row("load", "shards"),
    Row("cast", "llm.safetensors"),
    Row("convert", "llm.pt"),
    Row("upload", "llm.pt"),
    Row("load", "many.safetensors", RUNAI),
    Row("load", "many.pt"),
    Row("eighth", "llm.safetensors"),
    Row("eighth", "llm.pt"),
]


def write_shards(folder: Path, model: dict[str, Any]) -> None:
    folder.mkdir()
    homes = {
        name: f"model-{position * SHARDS // len(model) + 1:05}-of-{SHARDS:05}.safetensors"
        for position, name in enumerate(model)
    }
    for file in set(homes.values()):
        safetensors.torch.save_file(
            {name: model[name] for name in model if homes[name] == file}, folder / file
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def write_inputs(folder: Path) -> None:
    bucket = folder / BUCKET
    bucket.mkdir()
    model = models.language_model(32, 32000, torch.bfloat16)
    torch.save(model, bucket / "llm.pt")
    safetensors.torch.save_file(model, bucket / "llm.safetensors")
    write_shards(bucket / "shards", model)
    models.write_many_tensors(bucket)


def check(contestant: str, workload: str, place: str | Path) -> Command:
    if contestant == RUNAI:
        return programs.python("compare.runai", "check", workload, str(place))
    mode = ["--eighth", "check", "load"] if workload == "eighth" else ["check", workload]
    return [programs.path(PROGRAM), *mode, place]


def digest_on_disk(workload: str, path: Path) -> str:
    with Process(check(OURS, workload, path)) as process:
        return process.read_digest()


def measure_row(bench: Bench, store: slow_store.Store, row: Row, contestant: str) -> Figures:
    """The traffic is that of the first run, whose result must be the one that the disk gives."""
    path, url = bench.inputs / BUCKET / row.input, f"s3://{BUCKET}/{row.input}"
    with_variables: Command = ["env", *(f"{name}={value}" for name, value in store.variables.items())]
    store.take_traffic()
    if row.workload == "convert":
        output = bench.inputs / "written.safetensors"
        figures = bench.best_process(
            [*with_variables, programs.path(COMMAND), "convert", url, output], output
        )
        figures |= {name: count // figures["runs"] for name, count in store.take_traffic().items()}
        found, expected = written.read_back(output), written.read_back(path.with_suffix(".safetensors"))
        remove(output)
    elif row.workload == "upload":
        output, key = bench.inputs / "written.safetensors", "written/model.safetensors"
        convert: Command = [programs.path(COMMAND), "convert", path]
        figures = bench.best_process([*with_variables, *convert, f"s3://{key}"])
        figures |= {name: count // figures["runs"] for name, count in store.take_traffic().items()}
        time_process([*convert, output])
        found, expected = str(store.has_received(key, output)), str(True)
        remove(output)
    else:
        expected = digest_on_disk(row.workload, path)
        with Process([*with_variables, *check(contestant, row.workload, url)]) as process:
            found, traffic = process.read_digest(), store.take_traffic()
            figures = process.figures() | traffic
    if found != expected:
        raise Failure(f"{row}: {contestant} gives the digest {found}, and the disk {expected}")
    return figures | {"stored_bytes": sum(file.stat().st_size for file in page_cache.files(path))}


def measure(bench: Bench) -> None:
    with slow_store.serve(bench.inputs) as store:
        for row in bench.chosen(ROWS):
            page_cache.fill(bench.inputs / BUCKET / row.input)
            for contestant in row.contestants:
                bench.record(row, contestant, measure_row(bench, store, row, contestant))


def lines(results: Results) -> Iterator[list[str]]:
    for row in filter(results.get, ROWS):
        ours, peer = results.get(row), results.get(row, RUNAI)
        link = ours["stored_bytes"] / slow_store.LINK_RATE
        # Other rows are bound by latency.
        fills_link = row.workload in ("load", "cast", "convert", "upload") and link > 1
        yield [
            *title(row),
            milliseconds(ours["seconds"]),
            times(ours["seconds"] / link) if fills_link else "",
            f"{ours['requests']:,}",
            f"{ours['bytes'] / ours['stored_bytes']:.2%}",
            milliseconds(peer["seconds"]) if peer else "",
            times(peer["seconds"] / ours["seconds"]) if peer else "",
        ]


def report(results: Results) -> str:
    header = (
        "work|input|ours:|over the link's time:|requests:|of the bytes moved:|Run:ai's streamer:|speed-up:"
    )
    peaks = {
        work: results.get(Row(work, "llm.pt")).get("peak_resident_bytes") for work in ("convert", "upload")
    }
    memory = " ".join(
        f"`{work}` peaks at {megabytes(peak)} of resident memory." for work, peak in peaks.items() if peak
    )
    return paragraphs(table(header, lines(results)), memory)


SUITE = Suite(Inputs("remote", write_inputs), (PROGRAM, COMMAND), measure, report)

"""Small files that are built to explode. A tensor that is worth showing is named `tensor`."""

import random
import struct
import zlib
from collections.abc import Callable

from . import files
from .files import checkpoint, gzipped, gzipped_run, npy_header, tar_header, tar_member, zipped
from .harness import MB, Contents
from .opcodes import (
    GET,
    NONE,
    POP,
    PUT,
    binary,
    call,
    dict_of,
    doubled,
    global_of,
    instance,
    integer,
    integers,
    named,
    pickle,
    quantized,
    sparse,
    text,
    tuple_of,
    view,
)

# Just within the defaults of the limit `expansion`, since what lies beyond them is refused at little cost:
# what one read may produce from a file of a megabyte, and what may be kept of a file that deflate has packed.
READ = 2100 * MB
KEPT = 300 * MB
LONG = "x" * 400_000
PER_TENSOR = global_of("torch.per_tensor_affine"), integer(1), integer(0)


def padded(root: bytes) -> bytes:
    """A checkpoint of a megabyte, which raises its limits."""
    return checkpoint(root, bytes(MB))


def per_channel(channels: int) -> tuple[bytes, ...]:
    parameter = view([channels])
    return global_of("torch.per_channel_affine"), parameter, parameter, integer(0)


def nested(wrap: Callable[[bytes], bytes], levels: int) -> bytes:
    file = checkpoint(view([1]))
    for _ in range(levels):
        file = wrap(file)
    return file


def zip_end(count: int, directory_length: int, directory_start: int) -> bytes:
    record = struct.pack(
        "<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, directory_length, directory_start
    )
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, directory_start + directory_length, 1)
    return record + locator + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2)


def entries_and_directory(archive: bytes) -> tuple[bytes, bytes]:
    start = archive.index(b"PK\1\2")
    return archive[:start], archive[start : archive.rindex(b"PK\5\6")]


def overlapping_zip() -> bytes:
    entry, record = entries_and_directory(zipped([("a.npy", npy_header([50 * MB]) + bytes(50 * MB))], True))
    return entry + record * 15_000 + zip_end(15_000, len(record) * 15_000, len(entry))


def gzipped_directory() -> bytes:
    entry, record = entries_and_directory(zipped([("\\", b"")]))
    count = 7_000_000
    return gzipped_run(entry, record, count, zip_end(count, len(record) * count, len(entry)))


def empty_deflate_blocks() -> bytes:
    """Many views of eight bytes that take half a megabyte to spell."""
    packer = zlib.compressobj(wbits=-15)
    stream = b"\0\0\0\xff\xff" * 100_000 + packer.compress(bytes(8)) + packer.flush()
    archive = bytearray(checkpoint(doubled(view([1]), 16), stream))
    record = archive.rindex(b"a/data/0") - 46
    for method in (archive.index(b"a/data/0") - 22, record + 10):
        struct.pack_into("<H", archive, method, 8)
        struct.pack_into("<III", archive, method + 6, zlib.crc32(bytes(8)), len(stream), 8)
    return bytes(archive)


def hard_links(target: bytes) -> bytes:
    links = b"".join(tar_header(f"{index}.pt", link="a") for index in range(20_000))
    return gzipped(tar_member("a", target) + links + bytes(1024))


def gzipped_members(member: bytes) -> bytes:
    count, padding = KEPT // len(member), bytes(-len(member) % 512)
    body = gzipped(member + padding)
    members = (gzipped(tar_header(f"{index}.pt", len(member))) + body for index in range(count))
    return b"".join(members) + gzipped(bytes(1024))


def doubling_dtype() -> bytes:
    dtype = call("numpy.dtype", text("u1")) + PUT + POP
    field = tuple_of(GET, integer(0))
    state = tuple_of(
        integer(3), NONE, NONE, tuple_of(text("a"), text("b")), named(a=field, b=field), integer(1)
    )
    dtype += (call("numpy.dtype", text("V1")) + state + b"b" + PUT + POP) * 30
    return pickle(dtype + call("numpy.core.multiarray.scalar", GET, binary(b"\0")))


def repeated_buffer_name() -> bytes:
    buffers = call("collections.OrderedDict", tuple_of(tuple_of(text(LONG), NONE), b"2" * 400_000))
    return pickle(instance(_buffers=buffers, _non_persistent_buffers_set=b"\x8f(" + text("a") + b"\x90"))


def values_in_one_place(data: bytes) -> dict[str, bytes]:
    names = [text(str(index)) for index in range(8000)]
    places = files.place(0, len(data)) + PUT + POP + dict_of((instance(fqn=name), GET) for name in names)
    return files.distributed(dict_of((name, NONE) for name in names), places, data)


def long_planner_keys() -> dict[str, bytes]:
    keys = tuple_of(text("k" * 4000), b"2" * 300_000)
    return files.distributed(dict_of([(text(LONG) + PUT, NONE)]), b"}", b"", dict_of([(GET, keys)]))


def one_shard_by_many_paths() -> dict[str, bytes]:
    shard = checkpoint(dict_of((text(str(index)), view([MB])) for index in range(500)), bytes(500_000))
    index = files.shard_index((str(index), "./" * index + "a.bin") for index in range(500))
    return {"pytorch_model.bin.index.json": index, "a.bin": shard}


def doubling_objects(leaf: bytes) -> bytes:
    return leaf + PUT + (POP + instance(a=GET, b=GET) + PUT) * 64


def clique(payload: bytes, count: int = 250) -> bytes:
    """Objects that each list all the others."""
    members = [b"h" + bytes([slot]) for slot in range(count)]
    made = b"".join(call("a.b") + b"q" + bytes([slot]) + POP for slot in range(count))
    return made + tuple_of(
        *(each + named(payload=payload, all=tuple_of(*members)) + b"b" for each in members)
    )


BOMBS: dict[str, Callable[[], Contents]] = {
    "deep tuples": lambda: pickle(NONE + b"\x85" * MB),
    "deep tuples within the limit": lambda: checkpoint(doubled(view([1]), 8) + b"\x85" * 4000),
    "deep calls": lambda: pickle(global_of("a.b") + b")R" * 500_000),
    "deep key": lambda: pickle(dict_of([(NONE + b"\x85" * MB, NONE)])),
    "deep npy header": lambda: npy_header([1], "[('a'," * 100_000 + "'u1'" + ")]" * 100_000) + b"\0",
    "deep JSON": lambda: {"model.safetensors.index.json": b'{"weight_map":' + b"[" * MB},
    "deep zips": lambda: nested(lambda file: zipped([("a.zip", file)]), 2000),
    "deep gzip": lambda: nested(gzipped, 500),
    "doubling tuples": lambda: pickle(doubled(b")")) + bytes(MB),
    "doubling tensors": lambda: checkpoint(doubled(view([1])), bytes(MB)),
    "doubling tensors within the limit": lambda: checkpoint(doubled(view([1]), 17), bytes(MB)),
    "doubling values within the limit": lambda: checkpoint(doubled(NONE, 19), bytes(MB)),
    "doubling objects": lambda: checkpoint(doubling_objects(view([1])), bytes(MB)),
    "doubling objects in many saves": lambda: pickle(doubling_objects(NONE)) * 300,
    "clique": lambda: pickle(clique(NONE)) + bytes(MB // 2),
    "clique of tensors": lambda: checkpoint(clique(view([1])), bytes(MB // 2)),
    "doubling key": lambda: pickle(dict_of([(doubled(NONE), NONE)])),
    "doubling dtype": doubling_dtype,
    "doubling zips": lambda: nested(lambda file: zipped(((f"{i}.zip", file) for i in range(16)), True), 6),
    "repeated name": lambda: checkpoint(dict_of([(text(LONG), doubled(view([1])))])),
    "repeated name within the limit": lambda: checkpoint(
        dict_of([(text("\1" * 950_000), doubled(view([1]), 6))])
    ),
    "repeated string": lambda: pickle(doubled(text(LONG))),
    "repeated integer": lambda: (
        pickle(doubled(b"\x8b" + struct.pack("<I", 4000) + b"\x55" * 4000)) + bytes(MB)
    ),
    "repeated key": lambda: pickle(doubled(dict_of([(text(LONG) + PUT, NONE), *[(GET, NONE)] * 150_000]))),
    "repeated buffer name": repeated_buffer_name,
    "repeated encoding": lambda: pickle(
        text("é" * 200_000)
        + PUT
        + global_of("_codecs.encode")
        + (b"2" + tuple_of(GET, text("latin1")) + b"R0") * 30_000
    ),
    "repeated global": lambda: pickle(text(LONG) + PUT + (GET + GET + b"\x93") * 100_000),
    "repeated state": lambda: pickle(doubled(call("a.b") + (NONE + b"b") * 400_000)),
    "repeated fraction": lambda: pickle(doubled(call("fractions.Fraction", text(LONG), b")"))),
    "repeated planner name": lambda: files.distributed(
        b"}", b"}", b"", dict_of([(text(LONG) + PUT, NONE), *[(GET, NONE)] * 180_000])
    ),
    "repeated planner key": long_planner_keys,
    "repeated place": lambda: values_in_one_place(pickle(NONE) + bytes(600_000)),
    "repeated shard": one_shard_by_many_paths,
    "repeated hard link": lambda: hard_links(pickle(NONE) + bytes(50 * MB)),
    "long decimal": lambda: b"L" + b"9" * MB + b"L\n.",
    "many saves": lambda: pickle(NONE) * 250_000,
    "zero strides": lambda: padded(view([1 << 30, 1 << 30])),
    "zero strides within the limit": lambda: padded(view([READ])),
    "zero strides in short rows": lambda: padded(view([READ // 2, 2], [0, 1], count=2)),
    "zero strides of halves": lambda: padded(view([READ // 2], kind="Half")),
    "zero strides under many names": lambda: padded(doubled(view([READ]), 12)),
    "zero strides of nibbles": lambda: padded(quantized("QUInt4x2", [READ, 1], *PER_TENSOR)),
    "zero strides of channels": lambda: padded(quantized("QInt8", [READ // 4], *per_channel(READ // 4))),
    "zero strides in thin chunks": lambda: files.chunked(
        checkpoint(view([READ // 2, 1]), bytes(MB // 2)), [READ // 2, 1], 1, 2
    ),
    "sparse shape": lambda: padded(sparse([1 << 30, 1 << 30], 1)),
    "sparse shape within the limit": lambda: padded(sparse([READ // 4], 1)),
    "sparse entries": lambda: padded(sparse([4], KEPT // 28)),
    "no elements": lambda: padded(view([1 << 40, 1 << 20, 0])),
    "empty strings": lambda: npy_header([1 << 60], "'|S0'"),
    "huge rank": lambda: checkpoint(view([READ // 2] + [1] * 200_000, kind="Half")),
    "huge rank within the limit": lambda: padded(view([2] * 30 + [1] * 225, kind="Half")),
    "huge rank of safetensors": lambda: files.safetensors("tensor", [1] * 400_000),
    "huge rank that is skipped": lambda: checkpoint(
        doubled(
            call(
                "torch._utils._rebuild_sparse_tensor",
                global_of("torch.sparse_coo"),
                tuple_of(
                    call(
                        "torch._utils._rebuild_meta_tensor_no_storage",
                        global_of("torch.int64"),
                        integers([1] * 400_000),
                    ),
                    call("a.b"),
                    NONE,
                ),
            )
        )
    ),
    "overlapping zip": overlapping_zip,
    "deflated array": lambda: zipped([("tensor.npy", npy_header([1000 * MB]) + bytes(1000 * MB))], True),
    "deflated empty blocks": empty_deflate_blocks,
    "gzipped array": lambda: gzipped_run(npy_header([KEPT]), b"\0", KEPT),
    "gzipped twice": lambda: gzipped(gzipped_run(npy_header([100_000 * MB]), b"\0", 100_000 * MB)),
    "gzipped twice, and padded": lambda: gzipped(
        gzipped_run(npy_header([390 * MB]), b"\0", 390 * MB) + gzipped(random.Random(0).randbytes(MB))
    ),
    "gzipped opcodes": lambda: gzipped_run(b"\x80\2", b"]", KEPT),
    "gzipped decimals": lambda: gzipped_run(b"\x80\2", b"L" + b"9" * 4000 + b"\n", KEPT // 4002),
    "gzipped key": lambda: gzipped_run(b"\x80\2(B" + struct.pack("<I", KEPT), b"\xff", KEPT, b"Nd."),
    "gzipped string": lambda: gzipped_run(b"\x80\2V", b"\xff", KEPT, b"\n."),
    "gzipped global": lambda: gzipped_run(b"\x80\2ca\n", b"x", KEPT, b"\n."),
    "gzipped zip directory": gzipped_directory,
    "gzipped tar members": lambda: gzipped_run(b"", tar_header("a"), 350_000, bytes(1024)),
    "gzipped npy headers": lambda: gzipped_members(npy_header([0], str([("", "|V1")] * 30_000))),
    "gzipped safetensors headers": lambda: gzipped_members(files.safetensors("a", more=[0] * MB)),
    "gzipped variables": lambda: gzipped_run(
        files.CT2_START + struct.pack("<I", KEPT // 11), files.ct2_variable("w"), KEPT // 11, bytes(4)
    ),
    "gzipped aliases": lambda: gzipped_run(
        files.ct2_before_aliases(KEPT // 8), files.ct2_string("a") + files.ct2_string("w"), KEPT // 8
    ),
}

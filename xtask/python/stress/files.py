"""Files of each format, from parts that no producer would accept."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence

from .opcodes import call, dict_of, global_of, instance, integer, integers, named, pickle, text, tuple_of

CT2_START = struct.pack("<IH", 6, 16) + b"TransformerSpec\0" + struct.pack("<I", 1)


def zipped(entries: Iterable[tuple[str, bytes]], deflate: bool = False) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED) as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return out.getvalue()


def gzipped(data: bytes) -> bytes:
    return gzip.compress(data, 6)


def gzipped_run(start: bytes, unit: bytes, count: int, end: bytes = b"") -> bytes:
    """`start + unit * count + end`, in gzip members of about a megabyte, compressed once."""
    per_member = max(1, (1 << 20) // len(unit))
    members, rest = divmod(count, per_member)
    return gzipped(start) + gzipped(unit * per_member) * members + gzipped(unit * rest + end)


def tar_header(name: str, size: int = 0, link: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.linkname = size, link
    member.type = tarfile.LNKTYPE if link else tarfile.REGTYPE
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_member(name: str, data: bytes) -> bytes:
    return tar_header(name, len(data)) + data + bytes(-len(data) % 512)


def checkpoint(root: bytes, data: bytes = bytes(8), deflate: bool = False) -> bytes:
    return zipped([("a/data.pkl", pickle(root)), ("a/data/0", data), ("a/version", b"3\n")], deflate)


def npy_header(shape: Sequence[int], descr: str = "'|u1'") -> bytes:
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {tuple(shape)}}}\n".encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


def safetensors_header(tensors: Mapping[str, object]) -> bytes:
    header = json.dumps(tensors, separators=(",", ":")).encode()
    return struct.pack("<Q", len(header)) + header


def safetensors(name: str, shape: Sequence[int] = (1,), **more: object) -> bytes:
    return safetensors_header({name: {"dtype": "U8", "shape": shape, "data_offsets": [0, 1], **more}}) + b"\0"


def shard_index(files: Iterable[tuple[str, str]]) -> bytes:
    return json.dumps({"weight_map": dict(files)}).encode()


def ct2_string(value: str) -> bytes:
    return struct.pack("<H", len(value) + 1) + value.encode() + b"\0"


def ct2_variable(name: str) -> bytes:
    """An `int8` scalar."""
    return ct2_string(name) + struct.pack("<BBIB", 0, 1, 1, 0)


def ct2_before_aliases(count: int) -> bytes:
    return CT2_START + struct.pack("<I", 1) + ct2_variable("w") + struct.pack("<I", count)


def place(offset: int, length: int) -> bytes:
    return instance(relative_path=text("0.distcp"), offset=integer(offset), length=integer(length))


def distributed(values: bytes, places: bytes, data: bytes, paths: bytes = b"}") -> dict[str, bytes]:
    metadata = instance(state_dict_metadata=values, storage_data=places, planner_data=paths)
    return {".metadata": pickle(metadata), "0.distcp": data}


def chunked(chunk: bytes, shape: Sequence[int], axis: int, count: int) -> dict[str, bytes]:
    """A distributed checkpoint of `count` checkpoints `chunk`, of bytes in `shape`, along `axis`."""
    corners = [
        integers(index * length * (at == axis) for at, length in enumerate(shape)) for index in range(count)
    ]
    value = instance(
        properties=call("app.Properties") + named(dtype=global_of("torch.uint8")) + b"b",
        size=integers(length * (count if at == axis else 1) for at, length in enumerate(shape)),
        chunks=tuple_of(*(instance(offsets=corner, sizes=integers(shape)) for corner in corners)),
    )
    places = (
        (instance(fqn=text("tensor"), offset=corner), place(index * len(chunk), len(chunk)))
        for index, corner in enumerate(corners)
    )
    return distributed(named(tensor=value), dict_of(places), chunk * count)

"""ggml's own reader and decoders as a contestant, called through ctypes, with the tensors shared among all
cores. Usage: `small|huge check WORKLOAD PATH`, where the first word is the size of the output's pages."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

import llama_programs
from compare.harness import Work, check_and_time, listing

# Values that are decoded at a time on their way to bfloat16, so that they stay in the cache.
PIECE = 1 << 17
library = ctypes.CDLL(str(llama_programs.folder() / "lib/libggml-base.so"))


class Parameters(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("context", ctypes.POINTER(c_void_p)))


def function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))


init_from_file = function("gguf_init_from_file", c_void_p, c_char_p, Parameters)
free_file = function("gguf_free", None, c_void_p)
free_context = function("ggml_free", None, c_void_p)
tensor_count = function("gguf_get_n_tensors", c_int64, c_void_p)
data_offset = function("gguf_get_data_offset", c_size_t, c_void_p)
tensor_name = function("gguf_get_tensor_name", c_char_p, c_void_p, c_int64)
tensor_type = function("gguf_get_tensor_type", c_int, c_void_p, c_int64)
tensor_offset = function("gguf_get_tensor_offset", c_size_t, c_void_p, c_int64)
tensor_size = function("gguf_get_tensor_size", c_size_t, c_void_p, c_int64)
find_tensor = function("ggml_get_tensor", c_void_p, c_void_p, c_char_p)
row_count = function("ggml_nrows", c_int64, c_void_p)
value_count = function("ggml_nelements", c_int64, c_void_p)
row_size = function("ggml_row_size", c_size_t, c_int, c_int64)
type_name = function("ggml_type_name", c_char_p, c_int)
to_bfloat16 = function("ggml_fp32_to_bf16_row", None, c_void_p, c_void_p, c_int64)


class File:
    def __init__(self, path: Path) -> None:
        self.context = c_void_p()
        self.file = init_from_file(bytes(path), Parameters(True, ctypes.pointer(self.context)))
        self.bytes = np.memmap(path, mode="r")
        self.indices = range(tensor_count(self.file))

    def __del__(self) -> None:
        free_file(self.file)
        free_context(self.context)

    def listed(self) -> Iterator[bytes]:
        for index in self.indices:
            name = tensor_name(self.file, index)
            rows = row_count(find_tensor(self.context, name))
            yield listing(name.decode(), "uint8", [rows, tensor_size(self.file, index) // rows])

    def decode(self, index: int, width: int, has_huge_pages: bool) -> mmap.mmap:
        kind = tensor_type(self.file, index)
        count = value_count(find_tensor(self.context, tensor_name(self.file, index)))
        decode = function(f"dequantize_row_{type_name(kind).decode()}", None, c_void_p, c_void_p, c_int64)
        # What `malloc` does for a tensor of this size.
        out = mmap.mmap(-1, width * count, mmap.MAP_PRIVATE)
        if has_huge_pages:
            out.madvise(mmap.MADV_HUGEPAGE)
        source = self.bytes.ctypes.data + data_offset(self.file) + tensor_offset(self.file, index)
        target = np.frombuffer(out, "u1").ctypes.data
        if width == 4:
            decode(source, target, count)
            return out
        piece = np.empty(PIECE, "f4")
        for start in range(0, count, PIECE):
            length = min(PIECE, count - start)
            decode(source + row_size(kind, start), piece.ctypes.data, length)
            to_bfloat16(piece.ctypes.data, target + width * start, length)
        return out


def main(pages: str, _mode: str, workload: str, name: str) -> None:
    path = Path(name)

    def cast() -> tuple[list[mmap.mmap], File]:
        file, width = File(path), {"cast": 4, "cast-bf16": 2}[workload]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(
                pool.map(lambda index: file.decode(index, width, pages == "huge"), file.indices)
            ), file

    opening, casting = Work(lambda: File(path), File.listed), Work(cast, lambda result: result[0])
    check_and_time(opening if workload == "open" else casting, path)


if __name__ == "__main__":
    main(*sys.argv[1:])

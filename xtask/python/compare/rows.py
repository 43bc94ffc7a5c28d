"""What is measured, and against whom."""

from dataclasses import dataclass

OURS = "ours"
ONE_THREAD = "ours-one-thread"
SEQUENTIAL_READ = "sequential-read"
# Prefixes of contestants: one of `peers.py`, and a probe of `xtask/compare/peers/src/limits`.
PYTHON = "py:"
LIMIT = "limit:"


@dataclass(frozen=True)
class Row:
    workload: str
    input: str
    others: str = ""
    # Times faster than the fastest Rust peer, or than Python where there is none.
    target: float | None = None

    def __str__(self) -> str:
        return f"{self.workload} {self.input}"

    @property
    def writes(self) -> bool:
        return self.workload in ("write", "compress", "convert")

    @property
    def contestants(self) -> list[str]:
        one_thread = [] if self.workload in ("pickle", "convert") else [ONE_THREAD]
        return [OURS, *one_thread, *self.others.split()]

    @property
    def rust_peers(self) -> list[str]:
        return [name for name in self.others.split() if not name.startswith((PYTHON, LIMIT))]

    @property
    def python_peers(self) -> list[str]:
        return [name for name in self.others.split() if name.startswith(PYTHON)]

    @property
    def limits(self) -> list[str]:
        return [name for name in self.others.split() if name.startswith(LIMIT)]


# Python settings that can only lose to another, such as listing without mmap, are left out.
TORCH_PYTHON = "py:torch-mmap py:torch-huge"
TORCH = f"candle burn anamnesis ztensor {TORCH_PYTHON}"
TORCH_OPEN = "candle burn anamnesis ztensor py:torch-mmap py:torch-meta"
LEGACY = "burn py:torch-trusting"
PICKLE = "py:pickle-nogc limit:flat-pickle"
NPZ = "candle anamnesis ztensor npyz ndarray-npy py:numpy"
SAFETENSORS = "safetensors ztensor py:safetensors"
COPY = "limit:memcpy limit:pread"
WRITE = "limit:write limit:write-parallel"

MAIN = [
    Row("open", "llm-bf16.pt", TORCH_OPEN, 3),
    Row("open", "llm-legacy.pt", LEGACY),
    Row("open", "many.pt", TORCH_OPEN, 12),
    Row("open", "many.safetensors", f"anamnesis {SAFETENSORS}"),
    Row("open", "model.bin", "py:ct2-tuned"),
    Row("pickle", "many.pkl", f"candle {PICKLE}", 20),
    Row("pickle", "plain-2.pkl", f"candle burn serde-pickle {PICKLE}", 6),
    Row("pickle", "plain-4.pkl", f"burn serde-pickle {PICKLE}", 6),
    Row("load", "llm-bf16.pt", f"{TORCH} py:torch {COPY}", 4),
    Row("load", "llm-legacy.pt", f"{LEGACY} py:torch-trusting-huge {COPY}", 4),
    Row("load", "half-f16.safetensors", f"candle {SAFETENSORS} py:safetensors-huge {COPY}", 4),
    Row("cast", "llm-bf16.pt", f"{TORCH} limit:bf16", 5),
    Row("cast", "half-f16.pt", f"{TORCH} limit:f16", 5),
    Row("load", "transposed.pt", f"candle burn anamnesis {TORCH_PYTHON} limit:transpose", 4),
    Row("load", "fortran.npy", "ndarray-npy py:numpy py:torch-mmap py:torch-huge", 8),
    Row("load", "array.npy", f"candle npyz ndarray-npy py:numpy py:torch-huge {COPY}", 3.5),
    Row("load", "stored.npz", f"{NPZ} {COPY}", 3.5),
    Row("load", "deflated.npz", f"{NPZ} limit:inflate", 2.2),
    Row("cast", "model.bin", "py:ct2-tuned limit:int8", 3),
    Row("compress", "stored.npz", "npyz ndarray-npy py:numpy limit:deflate-huffman", 6),
    # Candle can write too, but makes one system call per element and needs most of a minute.
    Row("write", "stored.npz", f"npyz ndarray-npy py:numpy {WRITE}", 1),
    Row("convert", "llm-bf16.pt", f"candle burn anamnesis py:torch-mmap {WRITE}", 1),
]

FIRST_RUN = [row for row in MAIN if row.workload in ("load", "cast") and row.rust_peers]

COLD_INPUTS = ["llm-bf16.pt", "llm-legacy.pt", "half-f16.safetensors", "stored.npz", "model.bin"]
COLD = [Row(workload, name) for name in COLD_INPUTS for workload in ("open", "load")]

# The workloads are the probes of `ours memory`.
MEMORY = [
    Row("list", "llm-bf16.pt"),
    Row("list", "model.bin"),
    Row("load", "llm-bf16.pt"),
    Row("load", "deflated.npz"),
    Row("load", "many.pt"),
    Row("zero-copy", "llm-bf16.pt"),
    Row("small-tensor", "llm-bf16.pt"),
]

SECTIONS = {"main": MAIN, "first-run": FIRST_RUN, "cold": COLD, "memory": MEMORY}

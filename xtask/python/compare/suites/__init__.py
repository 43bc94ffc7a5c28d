"""The table of suites. Each is a module here that defines `SUITE`, with `_` in its name for `-`."""

import importlib

from compare.suite import Suite

# They run in this order.
TABLE = {
    "warm": "listing, loading and writing each format, with the file in the page cache",
    "released": "our side of those rows beside the last release's; only printed",
    "first-run": "the only run of a new process, after idling",
    "cold": "files that are not in the page cache, and one rank of eight",
    "memory": "what listing and loading cost in memory",
    "large": "the memory that streaming and converting 8 GB take; needs 16 GB of disk",
    "objects": "pickled models whose objects share much; only printed",
    "schemes": "dequantizing GPTQ, AWQ, FP8 and NF4 model folders",
    "gguf": "listing and dequantizing GGUF files",
    "encoders": "quantizing to GGUF's block types beside ggml: speed, and error on real weights",
    "split": "merging the pieces of a training run, and adapters, as whole processes",
    "to-gguf": "a model folder to `Q4_K_M`, beside `llama-quantize`; needs 6 GB of disk",
    "to-folder": "a model folder to `fp8`, `int4` and others, beside llm-compressor; needs 6 GB of disk",
    "remote": "listing, loading and converting over S3, from a slow store on loopback",
    "frameworks": "ONNX, HDF5 and Keras, TensorFlow, Flax and Orbax: listing, loading and converting",
    "python": "the Python package beside `torch.load` and safetensors",
    "saving": "`save` from Python beside `torch.save` and safetensors, and the time to import",
    "resuming": "`torch_load` of training checkpoints, beside `torch.load`",
    "filling": "`load_into` on models of transformers, beside `from_pretrained`",
}


def load(name: str) -> Suite:
    suite: Suite = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").SUITE
    return suite

"""Gives vLLM `--load-format tensor_loader`. vLLM calls `register` in each of its processes."""

FORMAT = "tensor_loader"


def register() -> None:
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.model_loader import register_model_loader

    from .arguments import accept_any_source
    from .loader import TensorLoader

    if accept_any_source(EngineArgs, FORMAT):
        register_model_loader(FORMAT)(TensorLoader)

"""Reading to a GPU and saving from one. Without one, these are skipped."""

import pytest
import safetensors.torch
import torch

import tensor_loader
from support import assert_same

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

# More than the buffers that it passes through.
SHAPE = (5001, 4099)


def on_host(state):
    assert all(tensor.is_cuda for tensor in state.values())
    return {name: tensor.cpu() for name, tensor in state.items()}


@pytest.fixture
def state():
    large = torch.randn(SHAPE)
    small = {"half": torch.randn(3, 5).bfloat16().T, "scalar": torch.tensor(7), "empty": torch.empty(0, 2)}
    return {"large": large, "tied": large} | small


def test_load_reaches_the_device(saved, state):
    loaded = tensor_loader.load(saved(state), device="cuda")
    assert loaded["tied"] is loaded["large"]
    assert_same(on_host(loaded), state)


@pytest.mark.parametrize("device", ["cuda", 0, torch.device("cuda", 0)])
def test_slice_reaches_the_device(saved, state, device):
    part = tensor_loader.safe_open(saved(state), "pt", device).get_slice("large")[7:99, ::3]
    assert_same(on_host({"part": part})["part"], state["large"][7:99, ::3])


@pytest.mark.parametrize("start", ["cuda", "meta"])
def test_module_is_filled_and_cast(saved, start):
    trained = torch.nn.Linear(*SHAPE)
    model = torch.nn.Linear(*SHAPE, device=start, dtype=torch.bfloat16)
    tensor_loader.load_into(model, saved(trained.state_dict()), device="cuda")
    assert_same(on_host(model.state_dict()), trained.bfloat16().state_dict())


def test_save_makes_no_copy_on_the_device(tmp_path, state):
    state = {name: tensor.cuda() for name, tensor in state.items()}
    state |= {"tied": state["large"].detach(), "transposed": state["large"].T}
    torch.cuda.reset_peak_memory_stats()
    tensor_loader.save(state, tmp_path / "a.pt")
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 16 << 20
    found = torch.load(tmp_path / "a.pt")
    assert found["tied"].data_ptr() == found["large"].data_ptr()
    assert_same(found, on_host(state))


def test_save_waits_for_the_callers_stream(tmp_path):
    tensor = torch.zeros(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        tensor_loader.save({"w": tensor.fill_(3)}, tmp_path / "a.safetensors")
    assert_same(safetensors.torch.load_file(tmp_path / "a.safetensors")["w"], torch.full([1 << 20], 3.0))

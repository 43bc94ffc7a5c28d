"""`torch_load` beside `torch.load`."""

import argparse
import collections
import copy
import gc
import gzip
import io
import pickle
import sys
import zipfile

import differential
import numpy as np
import pytest
import safetensors.torch
import torch
from compare import slow_store
from plain_checkpoint import PlainCheckpoint
from random_checkpoint import RandomCheckpoint
from same_object import Difference, assert_same_object
from torch import nn

from support import FIXTURES, run_python
from tensor_loader import Name, Record, _batches, torch_load

# Quantized, sparse and nested tensors warn on every use.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

SAVED_ON_GPU = FIXTURES / "torch/gpu-torch2.pt"
NOT_ONE_OBJECT = ("script", "package", "export", "constants", "archive", "nemo", "joblib")
# A storage could be a window onto another. Our tensor views that other, at a larger offset.
WITH_WINDOWS = ("oldest-tar.pth", "python2-views.pth")
CHECKPOINTS = [
    path
    for folder in ("torch", "conventions", "libraries", "runs", "split")
    for path in sorted((FIXTURES / folder).rglob("*"))
    if path.is_file() and {".pt", ".pth", ".ckpt", ".bin"} & set(path.suffixes) and path.suffix != ".json"
]


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_fixture_equals_pytorch_wherever_that_loads_it(path):
    if path.name.startswith(NOT_ONE_OBJECT):
        with pytest.raises(ValueError, match="not one object"):
            torch_load(path)
        return
    found = torch_load(path, "cpu")
    try:
        expected = torch.load(path, "cpu", weights_only=True)
    except Exception:
        # The fixtures are our own, so their classes may run.
        try:
            expected = torch.load(path, "cpu", weights_only=False)
        except Exception as refusal:
            pytest.skip(f"only we load it: {refusal!r:.100}")
        if path.name in WITH_WINDOWS:
            found, expected = (
                {
                    name: each.detach().clone() if torch.is_tensor(each) else each
                    for name, each in root.items()
                }
                for root in (found, expected)
            )
        if isinstance(expected, torch.optim.Optimizer):
            # Its `__setstate__` adds the settings that an older release lacked.
            found, expected = found.state.dict_items, dict(expected.state)
        assert_same_object(found, expected, allows_records=True)
    else:
        # PyTorch allows this class once its module has been imported.
        assert_same_object(found, expected, allows_records=b"DTensor" in path.read_bytes())


def test_random_checkpoints_equal_pytorch(tmp_path):
    plain = 0
    for seed in range(40):
        for kind in (RandomCheckpoint, PlainCheckpoint):
            plain += differential.check_torch_load(differential.write(kind(seed), tmp_path / "random.pt"))
    assert plain > 15


def test_the_comparison_sees_what_equality_does_not():
    base, row = torch.zeros(2, 2), [1]
    for found, expected in [
        ([base, base.clone()], [base, base.view(2, 2)]),
        ([row, [1]], [row, row]),
        (base.T, base),
        (nn.Parameter(base), base),
        ({"a": 1.0}, {"a": 1}),
    ]:
        with pytest.raises(Difference):
            assert_same_object(found, expected)


def test_training_resumes_with_the_same_next_step(saved):
    def start():
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer = torch.optim.AdamW(model.parameters(), amsgrad=True)
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])
        return {"model": model, "optimizer": optimizer, "schedule": schedule}

    def train(run, steps):
        for _ in range(steps):
            run["optimizer"].zero_grad()
            run["model"](torch.randn(16, 4)).square().mean().backward()
            run["optimizer"].step()
            run["schedule"].step()
        return copy.deepcopy({name: part.state_dict() for name, part in run.items()})

    first = start()
    path = saved(train(first, 3) | {"epoch": 3, "random": torch.get_rng_state()})
    expected = train(first, 2)
    second, checkpoint = start(), torch_load(path)
    for name, part in second.items():
        part.load_state_dict(checkpoint[name])
    torch.set_rng_state(checkpoint["random"])
    assert checkpoint["epoch"] == 3
    assert_same_object(train(second, 2), expected)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "map_location",
    [
        "cpu",
        "meta",
        torch.device("cpu"),
        collections.defaultdict(str, {f"cuda:{index}": "cpu" for index in range(8)} | {"mps": "cpu"}),
        lambda storage, _: storage,
    ],
    ids=["text", "meta", "device", "dict", "function"],
)
def test_every_form_of_map_location(map_location, mmap, monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_BYTES", 40)
    for path in (SAVED_ON_GPU, FIXTURES / "torch/views-torch2.pt", FIXTURES / "torch/dtypes-torch2.pt"):
        assert_same_object(torch_load(path, map_location, mmap=mmap), torch.load(path, map_location))


def test_a_function_sees_each_storage_once_and_may_decline(saved):
    base, seen = torch.arange(6.0), []
    found = torch_load(
        saved([base, base[2:]]), lambda storage, device: seen.append((storage.nbytes(), device))
    )
    assert seen == [(24, "cpu")]
    assert_same_object(found, [base, base[2:]])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_device_is_pytorch_s_own_error():
    with pytest.raises(RuntimeError, match="map_location"):
        torch_load(SAVED_ON_GPU)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_tensors_return_to_their_gpu(saved):
    base = torch.randn(4, 4, device="cuda")
    path = saved({"a": base, "b": base.T, "step": torch.tensor(3)})
    for map_location in (None, "cuda", {"cuda:0": "cpu"}):
        assert_same_object(torch_load(path, map_location), torch.load(path, map_location))


def test_memory_is_its_own_and_a_map_is_private(saved):
    path = saved(torch.zeros(1000))
    torch_load(path, mmap=True).add_(1)
    owned = torch_load(path)
    torch.save(torch.ones(1000), path)
    assert not owned.any()
    with pytest.raises(ValueError, match="mmap"):
        torch_load(io.BytesIO(path.read_bytes()), mmap=True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems need not show a change through a map")
def test_a_mapped_tensor_is_the_file(saved):
    path = saved(torch.full([1000], 7, dtype=torch.uint8))
    mapped = torch_load(path, mmap=True)
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(bytes([7] * 1000)))
        file.write(b"\x09")
    assert mapped[0] == 9


def test_counters_do_not_lie_among_the_moments(saved):
    state = torch_load(saved([[torch.tensor(1.0), torch.zeros(1000)] for _ in range(3)]))
    assert max(step.data_ptr() for step, _ in state) < min(moment.data_ptr() for _, moment in state)


@pytest.mark.parametrize("zipped", [False, True])
def test_files_give_their_saves_in_turn(tmp_path, zipped):
    saves = [{"epoch": epoch, "tensor": torch.randn(3)} for epoch in range(3)]
    with (tmp_path / "saves.pt").open("wb") as file:
        for save in saves:
            torch.save(save, file, _use_new_zipfile_serialization=zipped)
    contents = (tmp_path / "saves.pt").read_bytes()
    packed = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(contents)))
    for file in ((tmp_path / "saves.pt").open("rb"), io.BytesIO(contents), packed):
        with file:
            assert_same_object([torch_load(file) for _ in saves], saves)
    assert_same_object(torch_load(contents), saves[0])


def test_a_url_is_loaded(tmp_path):
    (tmp_path / "bucket").mkdir()
    torch.save(checkpoint := {"epoch": 1, "tensor": torch.randn(100)}, tmp_path / "bucket/last.pt")
    with slow_store.serve(tmp_path) as store:
        assert_same_object(torch_load(f"{store.url}/bucket/last.pt"), checkpoint)


def test_safetensors_is_a_dict(tmp_path):
    tensors = {"a": torch.randn(2, 3), "b": torch.ones(0), "c": torch.tensor(True)}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    assert_same_object(torch_load(tmp_path / "model.safetensors"), tensors)


def test_other_classes_are_records(saved):
    settings = argparse.Namespace(lr=0.1, class_name="mine", activation=nn.ReLU)
    groups = collections.defaultdict(list, a=[1])
    found = torch_load(saved([settings, groups, nn.Linear(2, 3), np.float64(0.5), np.arange(3)]))
    settings, groups, layer, best, array = copy.deepcopy(found)
    assert (settings.class_name, settings.lr, settings["class_name"]) == ("argparse.Namespace", 0.1, "mine")
    assert isinstance(settings.activation, Name)
    assert (
        repr(groups)
        == "Record('collections.defaultdict', arguments=(Name('builtins.list'),), dict_items={'a': [1]})"
    )
    assert layer._parameters["weight"].shape == (3, 2)
    assert (type(best), best, array.tolist()) == (np.float64, 0.5, [0, 1, 2])
    assert pickle.loads(pickle.dumps(settings)).lr == 0.1
    assert not hasattr(settings, "momentum")


class Settings(dict):
    """As Lightning's `AttributeDict`."""


def test_records_serve_as_the_settings_that_they_stand_for(saved):
    namespace = argparse.Namespace(lr=0.1, keys=3)
    objects = [namespace, Settings(lr=0.1, wd=0), collections.deque([4, 5]), range(3)]
    arguments, settings, queue, span = torch_load(saved(objects))
    assert (argparse.Namespace(**vars(arguments)), arguments.keys) == (namespace, 3)
    assert dict(settings) == {**settings} == dict(settings.items()) == {"lr": 0.1, "wd": 0}
    assert (settings.lr, settings.get("momentum", 0.9), len(settings), len(queue)) == (0.1, 0.9, 2, 2)
    assert span and not hasattr(queue, "keys")
    arguments.lr, arguments.resume, settings.lr = 0.5, True, 0.25
    assert vars(arguments) == {"lr": 0.5, "keys": 3, "resume": True}
    assert (settings["lr"], settings.lr, vars(settings)) == (0.25, 0.25, {})


def test_record_that_is_saved_again_comes_back_as_it_was(saved):
    arguments = argparse.Namespace(lr=0.1, class_name="mine", inner=Settings(span=range(3)))
    arguments.itself = arguments
    first = torch_load(saved(arguments))
    second = torch_load(saved(first))
    assert repr(second) == repr(first)
    assert (second.class_name, second.lr, second.itself is second) == ("argparse.Namespace", 0.1, True)
    first.attributes = 3
    assert torch_load(saved(first)).attributes["attributes"] == 3


class Call:
    def __init__(self, function, *arguments):
        self.reduced = (function, arguments)

    def __reduce__(self):
        return self.reduced


def test_nothing_is_imported_or_called(saved, tmp_path):
    kept = tmp_path / "kept"
    kept.touch()
    found = torch_load(saved(Call(type(kept).unlink, kept)), pickle_module=pickle, weights_only=False)
    assert isinstance(found, Record)
    assert kept.exists()
    assert torch_load(b"\x80\x02cthis\ns\n.") == Name("this.s")
    assert "this" not in sys.modules


def test_attributes_do_not_reach_a_tensor_s_properties(saved):
    tensor = torch.zeros(2)
    vars(tensor)["data"] = torch.ones(5)
    assert torch_load(saved(tensor)).data.tolist() == [0, 0]


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors_keep_their_components(saved, layout):
    nested = torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=layout)
    assert_same_object(torch_load(saved(nested)), nested)


def test_parts_that_do_not_fit_are_refused_by_their_place(saved):
    utils, values, table = torch._utils, torch.ones(2), lambda *rows: torch.tensor(rows)
    codes = torch.quantize_per_tensor(values, 1, 0, torch.qint8)._typed_storage()
    scheme = (torch.per_channel_affine, values[:1], values[:1].long(), 0)
    for call in [
        Call(utils._rebuild_sparse_tensor, torch.sparse_coo, (table([0, 9]), values, (3,))),
        Call(utils._rebuild_nested_tensor, values, table([9]), table([1]), table(0)),
        Call(utils._rebuild_qtensor, codes, 0, (2,), (1,), scheme, False, None),
    ]:
        with pytest.raises(ValueError, match=r"\.pt: 'model\.0'"):
            torch_load(saved({"model": [call]}))
    assert gc.isenabled()


def test_parts_that_would_unfold_are_refused(saved):
    utils, values, tower = torch._utils, torch.ones(2), (1.0, 1.0)
    for _ in range(60):
        tower = (tower, tower)
    codes = torch.quantize_per_tensor(values, 1, 0, torch.qint8)._typed_storage()
    scheme = (torch.per_channel_affine, tower, tower, 0)
    for call in [
        Call(utils._rebuild_device_tensor_from_numpy, values.numpy(), torch.float32, tower, False),
        Call(utils._rebuild_qtensor, codes, 0, (2,), (1,), scheme, False, None),
    ]:
        with pytest.raises(ValueError, match="other things than numbers"):
            torch_load(saved(call))


def test_each_copy_of_one_array_is_paid_for(saved):
    array, rebuild = np.ones(1000, np.float32), torch._utils._rebuild_device_tensor_from_numpy
    calls = [Call(rebuild, array, torch.float64, "cpu", False) for _ in range(100)]
    limits = {"expansion": 100_000}
    assert_same_object(torch_load(saved(calls[0]), limits=limits), torch.ones(1000, dtype=torch.float64))
    with pytest.raises(ValueError, match="expan"):
        torch_load(saved(calls), limits=limits)


@pytest.mark.parametrize(
    ("start", "value", "end"), [(b"}(", b"N", b"u"), (b"\x8f(", b"", b"\x90"), (b"(", b"", b"\x91")]
)
def test_keys_of_one_hash_are_refused(start, value, end):
    def pickled(step):
        keys = (pickle.dumps(index * step, 2)[2:-1] + value for index in range(5000))
        return b"\x80\x04" + start + b"".join(keys) + end + b"."

    assert len(torch_load(pickled(sys.hash_info.modulus + 1))) == 5000
    with pytest.raises(ValueError, match="same hash"):
        torch_load(pickled(sys.hash_info.modulus))


@pytest.mark.parametrize("path", sorted((FIXTURES / "broken").glob("*.pt")), ids=lambda path: path.name)
def test_broken_files_are_refused(path):
    # Only listing has to name each path through it.
    if path.stem != "pickle-doubling":
        with pytest.raises(ValueError, match=path.name):
            torch_load(path)


def test_damaged_data_fails_its_checksum(saved):
    contents = saved(torch.full([100], 7, dtype=torch.uint8)).read_bytes()
    assert zipfile.is_zipfile(io.BytesIO(contents))
    with pytest.raises(ValueError, match=r"CRC|checksum"):
        torch_load(contents.replace(bytes([7] * 100), bytes(100)))


def test_python_2_strings_follow_the_encoding():
    pickled = b"\x80\x02U\x01\xe9."
    assert [torch_load(pickled, encoding=name) for name in (None, "cp1251", "bytes")] == ["é", "й", b"\xe9"]


def test_depth_is_bound_only_by_its_limit():
    tower = b"\x80\x02N" + b"\x85" * 100_000 + b"."
    with pytest.raises(ValueError, match="depth"):
        torch_load(tower)
    assert len(torch_load(tower, limits={"depth": 1 << 20})) == 1


def test_a_cycle_may_pass_through_tuples():
    inner = []
    outer = (inner,)
    inner.append((outer,))
    found = torch_load(pickle.dumps(outer))
    assert found[0][0][0] is found


def test_importing_the_package_imports_no_framework():
    assert (
        run_python("-c", "import sys, tensor_loader; print({'torch', 'numpy'} & {*sys.modules})") == "set()\n"
    )

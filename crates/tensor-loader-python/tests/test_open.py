import collections.abc
import errno
import hashlib
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tensor_loader
from support import FIXTURES, MLP, run_python

CASES = {
    path.relative_to(FIXTURES).as_posix().removesuffix(".expect.json"): json.loads(path.read_bytes())
    for path in sorted(FIXTURES.glob("*/*.expect.json"))
}


def describe(tensor):
    digest = hashlib.sha256(tensor.tobytes()).hexdigest() if tensor.has_data else None
    return {"dtype": tensor.dtype, "shape": list(tensor.shape), "sha256": digest}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.get("tensors")])
def test_fixture_gives_what_its_producer_reads(name):
    weights = tensor_loader.open(FIXTURES / name)
    for key, expected in CASES[name]["tensors"].items():
        assert describe(weights[key]).items() <= expected.items()
    assert weights.classes.items() >= CASES[name].get("classes", {}).items()
    assert weights.skipped.keys() >= set(CASES[name].get("skipped", []))
    assert weights.metadata.keys() >= CASES[name].get("metadata", {}).keys()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case])
def test_broken_fixture_is_refused_with_its_cause(name):
    with pytest.raises((ValueError, OSError)) as raised:
        list(map(describe, tensor_loader.open(FIXTURES / name).values()))
    assert any(word.lower() in str(raised.value).lower() for word in CASES[name]["error"])


def test_weights_are_a_read_only_mapping():
    weights = tensor_loader.open(MLP)
    assert isinstance(weights, collections.abc.Mapping)
    assert list(weights) == list(weights.keys()) == list(dict(weights)) == [t.name for t in weights.values()]
    assert (len(weights), weights.format) == (6, "pytorch")
    assert "model.head.weight" in weights and "head" not in weights and 3 not in weights
    assert (weights.get("head"), weights.get(3, "default")) == (None, "default")
    assert list(weights.subtree("model.mlp.0")) == ["weight", "bias"]
    assert list(weights.state_dict()) == list(torch.load(MLP)["model"])
    with pytest.raises(TypeError):
        weights["new"] = weights["model.head.weight"]


def test_metadata_has_pythons_own_values(saved):
    values = {"none": None, "yes": True, "rate": 0.5, "text": "é\n", "bytes": b"\xff", "list": [1, 2]}
    values |= {"large": -(10**30), "larger": 10**5000, "largest": -(2**40000)}
    metadata = tensor_loader.open(saved(values)).metadata
    assert all(
        metadata[name] == value and type(metadata[name]) is type(value) for name, value in values.items()
    )


def test_other_files_of_a_folder_can_be_read():
    weights = tensor_loader.open(FIXTURES / "ct2/seq2seq-folder")
    assert "config.json" in weights.files
    assert weights.read_file("config.json") == (FIXTURES / "ct2/seq2seq-folder/config.json").read_bytes()


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO])
def test_contents_open_as_their_file_does(kind):
    contents = kind(MLP.read_bytes())
    weights = tensor_loader.open(contents)
    if kind is bytearray:
        contents[:] = bytes(len(contents))
    del contents
    assert list(map(describe, weights.values())) == list(map(describe, tensor_loader.open(str(MLP)).values()))


def test_errors_are_pythons_usual_classes(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        tensor_loader.open(tmp_path / "gone.pt")
    assert (raised.value.errno, raised.value.filename) == (errno.ENOENT, str(tmp_path / "gone.pt"))
    with pytest.raises(TypeError, match="int"):
        tensor_loader.open(3)
    with pytest.raises(KeyError, match=r"model\.head\.weight"):
        tensor_loader.open(MLP)["model.head.wieght"]
    with pytest.raises(KeyError):
        tensor_loader.open(MLP).subtree("optimizer")
    with pytest.raises(ValueError, match="ema"):
        tensor_loader.open(FIXTURES / "torch/model-and-ema-torch2.pt").state_dict()
    with pytest.raises(ValueError, match="name-bytes"):
        tensor_loader.open(MLP, limits={"nothing": 1})


def test_small_file_cannot_claim_a_terabyte(saved):
    path = saved({"weight": torch.zeros(1).expand(1 << 40)})
    for read in (lambda: tensor_loader.load(path), tensor_loader.open(path)["weight"].tobytes):
        with pytest.raises(ValueError, match="expan"):
            read()
    with pytest.raises(ValueError, match="expan"):
        tensor_loader.load(tensor_loader.open(MLP, limits={"expansion": 100}))


def test_package_needs_only_the_standard_library():
    package = Path(tensor_loader.__file__).parent
    program = f"""
import sys
sys.path.insert(0, {str(package.parent)!r})
import tensor_loader
print(len(tensor_loader.open({str(MLP)!r})["model.head.weight"][:2].to("float16").tobytes()))
print(sys.modules.keys() & {{"torch", "numpy"}})
"""
    assert run_python("-I", "-S", "-c", program).split() == ["64", "set()"]
    assert (package / "py.typed").exists()


def test_stubs_name_all_that_the_module_has():
    import ast

    stubs = ast.parse(Path(tensor_loader.__file__).with_name("_native.pyi").read_text())

    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(node):
        return public(each.name for each in node.body if hasattr(each, "name"))

    assert declared(stubs) == public(vars(tensor_loader._native))
    for node in (node for node in stubs.body if isinstance(node, ast.ClassDef)):
        # `Mapping` declares `get`.
        assert declared(node) == public(vars(getattr(tensor_loader._native, node.name))) - {"get"}


def test_damaged_entry_is_refused_unless_the_check_is_off(tmp_path):
    np.savez(tmp_path / "a.npz", w=np.ones(100_000))
    with open(tmp_path / "a.npz", "r+b") as file:
        file.seek(5000)
        file.write(bytes(8))
    with pytest.raises(ValueError, match="checksum"):
        tensor_loader.load(tmp_path / "a.npz", "np")
    assert len(tensor_loader.open(tmp_path / "a.npz", verify_reads=False)["w"].tobytes()) == 800_000


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to cut a mapped file")
def test_file_that_is_saved_over_or_cut_is_an_error(tmp_path):
    a, b = torch.ones(1 << 16), torch.zeros(1 << 16)
    torch.save({"a": a, "b": b}, tmp_path / "m.pt")
    weights = tensor_loader.open(tmp_path / "m.pt")
    torch.save({"b": b, "a": a}, tmp_path / "m.pt")
    with pytest.raises(OSError, match="has changed"):
        weights["a"].tobytes()
    os.truncate(tmp_path / "m.pt", 100)
    with pytest.raises(OSError, match="shorter"):
        weights["a"].tobytes()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_many_files_stay_readable_and_never_give_their_successors(tmp_path):
    run_python(
        "-c",
        f"""
import os, resource, numpy as np, tensor_loader
os.chdir({str(tmp_path)!r})
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
for number in range(200):
    np.save(f"{{number}}.npy", np.uint8([number]))
deleted = tensor_loader.open("0.npy")["tensor"]
os.remove("0.npy")
tensors = [deleted, *(tensor_loader.open(f"{{number}}.npy")["tensor"] for number in range(1, 200))]
os.chdir("/")
assert [tensor.tobytes()[0] for tensor in tensors] == list(range(200))

# The last is still open, and the first has had to be closed.
os.chdir({str(tmp_path)!r})
os.replace("2.npy", "1.npy")
os.replace("3.npy", "199.npy")
assert tensors[199].tobytes()[0] == 199
try:
    tensors[1].tobytes()
except OSError as error:
    assert "replaced" in str(error)
else:
    raise AssertionError("no error")
""",
    )


def test_relative_prefix_of_a_checkpoint_is_no_name_of_the_hub(monkeypatch):
    monkeypatch.chdir(FIXTURES / "tensorflow")
    assert list(tensor_loader.open("objects/ckpt-9")) == list(tensor_loader.open("objects"))

"""The command in the wheel, which must behave as the compiled one does."""

import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from compare import slow_store

import tensor_loader
from support import MLP

COMMAND = [sys.executable, "-m", "tensor_loader"]
on_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and descriptors")


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=600)


def test_the_wheel_has_the_script():
    scripts = importlib.metadata.distribution("tensor-loader").entry_points.select(group="console_scripts")
    assert scripts["tensor-loader"].load().__module__ == "tensor_loader.__main__"


def test_output_and_exit_statuses(saved):
    assert run("--version").stdout == f"tensor-loader {tensor_loader.__version__}\n"
    assert json.loads(run("inspect", "--json", MLP).stdout)["tensors"]
    assert run("diff", MLP, saved({"other": torch.ones(1)})).returncode == 1
    wrong = run("inspect")
    assert (wrong.returncode, wrong.stdout) == (2, "")
    assert "Usage: tensor-loader inspect" in wrong.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_path_need_not_be_text(tmp_path):
    assert run("convert", MLP, os.fsencode(tmp_path) + b"/\xff.npz").returncode == 0
    assert os.listdir(os.fsencode(tmp_path)) == [b"\xff.npz"]


@on_unix
def test_a_reader_that_has_gone_is_no_failure():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, "inspect", MLP], stdout=write, stderr=subprocess.PIPE, timeout=600)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")


@on_unix
@pytest.mark.parametrize("verb", ["convert", "diff"])
def test_ctrl_c_ends_it_by_the_signal_and_leaves_nothing(verb, tmp_path, monkeypatch):
    monkeypatch.setattr(slow_store, "LINK_RATE", 1e6)
    (out := tmp_path / "out").mkdir()
    torch.save({"w": torch.zeros(1 << 24)}, out.parent / "model.pt")
    with slow_store.serve(tmp_path.parent) as store:
        url = f"{store.url}/{tmp_path.name}/model.pt"
        process = subprocess.Popen(
            [*COMMAND, verb, url, out / "model.npz" if verb == "convert" else tmp_path / "model.pt"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while process.poll() is None and not (any(out.iterdir()) or store.take_traffic()["requests"]):
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == -signal.SIGINT
    assert b"Traceback" not in errors
    assert not any(out.iterdir())

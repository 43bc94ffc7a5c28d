"""Loading from a slow store on loopback, which also gives Ctrl-C the time to arrive."""

import http.server
import multiprocessing
import pickle
import signal
import sys
import threading
import time

import pytest
import torch
from compare import slow_store

import tensor_loader
from support import assert_same

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="forks"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

STATE = {"weight": torch.arange(1 << 24, dtype=torch.int32).reshape(-1, 1024)}


@pytest.fixture
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(slow_store, "LINK_RATE", getattr(request, "param", slow_store.LINK_RATE))
    (tmp_path / "bucket").mkdir()
    torch.save(STATE, tmp_path / "bucket/model.pt")
    with slow_store.serve(tmp_path) as store:
        for name, value in store.variables.items():
            monkeypatch.setenv(name, value)
        yield store


def test_model_is_saved_to_a_url(store, tmp_path):
    url, state = "s3://bucket/new/model.safetensors", {"weight": STATE["weight"][:64].T}
    assert tensor_loader.save(state, url) == [url]
    tensor_loader.save(state, tmp_path / "local.safetensors")
    assert store.has_received("bucket/new/model.safetensors", tmp_path / "local.safetensors")


def test_tensor_pickles_as_its_url(store):
    pickled = pickle.dumps(tensor_loader.open("s3://bucket/model.pt")["weight"][5])
    assert_same(torch.from_dlpack(pickle.loads(pickled)), STATE["weight"][5])


def test_url_is_loaded_and_a_slice_fetches_little(store):
    assert_same(tensor_loader.load("s3://bucket/model.pt"), STATE)
    store.take_traffic()
    with tensor_loader.safe_open(f"{store.url}/bucket/model.pt", "pt") as file:
        assert_same(file.get_slice("weight")[100:102], STATE["weight"][100:102])
    assert store.take_traffic()["bytes"] < STATE["weight"].nbytes / 20
    with pytest.raises(FileNotFoundError):
        tensor_loader.open("s3://bucket/gone.pt")


def test_a_wait_is_logged(caplog):
    statuses = [429]

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0) if statuses else 403)
            self.send_header("Retry-After", "1")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(PermissionError):
            tensor_loader.open(f"http://127.0.0.1:{server.server_port}/model.pt")
        server.shutdown()
    assert "waiting 1 s" in caplog.text


def test_a_bare_name_of_the_hub_suggests_its_url():
    with pytest.raises(FileNotFoundError, match="hf://some-lab/model"):
        tensor_loader.open("some-lab/model")


def test_forked_worker_reads_what_its_parent_opened(store):
    tensor = tensor_loader.open("s3://bucket/model.pt")["weight"]
    assert tensor[0, 5].tobytes() == (5).to_bytes(4, "little")
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(tensor[5000, 7].tobytes()[0])
    )
    worker.start()
    worker.join(120)
    worker.kill()
    assert worker.exitcode == 7


@pytest.mark.parametrize("store", [1e6], indirect=True)
@pytest.mark.parametrize("work", ["load", "load_into", "stream"])
def test_ctrl_c_ends_a_load_that_would_take_a_minute(store, work):
    weights = tensor_loader.open("s3://bucket/model.pt")
    rows, columns = STATE["weight"].shape
    target = torch.zeros(rows, columns) if work == "load_into" else torch.zeros(columns, rows).T
    store.take_traffic()

    def interrupt():
        # That this thread runs at all shows that the GIL is free.
        while not store.take_traffic()["requests"]:
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        tensor_loader.load(weights) if work == "load" else tensor_loader.load_into(
            {"weight": target}, weights
        )
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 30

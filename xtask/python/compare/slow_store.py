"""Serves a folder on loopback as a distant S3 store: each answer waits, and bytes flow at a limited rate.

Its subfolders are the buckets. Signatures are not checked. The server is a process of its own, so that it
shares no interpreter lock with whoever measures.
"""

import contextlib
import http.server
import json
import multiprocessing
import re
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

LATENCY = 0.03
# Bytes a second.
CONNECTION_RATE, LINK_RATE = 50e6, 600e6
STEP = 256 << 10
# A sender that overslept by up to this long may catch up.
CREDIT = 0.005


class Pace:
    def __init__(self, rate: float) -> None:
        self.rate, self.free_at, self.lock = rate, 0.0, threading.Lock()

    def reserve(self, count: int) -> float:
        """The time at which `count` more bytes will have passed."""
        with self.lock:
            self.free_at = max(self.free_at, time.monotonic() - CREDIT) + count / self.rate
            return self.free_at


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.link = folder, Pace(LINK_RATE)
        # The length of each answer. Appending needs no lock.
        self.answers: list[int] = []

    def handle_error(self, *_: object) -> None:
        """Clients may hang up at any time."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, *_: object) -> None:
        pass

    def begin(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_text(self, status: int, text: str) -> None:
        self.begin(status, len(text.encode()), {})
        if self.command == "GET":
            self.wfile.write(text.encode())

    def do_GET(self) -> None:
        url = urllib.parse.urlsplit(self.path)
        name, query = urllib.parse.unquote(url.path).strip("/"), dict(urllib.parse.parse_qsl(url.query))
        if name == "_traffic":
            answers, self.server.answers = self.server.answers, []
            return self.send_text(200, json.dumps({"requests": len(answers), "bytes": sum(answers)}))
        time.sleep(LATENCY)
        path = self.server.folder / name
        if path.is_file() and ".." not in path.parts:
            return self.send_file(path)
        self.server.answers.append(0)
        if "list-type" in query:
            return self.send_text(200, listing(path, query.get("prefix", "")))
        return self.send_text(404, "")

    do_HEAD = do_GET

    def send_file(self, path: Path) -> None:
        size = path.stat().st_size
        headers = {"ETag": f'"{path.stat().st_mtime_ns:x}"', "Last-Modified": self.date_time_string(0)}
        start, end = 0, size
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, size)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        sent = range(start, end) if self.command == "GET" else range(0)
        self.server.answers.append(len(sent))
        self.begin(206 if wanted else 200, end - start, headers)
        connection = Pace(CONNECTION_RATE)
        with path.open("rb") as file:
            for offset in sent[::STEP]:
                count = min(STEP, end - offset)
                due = max(connection.reserve(count), self.server.link.reserve(count))
                time.sleep(max(0.0, due - time.monotonic()))
                self.connection.sendfile(file, offset, count)


def listing(bucket: Path, prefix: str) -> str:
    """One level, on one page."""
    entries = []
    for path in sorted(bucket.glob(f"{prefix}*")):
        key = escape(path.relative_to(bucket).as_posix())
        entries.append(
            f"<Contents><Key>{key}</Key><Size>{path.stat().st_size}</Size>"
            "<LastModified>1970-01-01T00:00:00Z</LastModified></Contents>"
            if path.is_file()
            else f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>"
        )
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{''.join(entries)}</ListBucketResult>"


@dataclass(frozen=True)
class Store:
    url: str

    @property
    def variables(self) -> dict[str, str]:
        """With these, no client of S3 has a reason to ask any other host."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": "compare",
            "AWS_SECRET_ACCESS_KEY": "compare",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "NO_PROXY": "127.0.0.1",
        }

    def take_traffic(self) -> dict[str, int]:
        """The `requests` and `bytes` since the last call."""
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(f"{self.url}/_traffic") as answer:
            return dict(json.load(answer))


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[Store]:
    with Server(folder) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield Store(f"http://127.0.0.1:{server.server_port}")
        finally:
            process.kill()
            process.join()

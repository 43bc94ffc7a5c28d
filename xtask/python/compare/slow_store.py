"""Serves a folder on loopback as a distant S3 store: each answer waits, and bytes flow at a limited rate.

Its subfolders are the buckets. Signatures are not checked, and of an upload only a checksum is kept.
The server is a process of its own, so that it shares no interpreter lock with whoever measures.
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
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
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
        # By the file's path and the part's number.
        self.parts: dict[str, dict[int, tuple[int, int]]] = {}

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
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    def target(self) -> tuple[str, dict[str, str]]:
        url = urllib.parse.urlsplit(self.path)
        return urllib.parse.unquote(url.path).strip("/"), dict(urllib.parse.parse_qsl(url.query))

    def paced(self, span: range) -> Iterator[tuple[int, int]]:
        """The offset and the length of each step, once it is due."""
        connection = Pace(CONNECTION_RATE)
        for offset in span[::STEP]:
            count = min(STEP, span.stop - offset)
            due = max(connection.reserve(count), self.server.link.reserve(count))
            time.sleep(max(0.0, due - time.monotonic()))
            yield offset, count

    def do_POST(self) -> None:
        """Begins or completes an upload."""
        name, query = self.target()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(LATENCY)
        self.server.answers.append(0)
        if "uploadId" not in query:
            self.server.parts[name] = {}
        self.send_text(200, "<Result><UploadId>1</UploadId><ETag>1</ETag></Result>")

    def do_PUT(self) -> None:
        name, query = self.target()
        length, checksum = int(self.headers["Content-Length"]), 0
        for _, count in self.paced(range(length)):
            checksum = zlib.crc32(self.rfile.read(count), checksum)
        time.sleep(LATENCY)
        self.server.answers.append(length)
        self.server.parts[name][int(query["partNumber"])] = length, checksum
        self.begin(200, 0, {"ETag": "1"})

    def do_GET(self) -> None:
        name, query = self.target()
        if name.startswith("_parts/"):
            parts = self.server.parts[name.removeprefix("_parts/")]
            return self.send_text(200, json.dumps([parts[number] for number in sorted(parts)]))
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
        with path.open("rb") as file:
            for offset, count in self.paced(sent):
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
        return dict(self.ask("_traffic"))

    def has_received(self, key: str, path: Path) -> bool:
        """Whether the last upload to `key` had the bytes of the file at `path`."""
        with path.open("rb") as file:
            parts = self.ask(f"_parts/{key}")
            return all(zlib.crc32(file.read(size)) == checksum for size, checksum in parts) and not file.read(
                1
            )

    def ask(self, question: str) -> Any:
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(f"{self.url}/{question}") as answer:
            return json.load(answer)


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

"""Checks the command against SeaweedFS, an S3 server that verifies signatures, over HTTP and TLS.

usage: real_s3 COMMAND WEED [FOLDER]

Each input in FOLDER, `fixtures/` by default, must give over S3 what it gives from the disk, and what is
converted into a bucket must be what a disk gets. The server listens only on loopback, and needs
`openssl` for its certificate.
"""

import contextlib
import http.client
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "fixtures"
KEYS = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "not/a+real=secret"}
IDENTITIES = [
    {
        "name": "reader",
        "credentials": [{"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}],
        "actions": ["Read", "List", "Write:written"],
    },
    {"name": "anonymous", "actions": ["Read:public", "List:public"]},
]
PORTS = [
    *(f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")),
    "s3.port.https",
]
START_SECONDS = 90
# Every character here is escaped in a signature.
AWKWARD = "a b+c=d&é (1)%41"


@dataclass
class Server:
    ports: dict[str, int]
    certificate: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.ports['s3.port']}"

    def put(self, key: str, data: bytes) -> None:
        """Through the file server beneath the buckets, which asks for no signature."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.ports["filer.port"])) as filer:
            filer.request("PUT", urllib.parse.quote(f"/buckets/{key}"), data)
            if (status := filer.getresponse().status) >= 300:
                raise ConnectionError(f"storing {key} gives {status}")

    def put_all(self, prefix: str, folder: Path) -> None:
        for file in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    def get(self, key: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.ports["filer.port"])) as filer:
            filer.request(
                "GET", urllib.parse.quote(f"/buckets/{key}"), headers={"Accept": "application/json"}
            )
            return filer.getresponse().read()

    def names_in(self, folder: str) -> list[str]:
        entries = json.loads(self.get(f"{folder}/") or "{}").get("Entries") or []
        return sorted(entry["FullPath"].rpartition("/")[2] for entry in entries)


@dataclass
class Client:
    command: Path
    server: Server

    def run(self, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        fixed = {"AWS_ENDPOINT_URL": self.server.url, "AWS_EC2_METADATA_DISABLED": "true", "PATH": os.defpath}
        return subprocess.run(
            [self.command, *arguments],
            env=fixed | KEYS | variables,
            capture_output=True,
            text=True,
            timeout=60,
        )


def free_ports() -> dict[str, int]:
    with contextlib.ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in PORTS
        }


@contextlib.contextmanager
def start(weed: Path, folder: Path) -> Iterator[Server]:
    server, log = Server(free_ports(), folder / "certificate.pem"), folder / "log"
    (folder / "identities.json").write_text(json.dumps({"identities": IDENTITIES}))
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=loopback"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(
        ["openssl", *request.split(), *extensions.split()], cwd=folder, check=True, capture_output=True
    )
    flags = (
        "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=64 "
        "-volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3 -s3.localSocket=s3.sock -s3.port.iceberg=0 "
        "-s3.config=identities.json -s3.cert.file=certificate.pem -s3.key.file=key.pem"
    )
    command = [str(weed), *flags.split(), *(f"-{name}={port}" for name, port in server.ports.items())]
    # It would take keys from the environment as another identity.
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env={}, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"SeaweedFS does not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.25)
            yield server
        finally:
            process.kill()


def is_ready(server: Server) -> bool:
    try:
        socket.create_connection(("127.0.0.1", server.ports["s3.port.https"])).close()
        server.put("private/ready", bytes(1 << 20))
    except OSError:
        return False
    return True


def check_reading(client: Client, inputs: Path) -> Iterator[str]:
    """Yields each fault."""
    server = client.server

    def inspect(place: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        return client.run("inspect", "--json", "--sha256", place, **variables)

    def contents(done: subprocess.CompletedProcess[str]) -> object:
        report = json.loads(done.stdout or "{}")
        return done.returncode, [report.get(key) for key in ("format", "tensors", "metadata", "classes")]

    def compare(path: Path, url: str, **variables: str) -> Iterator[str]:
        if contents(fetched := inspect(url, **variables)) != contents(inspect(path)):
            yield f"{url} differs from {path}: {fetched.stderr.strip()}"

    server.put_all("private", inputs)
    cases = sorted(Path(str(path).removesuffix(".expect.json")) for path in inputs.rglob("*.expect.json"))
    for path in cases:
        yield from compare(path, f"s3://private/{path.relative_to(inputs).as_posix()}")
    print(f"{len(cases)} inputs were read over S3 and from the disk")

    shards, url = FIXTURES / "torch/shards-safetensors", f"s3://private/{AWKWARD}"
    server.put_all(f"private/{AWKWARD}", shards)
    server.put_all("public/model", shards)
    secure, no_keys = f"https://127.0.0.1:{server.ports['s3.port.https']}", dict.fromkeys(KEYS, "")
    yield from compare(shards, url)
    yield from compare(shards, url, AWS_ENDPOINT_URL=secure, AWS_CA_BUNDLE=str(server.certificate))
    yield from compare(shards, "s3://public/model", **no_keys)
    yield from compare(shards, f"{server.url}/public/model/")
    for words, done in [
        ("SignatureDoesNotMatch", inspect(url, AWS_SECRET_ACCESS_KEY="wrong")),
        ("AWS_ACCESS_KEY_ID", inspect(url, **no_keys)),
        ("certificate", inspect(url, AWS_ENDPOINT_URL=secure)),
        ("not found", inspect("s3://private/absent.pt")),
    ]:
        if done.returncode != 1 or words not in done.stderr:
            yield f"expected a refusal that says {words!r}, got exit {done.returncode}: {done.stderr.strip()}"


def write_model(folder: Path) -> None:
    """Large enough for several parts."""
    size, names = 6 << 20, ["a", "b", "c"]
    entries = {
        name: {"dtype": "U8", "shape": [size], "data_offsets": [index * size, (index + 1) * size]}
        for index, name in enumerate(names)
    }
    header = json.dumps(entries).encode()
    folder.mkdir()
    data = random.Random(0).randbytes(size * len(names))
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    (folder / "config.json").write_text("{}")
    (folder / "merges.txt").touch()


def check_writing(client: Client, scratch: Path) -> Iterator[str]:
    """Yields each fault."""
    server, source, copy, key = client.server, scratch / "source", scratch / "copy", f"written/{AWKWARD}"
    write_model(source)
    server.put("written/ready", b"ready")
    secure = {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{server.ports['s3.port.https']}",
        "AWS_CA_BUNDLE": str(server.certificate),
    }
    # The second replaces the shards of the first.
    for flags, variables in [(["--max-shard-size", "7MB"], {}), (["--force"], secure)]:
        client.run("convert", source, f"{copy}/", *flags).check_returncode()
        done = client.run("convert", source, f"s3://{key}/", *flags, **variables)
        found = {name: server.get(f"{key}/{name}") for name in server.names_in(key)}
        if done.returncode or found != {file.name: file.read_bytes() for file in copy.iterdir()}:
            yield f"with {flags} the bucket gets {list(found)}, unlike the disk: {done.stderr.strip()}"

    damaged = scratch / "damaged.pt"
    client.run("convert", source, damaged).check_returncode()
    with damaged.open("r+b") as file:
        file.seek(-(1 << 20), os.SEEK_END)
        file.write(bytes(16))
    for words, done in [
        ("CRC", client.run("convert", damaged, f"s3://{key}/model.safetensors", "--force")),
        ("exists", client.run("convert", source, f"s3://{key}/")),
        ("permission to write", client.run("convert", source, "s3://private/new/")),
    ]:
        if done.returncode != 1 or words not in done.stderr:
            yield f"expected a refusal that says {words!r}, got exit {done.returncode}: {done.stderr.strip()}"
    if server.get(f"{key}/model.safetensors") != (copy / "model.safetensors").read_bytes():
        yield "a failed write has changed the old model"
    if left := server.names_in("written/.uploads"):
        yield f"uploads were left unfinished: {left}"


def main() -> None:
    command, weed, inputs, *_ = (Path(each).resolve() for each in [*sys.argv[1:], str(FIXTURES)])
    with tempfile.TemporaryDirectory() as folder, start(weed, Path(folder)) as server:
        client = Client(command, server)
        faults = [*check_reading(client, inputs), *check_writing(client, Path(folder))]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

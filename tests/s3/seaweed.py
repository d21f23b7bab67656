"""A SeaweedFS of our own, on loopback."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from pathlib import Path
from xml.etree import ElementTree

from support.bucket_store import BUCKET, CREDENTIALS, Reply, Request
from support.programs import wait_for

SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class Seaweed:
    """Called with a Request, like a MemoryStore. Only a signed request can write."""

    def __init__(self, folder):
        self.folder, self.process, self.local = Path(folder), None, threading.local()
        self.program = os.path.abspath(shutil.which(os.environ.get("WEED", "weed")))
        version = subprocess.run([self.program, "version"], capture_output=True, text=True).stdout
        self.version = re.search(r" (\d+\.\d+) ", version)[1]
        assert tuple(map(int, self.version.split("."))) >= (4, 18), "its conditions are not atomic"
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        key, secret = CREDENTIALS.values()
        credentials = [{"accessKey": key, "secretKey": secret}]
        identities = [
            {
                "name": key,
                "credentials": credentials,
                "actions": ["Admin", "Read", "Write", "List"],
            },
            {"name": "anonymous", "actions": ["Read", "List"]},
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        (self.folder / "data").mkdir()

    def start(self):
        flags = [f"-{name}={port}" for name, port in self.ports.items()]
        flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-dir=data"]
        flags += ["-master.telemetry=false", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        flags += ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.preStopSeconds=0"]
        flags += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        with (self.folder / "output").open("a") as output:
            self.process = subprocess.Popen(
                [self.program, "-logtostderr", "server", *flags],
                cwd=self.folder,
                env={"HOME": str(self.folder), "TMPDIR": str(self.folder)},
                stdout=output,
                stderr=output,
            )
        wait_for(self.is_ready, "SeaweedFS")
        return self

    def signed(self, *arguments):
        flags = ["-sf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-m", "5"]
        flags += [
            "-u",
            ":".join(CREDENTIALS.values()),
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]
        return subprocess.run(["curl", *flags, *arguments], capture_output=True).returncode == 0

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()[-3000:]
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.ports["s3.port"])) != 0:
                return False
        self.signed("-X", "PUT", f"{self.url}/{BUCKET}")
        # A first write may succeed some 15 seconds before any other does.
        urls = [f"{self.url}/{BUCKET}/ready/{os.urandom(4).hex()}" for _ in range(3)]
        flags = ["-X", "PUT", "-H", "Content-Type: application/octet-stream"]
        return all(self.signed(*flags, "-H", "If-None-Match: *", "-d", "yes", url) for url in urls)

    def stop(self, kill=False):
        if self.process:
            (self.process.kill if kill else self.process.terminate)()
            self.process.wait()
        for service in SERVICES:  # It leaves these behind, whatever TMPDIR says.
            port = self.ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def __call__(self, request):
        if not hasattr(self.local, "connection"):
            self.local.connection = http.client.HTTPConnection(self.url[7:], timeout=120)
        connection = self.local.connection
        try:
            connection.request(request.method, request.target, request.body, request.headers)
            reply = connection.getresponse()
            etag = {"ETag": reply.headers["ETag"]} if "ETag" in reply.headers else {}
            return Reply(reply.status, reply.read(), etag)
        except (OSError, http.client.HTTPException):
            del self.local.connection
            connection.close()
            raise

    def get(self, target):
        self.local.__dict__.pop("connection", None)
        return self(Request("GET", f"/{BUCKET}/{target}", {}, b""))

    def keys(self, prefix):
        keys = []
        while True:
            after = keys[-1] if keys else ""
            page = self.get(f"?list-type=2&prefix={prefix}&start-after={after}").body
            found = [key.text for key in ElementTree.fromstring(page).findall(".//{*}Key")]
            if not found:
                return keys
            keys += found

    def contents(self, prefix):
        replies = {key: self.get(key) for key in self.keys(prefix)}
        return {key: reply.body for key, reply in replies.items() if reply.status == 200}

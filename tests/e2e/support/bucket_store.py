"""An S3 store in memory, and the gate through which a daemon reaches any store."""

import hashlib
import hmac
import http.client
import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, quote, urlencode, urlsplit

BUCKET = "records"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "made-up-for-tests"}
PAGE_KEYS = 7


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    step: str = ""

    @property
    def key(self):
        return urlsplit(self.target).path.removeprefix(f"/{BUCKET}").lstrip("/")


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def refusal(status, code, message="no"):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def head_fields(data):
    return json.loads(data.split(b"\n", 2)[2])


def key_size(key):
    """The size of the tree that a part or a catalog ends with."""
    return int(key.rpartition("/")[2][:20])


def head_size(head):
    return key_size(head["parts"][-1][0] if head["parts"] else head["catalog"])


def is_signed(request, secret):
    """AWS's Signature Version 4. The query must have come sorted and encoded."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    pattern = r"AWS4-HMAC-SHA256 Credential=tester/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
    found = re.fullmatch(pattern, headers.get("authorization", ""))
    if not found or not set(found[2].split(";")) <= set(headers):
        return False
    scope, names, signature = found.groups()
    path, _, query = request.target.partition("?")
    query = urlencode(sorted(parse_qsl(query)), quote_via=quote)
    lines = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    canonical = [request.method, path, query, lines, names, headers["x-amz-content-sha256"]]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for text in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == signature


class MemoryStore:
    """Called with a Request. `ignores` names conditions and parameters to pass over."""

    def __init__(self, ignores=()):
        self.objects, self.ignores, self.lock = {}, ignores, threading.Lock()
        self.secret, self.token = CREDENTIALS["AWS_SECRET_ACCESS_KEY"], None

    def etag(self, key):
        return f'"{hashlib.md5(self.objects[key]).hexdigest()}"'

    def page(self, query):
        after = bytes.fromhex(query.get("continuation-token", [""])[0].lstrip("+/="))
        if "start-after" in query and "start-after" not in self.ignores:
            after = query["start-after"][0].encode()
        keys = sorted(k for k in self.objects if k.startswith(query["prefix"][0]))
        keys = [key for key in keys if key > after.decode()]
        text = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys[:PAGE_KEYS])
        if len(keys) > PAGE_KEYS:
            # libcurl 8.14 to 8.18 cannot send a "+", and such a store leaves no way around tokens.
            marks = "/=" if "start-after" in self.ignores else "+/="
            token = f"{marks}{keys[PAGE_KEYS - 1].encode().hex()}"
            text += "<IsTruncated>true</IsTruncated>"
            text += f"<NextContinuationToken>{token}</NextContinuationToken>"
        return Reply(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())

    def put(self, key, body, headers):
        headers = {name: value for name, value in headers.items() if name not in self.ignores}
        if "If-Match" in headers and key not in self.objects:
            return refusal(404, "NoSuchKey")
        if key in self.objects and (
            "If-None-Match" in headers or headers.get("If-Match", self.etag(key)) != self.etag(key)
        ):
            return refusal(412, "PreconditionFailed")
        self.objects[key] = body
        return Reply(200, headers={"ETag": self.etag(key)})

    def __call__(self, request):
        key = request.key
        if not request.target.startswith(f"/{BUCKET}/"):
            return refusal(404, "NoSuchBucket")
        if request.headers.get("x-amz-security-token") != self.token:
            return refusal(400, "ExpiredToken")
        if not is_signed(request, self.secret):
            return refusal(403, "SignatureDoesNotMatch")
        if request.headers["x-amz-content-sha256"] != hashlib.sha256(request.body).hexdigest():
            return refusal(400, "XAmzContentSHA256Mismatch")
        with self.lock:
            if request.method == "PUT":
                return self.put(key, request.body, request.headers)
            if request.method == "DELETE":
                self.objects.pop(key, None)
                return Reply(204)
            if not key:
                return self.page(parse_qs(urlsplit(request.target).query))
            if key not in self.objects:
                return refusal(404, "NoSuchKey")
            return Reply(200, self.objects[key], {"ETag": self.etag(key)})

    def contents(self, prefix):
        with self.lock:
            return {key: data for key, data in self.objects.items() if key.startswith(prefix)}


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Daemons are killed in the middle of requests."""


class Gate:
    """Serves a store on loopback, and names the step of the protocol that each request is.

    `meddle(request, forward)`, if set, returns the Reply, or None to hang up without one.
    """

    def __init__(self, store):
        self.store, self.meddle, self.head, self.counts = store, None, None, Counter()
        gate = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            wbufsize = -1

            def relay(self):
                length = int(self.headers.get("Content-Length", 0))
                request = Request(
                    self.command, self.path, dict(self.headers), self.rfile.read(length)
                )
                reply = gate.answer(request) if len(request.body) == length else None
                if reply is None:
                    self.close_connection = True
                    return
                self.send_response(reply.status)
                for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body)

            do_GET = do_PUT = do_DELETE = relay

            def log_message(self, *_):
                pass

        self.server = QuietServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def swap_step(self, new):
        old = self.head
        if old is None or new["moved"]:
            return "move"
        if new["term"] != old["term"]:
            return "claim"
        if head_size(new) > head_size(old):
            return "commit"
        return (
            "beat" if (new["parts"], new["erased"]) == (old["parts"], old["erased"]) else "install"
        )

    def step(self, request):
        key, is_put = request.key, request.method == "PUT"
        if key.endswith("/head"):
            return self.swap_step(head_fields(request.body)) if is_put else "read head"
        if "/parts/" not in key:
            return "list" if re.search("parts%2F(&|$)", request.target) else "other"
        if not is_put:
            return "delete" if request.method == "DELETE" else "read part"
        if key.endswith(".list"):
            return "put catalog"
        return "put merged" if self.head and key_size(key) <= head_size(self.head) else "put batch"

    def answer(self, request):
        request.step = self.step(request)
        self.counts[request.step] += 1

        def forward():
            try:
                return self.store(request)
            except (OSError, http.client.HTTPException):
                return None

        meddle = self.meddle
        reply = meddle(request, forward) if meddle else forward()
        if reply and reply.status == 200 and request.key.endswith("/head"):
            data = request.body or reply.body
            self.head = head_fields(data) if data.startswith(b"nightlog-bucket 1\n") else None
        return reply

    def close(self):
        self.server.shutdown()
        self.server.server_close()

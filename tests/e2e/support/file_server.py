"""A web server on loopback, for steps to reach through the proxy."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer(ThreadingHTTPServer):
    """GET returns `files[path]`, a (type, bytes) pair; POST returns its own body."""

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.files = {"/": ("text/plain", b"hello\n")}
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        found = self.server.files.get(self.path)
        self._send(200 if found else 404, *(found or ("text/plain", b"")))

    def do_POST(self):
        self._send(200, "application/json", self.rfile.read(int(self.headers["Content-Length"])))

    def _send(self, status, kind, body):
        self.server.requests.append((self.path, dict(self.headers)))
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

"""Stands between the agent and a real log, to watch or to spoil what passes."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LogProxy:
    """`alter(method, path, forward)` returns a status and a body; forward() gives the log's."""

    def __init__(self, log, alter=None):
        self.alter = alter
        self.requests = []
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                proxy.requests.append(f"{self.command} {self.path.partition('?')[0]}")

                def forward():
                    reply = log.client.post(body) if body else log.client.get(self.path)
                    return reply.status, reply.body

                answer = proxy.alter and proxy.alter(self.command, self.path, forward)
                status, reply = answer or forward()
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST = relay

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    @property
    def appends(self):
        return self.requests.count("POST /v1/commits")

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

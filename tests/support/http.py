"""An HTTP server on loopback that records what it is asked.

with LoopbackServer() as server:
    server.route("/page", "hello")
    server.route("/old", status=302, headers={"Location": "/page"})
    server.routes["/echo"] = lambda request: Answer(request.body)
    ...  # fetch server.url("/page"), then look at server.requests
"""

import asyncio
import json
import queue
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int

    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    """`body` is text, bytes, JSON (dict or list), or an iterator of bytes, which goes chunked."""

    body: object = b""
    status: int = 200
    headers: dict | list = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def answer(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, self.headers, body, self.client_address[1])
        owner.requests.append(seen)
        owner.arrivals.put(seen)
        route = owner.routes.get(self.path.partition("?")[0], owner.fallback)
        answer = route(seen) if callable(route) else route

        self.send_response_only(answer.status)
        headers = answer.headers.items() if isinstance(answer.headers, dict) else answer.headers
        for name, value in headers:
            self.send_header(name, value)
        self.send_body(answer.body, sized=any(n.lower() == "content-length" for n, _ in headers))

    def send_body(self, body, sized):
        if isinstance(body, dict | list):
            body = json.dumps(body)
        if isinstance(body, str):
            body = body.encode()
        whole = isinstance(body, bytes)
        if sized:  # The route may have promised more than it sends.
            self.close_connection = True
        elif whole:
            self.send_header("Content-Length", str(len(body)))
        else:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if self.command == "HEAD":
            return
        chunked = not (whole or sized)
        for piece in [body] if whole else body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        with suppress(OSError):  # Clients hang up on purpose.
            super().handle()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        self.socket.bind(self.server_address)  # The stock one also looks up its own name.

    def process_request(self, request, client_address):
        self.owner.connections.append(request)
        super().process_request(request, client_address)


class LoopbackServer:
    def __init__(self, *, address="127.0.0.1", tls=None):
        self.routes = {}
        self.fallback = Answer("no such route", 404)
        self.requests = []
        self.arrivals = queue.SimpleQueue()
        self.connections = []
        # Set on leaving: a route that waits for it hangs for the rest of the test.
        self.closing = threading.Event()
        self._server = _Server((address, 0), _Handler)
        self._server.owner = self
        self.address, self.port = self._server.socket.getsockname()
        self.scheme = "https" if tls else "http"
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )

    def url(self, path="/", *, host=None):
        return f"{self.scheme}://{host or self.address}:{self.port}{path}"

    def route(self, path, body=b"", *, status=200, headers=None):
        """Serve a fixed answer, and return its URL."""
        self.routes[path] = Answer(body, status, headers or {})
        return self.url(path)

    def hang(self, path):
        """Accept requests and never answer them."""
        self.routes[path] = lambda request: self.closing.wait() and Answer()
        return self.url(path)

    async def arrival(self):
        """The next request to arrive."""
        return await asyncio.to_thread(self.arrivals.get, timeout=60)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.closing.set()

"""The demo's web site: a page, the file behind it, and a webhook's receiving end."""

import json
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Final

PAGE: Final = "/page/42"
WEBHOOK: Final = "/webhook"
FILE: Final = "/files/annual_report.pdf"
CONTENT: Final = bytes(range(256)) * 4096


class DemoServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts: queue.Queue[dict[str, str]] = queue.Queue()
        # Runs once a post has arrived, and before its sender hears so.
        self.before_answering: Callable[[], object] = lambda: None


@contextmanager
def serving() -> Iterator[DemoServer]:
    with DemoServer() as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: DemoServer

    def do_GET(self) -> None:
        if body := {PAGE: json.dumps({"file": FILE}).encode(), FILE: CONTENT}.get(self.path):
            self._answer(body)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.before_answering()
        self.server.posts.put(post)
        with suppress(ConnectionError):
            self._answer(b"")

    def log_message(self, format: str, *args: object) -> None:
        """The demo does the telling."""

    def _answer(self, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

"""The web server of `hookctl serve --http`, and its token."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import urlsplit

from hookrun import supervisor
from hookrun.supervisor import HookError

TOKEN_VARIABLE: Final = "HOOKRUN_CONSOLE_TOKEN"
_CLOSING_SECONDS: Final = 2

_logger = logging.getLogger("hookrun.serve")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listening_address(text: str) -> Address:
    parts = urlsplit(f"//{text}")
    if not parts.hostname or parts.port is None or parts.netloc != text:
        raise ValueError("give a host and a port, such as 127.0.0.1:8642 or [::1]:8642")
    return Address(parts.hostname, parts.port)


class ConsoleServer:
    def __init__(
        self, host: "supervisor.Supervisor", home: Path, address: Address, hosts: Collection[str]
    ) -> None:
        self._address = address
        self._token_file = home / "console.token"
        given = os.environ.get(TOKEN_VARIABLE, "").strip()
        self._origin = f"${TOKEN_VARIABLE}" if given else str(self._token_file)
        kept = given or self._read_token()
        self._token, self._is_new = kept or secrets.token_urlsafe(32), not kept
        try:
            self._app = host.console(token=self._token, hosts=[address.host, *hosts])
        except HookError as error:
            if error.details.get("argument") == "token":
                error.message = f"{self._origin}: {error.message}"
            raise

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        import uvicorn

        from hookrun.cli.console_connections import MOST_CONNECTIONS, Connection

        config = uvicorn.Config(
            self._app,
            http=Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=MOST_CONNECTIONS,
            # This also counts the requests that go on after their connections have closed.
            limit_concurrency=4 * MOST_CONNECTIONS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        server = uvicorn.Server(config)
        # The signals are `serve`'s.
        vars(server)["capture_signals"] = nullcontext
        with self._listen() as listener:
            self._address = self._address._replace(port=listener.getsockname()[1])
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield
            finally:
                server.should_exit = True
                await serving

    def announce(self) -> None:
        """Once the home is ours: one that is refused must stay untouched."""
        if self._is_new:
            try:
                self._token_file.unlink(missing_ok=True)
                self._token_file.touch(0o600, exist_ok=False)
                self._token_file.write_text(f"{self._token}\n")
            except OSError as error:
                raise self._unusable("written", error) from error
        _logger.info(
            "The console is at http://%s/. Its token is in %s.", self._address, self._origin
        )

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._address.host else socket.AF_INET
        try:
            listener = socket.create_server(self._address, family=family)
        except OSError as error:
            problem = f"The console cannot listen on {self._address}: {error.strerror}."
            raise HookError("host.cannot_listen", problem) from error
        # asyncio does this only for sockets that name their protocol. Connections inherit it.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return listener

    def _read_token(self) -> str:
        try:
            return self._token_file.read_text("utf-8-sig", "replace").strip()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise self._unusable("read", error) from error

    def _unusable(self, verb: str, error: OSError) -> HookError:
        problem = f"{self._token_file} cannot be {verb} ({error.strerror})."
        return HookError("host.home_unusable", f"{problem} Mend that, or set ${TOKEN_VARIABLE}.")

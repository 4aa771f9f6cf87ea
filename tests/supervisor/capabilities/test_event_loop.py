"""No capability opens a file, imports a module, resolves a name or runs SQL on the event loop.

Each would stall every other plugin. Only two reads of bounded size are made there: a small stored
value, and a jar. The watching runs in a new process: only there are the lazy imports still to come,
and an audit hook cannot be removed.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

from support.http import LoopbackServer
from support.sdk import scripted

BLOCKING = ("import", "open", "os.", "shutil.", "socket.getaddrinfo", "sqlite3.", "time.sleep")
MANIFEST = {
    "permissions": ["http", "storage", "notify", "fs.storage"],
    "contributes": {"configuration": {"schema": {"properties": {"token": {"secret": True}}}}},
}
EVERY_CAPABILITY = """
    const key = crypto.randomBytes(16);
    log.info("hello", await config.getAll());
    await crypto.hash("sha1", "text");
    await crypto.hmac("sha1", key, "text");
    await crypto.aes({ mode: "cbc", op: "encrypt", key, iv: key, data: key });
    await storage.set("key", 1);
    await storage.get("key");
    await storage.keys();
    await fs.storage.write("file", key);
    await fs.storage.read("file");
    await notify.show({ title: "title", body: "body" });
    await http.get(args.url, { cookies: "jar" });
    await fetch(args.url);
    await globalThis.crypto.subtle.generateKey("Ed25519", true, ["sign"]);
    new Date().toLocaleString("de", { timeZone: "Europe/Berlin", timeZoneName: "long" });
"""


async def blocking_calls(folder, url):
    seen, watching = [], False

    def audit(event, args):
        on_the_loop = threading.current_thread() is threading.main_thread()
        if watching and on_the_loop and event.startswith(BLOCKING):
            seen.append(f"{event} {args[0]}")

    def connect(*args, **options):
        # A statement raises no audit event of its own.
        connection = really_connect(*args, **options)
        connection.set_trace_callback(lambda sql: audit("sqlite3.execute", [sql]))
        return connection

    really_connect, sqlite3.connect = sqlite3.connect, connect
    sys.addaudithook(audit)
    async with scripted(folder, **MANIFEST) as plugin:
        await plugin.run("")
        watching = True
        await plugin.run(EVERY_CAPABILITY, url=url)
        Path(os.devnull).read_bytes()  # Shows that the hook was listening.
        watching = False
    return seen


async def test_nothing_that_blocks_runs_on_the_loop(tmp_path):
    async with scripted(tmp_path, **MANIFEST) as plugin:
        await plugin.host.plugins.configure(plugin.id, {"token": "secret"})
    with LoopbackServer() as server:
        url = server.route("/", headers={"Set-Cookie": "a=1"})
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        printed = subprocess.check_output(
            [sys.executable, __file__, tmp_path, url], env=environment
        )
    small_value, jar, *others = json.loads(printed)
    assert "length(value) <= 16384" in small_value
    assert "FROM cookies" in jar
    assert others == [f"open {os.devnull}"]


if __name__ == "__main__":
    json.dump(asyncio.run(blocking_calls(Path(sys.argv[1]), sys.argv[2])), sys.stdout)

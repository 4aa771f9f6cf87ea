"""Talking to workers directly, with no runtime in between."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

from hookrun.protocol.messages import AppInfo, Load, Locale
from hookrun.supervisor.workers.factory import WorkerFactory
from support.rogue import rogue


class Inbox:
    def __init__(self):
        self.messages = asyncio.Queue()
        self.deaths = []

    def on_message(self, message):
        self.messages.put_nowait(message)

    def on_death(self, death):
        self.deaths.append(death)
        self.messages.put_nowait(death)

    async def output(self):
        message = await self.messages.get()
        assert getattr(message, "failure", message) is None, message
        return json.loads(bytes(message.output))


def load(source):
    return Load(
        invocation_id="load",
        source=source,
        filename="main.js",
        app=AppInfo(version="2.4.0", platform="linux", runtime="server", arch="x64"),
        locale=Locale(language="en", dir="ltr", messages={}),
        available=[],
        hooks=[],
    )


@asynccontextmanager
async def open_factory(require_confinement=False):
    factory = WorkerFactory(require_confinement)
    try:
        yield factory
    finally:
        await factory.close()


async def start(factory, source, inbox=None):
    inbox = inbox or Inbox()
    worker = await factory.spawn(32, inbox)
    worker.send(load(source))
    return worker, inbox


async def start_rogue(factory, script, inbox=None):
    return await start(factory, rogue(script), inbox)


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def parent_of(pid):
    return int(process_status(pid)["PPid"])


def is_running(pid):
    try:
        return not process_status(pid)["State"].startswith(("Z", "X"))
    except (FileNotFoundError, ProcessLookupError):
        return False

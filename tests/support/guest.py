"""The real engine and session on a thread, with the test playing the supervisor over a socket."""

import itertools
import json
import socket
import threading

import msgspec

from hookrun.protocol import limits
from hookrun.protocol.dto import (
    BeforeCreateContext,
    BeforeFinalizeContext,
    DeliveryEnvelope,
    ErrorDescriptor,
    Header,
    PostHookEvent,
    TaskSnapshot,
)
from hookrun.protocol.framing import FrameDecoder, encode_frame
from hookrun.protocol.messages import (
    AppInfo,
    CapabilityCall,
    Chunk,
    Exit,
    Load,
    Locale,
    Log,
    Refusal,
    Reply,
    RunCommand,
    RunHook,
    WorkerMessage,
)
from hookrun.sandbox_worker.engine import Engine
from hookrun.sandbox_worker.session import serve

IMPORTS = (
    "import {app, commands, config, crypto, ffmpeg, fs, hooks, http, i18n, lifecycle, log, notify,"
    ' storage} from "motrix:plugin-api";'
    "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));"
    "const codeOf = async (work) => { try { await work(); } catch (error) { return error.code; } };"
)
TASK = TaskSnapshot(
    id="t1",
    name="a.bin",
    type="http",
    kind="direct",
    status="completed",
    file_path="/dl/a.bin",
    save_dir="/dl",
    filename="a.bin",
    progress=100,
    total_bytes=2**40,
    downloaded_bytes=2**40,
    uploaded_bytes=0,
    size_when_done=2**40,
    file_count=1,
    created_at=1_700_000_000_000,
    updated_at=1_700_000_000_001,
    finished_at=None,
    category=None,
    info_hash=None,
    error=None,
)
URL = "https://example.com/a.bin"
_COMMON = {"task_id": "t1", "source_url": URL, "created_by": "api", "requested_at": TASK.created_at}


def raw(value):
    return msgspec.Raw(msgspec.json.encode(value))


def parsed(value):
    return json.loads(bytes(value))


def hook_entry(hook, invocation_id, metadata=None, **optional):
    metadata = metadata or {}
    if hook == "beforeCreate":
        headers = [Header("accept", "*/*")]
        context = BeforeCreateContext(
            **_COMMON, type="http", uris=[URL], save_dir="/dl", headers=headers, **optional
        )
        return RunHook(invocation_id, hook, raw(context), metadata)
    if hook == "beforeFinalize":
        paths = {"file_path": TASK.file_path, "target_file_path": TASK.file_path}
        context = BeforeFinalizeContext(**_COMMON, **paths, task=TASK, input_file_path="/dl/a.part")
        return RunHook(invocation_id, hook, raw(context), metadata)
    event = PostHookEvent(
        task=TASK,
        file_path=TASK.file_path,
        delivery=DeliveryEnvelope(id="d1", occurrence_id="o1", occurred_at=TASK.updated_at),
        error=ErrorDescriptor(code="NETWORK", message="reset") if hook == "onError" else None,
    )
    return RunHook(invocation_id, hook, raw(event), metadata, is_event=True)


class Guest:
    def __init__(self, heap_mb=32):
        self._socket, self._theirs = socket.socketpair()
        self._socket.settimeout(20)
        self._frames = FrameDecoder(msgspec.json.Decoder(WorkerMessage).decode)
        self._ids = (f"entry-{number}" for number in itertools.count(1))
        # The engine measures its stack from the thread that made it.
        self._thread = threading.Thread(
            target=lambda: serve(Engine(), self._theirs, heap_mb), daemon=True
        )
        self._thread.start()
        self.entry = None
        self.logs = []

    def close(self):
        self._socket.close()
        self._thread.join(20)
        self._theirs.close()
        assert not self._thread.is_alive()

    def send(self, message):
        self._socket.sendall(encode_frame(message, 32 * limits.MIB))

    def receive(self):
        """The next message but for logs, which are kept. A call has its whole attachment."""
        attachment = b""
        while True:
            message = self.next_frame()
            assert message.invocation_id == self.entry
            if isinstance(message, Log):
                self.logs.append(message)
            elif isinstance(message, Chunk):
                attachment += message.data
            elif attachment:
                return msgspec.structs.replace(message, data=attachment + message.data)
            else:
                return message

    def next_frame(self):
        while (message := next(iter(self._frames), None)) is None:
            self._frames.feed(self._socket.recv(limits.MIB))
        return message

    @property
    def said(self):
        return [line.message for line in self.logs]

    def open(self, kind, *args, **fields):
        self.entry = next(self._ids)
        self.send(kind(self.entry, *args, **fields))
        return self

    def load(self, source, **fields):
        defaults = {
            "filename": "dist/plugin.js",
            "app": AppInfo(version="2.4.0", platform="linux", runtime="server", arch="x64"),
            "locale": Locale(language="en-US", dir="ltr", messages={}),
            "available": [],
            "hooks": ["beforeCreate", "beforeFinalize", "afterComplete", "onError"],
        }
        return self.open(Load, source=source, **defaults | fields)

    def start(self, source, **fields):
        """Load a plugin that has the SDK, `sleep` and `codeOf` in scope."""
        self.load(IMPORTS + source, **fields).output()
        return self

    def begin(self, body, **fields):
        """Load a plugin, and open a command with this body."""
        self.start(f"commands.register('run', async (args) => {{ {body} }});", **fields)
        return self.command()

    def command(self, name="run", args=None):
        return self.open(RunCommand, name, raw(args))

    def hook(self, hook, metadata=None, **optional):
        return self.open(lambda entry: hook_entry(hook, entry, metadata, **optional))

    def call(self, method=None):
        call = self.receive()
        assert isinstance(call, CapabilityCall), call
        assert method in (None, call.method)
        return call

    def reply(self, call, value=None, data=None, data_as="bytes"):
        while data is not None and len(data) > limits.CHUNK_BYTES:
            data = memoryview(data)
            self.send(Chunk(self.entry, call.call, data[: limits.CHUNK_BYTES]))
            data = data[limits.CHUNK_BYTES :]
        self.send(Reply(self.entry, call.call, raw(value), None, data, data_as))
        return self

    def refuse(self, call, code, message="no"):
        self.send(Reply(self.entry, call.call, refusal=Refusal(code, message)))
        return self

    def exit(self):
        message = self.receive()
        assert isinstance(message, Exit), message
        return message

    def output(self):
        message = self.exit()
        assert message.failure is None, message.failure
        return parsed(message.output)

    def failure(self):
        message = self.exit()
        assert message.failure is not None, message
        return message.failure

"""Workers that misbehave on their socket. Each only ever gets itself killed, or made to wait."""

import asyncio
import os
import signal
from collections import Counter
from contextvars import ContextVar

import pytest
from msgspec import Raw

from hookrun.protocol.framing import FrameError
from hookrun.protocol.limits import MESSAGE_BYTES, MIB
from hookrun.protocol.messages import CapabilityCall, Exit, Reply, RunCommand
from hookrun.protocol.pacing import Polling
from hookrun.supervisor.workers import channel
from hookrun.supervisor.workers import worker as worker_module
from support.rogue import allow_rogues, rogue
from support.workers import Inbox, is_running, load, open_factory, start_rogue

ECHO = """
    while True:
        entry = receive()
        send("Exit", entry, output=len(entry["args"]))
"""
FLOOD = """
    burst = frame("Log", load, level="info", message="again") * 1000
    while True:
        connection.sendall(burst)
"""


@pytest.fixture(autouse=True)
def _rogues(monkeypatch, tmp_path):
    allow_rogues(monkeypatch, tmp_path)


def command(size=0):
    return RunCommand("entry", "echo", Raw(b'"' + b"x" * size + b'"'))


def framed(body):
    return len(body).to_bytes(4) + body


EXIT = b'{"kind":"Exit","invocationId":"load"'
VIOLATIONS = {
    b"GET / HTTP/1.1\r\n\r\n": "over the limit",
    b"\xff\xff\xff\xff": "over the limit",
    (MESSAGE_BYTES + 1).to_bytes(4): "over the limit",
    framed(b""): "malformed",
    framed(b"\x00\xfe\x01"): "malformed",
    framed(b'{"kind":"Exit"}'): "invocationId",
    framed(b'{"kind":"Exit","invocationId":"\xff"}'): "malformed",
    framed(b'{"kind":"Reply","invocationId":"load","call":1}'): "Reply",
    framed(EXIT + b',"extra":1}'): "extra",
    framed(EXIT + b',"\\u001b[2J' + b"k" * 9999 + b'":1}'): "\\x1b[2J",
    framed(EXIT + b',"output":' + b"[" * 100_000 + b"}"): "nested too deeply",
}


async def test_raw_bytes_kill_only_their_sender():
    async with open_factory() as factory:
        healthy, answers = await start_rogue(factory, ECHO)
        for raw, complaint in VIOLATIONS.items():
            script = f"connection.sendall({raw!r} + frame('Exit', load))"
            worker, inbox = await start_rogue(factory, script)
            death = await worker.wait()
            assert (death.cause, inbox.deaths, inbox.messages.qsize()) == ("protocol", [death], 1)
            assert complaint in death.description
            assert len(death.description) < 400
            assert not is_running(worker.pid)
            healthy.send(command(3))
            assert await answers.output() == 3


async def test_half_a_frame_is_never_delivered(monkeypatch):
    async with open_factory() as factory:
        half = "connection.sendall(frame('Exit', load)[:-1]); "
        _, inbox = await start_rogue(factory, half + "os._exit(3)")
        assert (await inbox.messages.get()).description == "the worker exited with status 3"

        monkeypatch.setattr(worker_module, "HANG_UP_SECONDS", 0)
        worker, inbox = await start_rogue(factory, half + "connection.close()")
        assert "closed its socket" in (await inbox.messages.get()).description
        assert not is_running(worker.pid)


async def test_last_words_arrive_in_order_before_the_death():
    script = """
        connection.sendall(b"".join(frame("Exit", load, output=n) for n in range(1000)))
        os._exit(0)
    """
    async with open_factory() as factory:
        _, inbox = await start_rogue(factory, script)
        assert [await inbox.output() for _ in range(1000)] == list(range(1000))
        assert (await inbox.messages.get()).cause == "exit"


async def test_a_listener_can_end_a_worker_in_the_middle_of_a_batch():
    class Stopper(Inbox):
        def on_message(self, message):
            super().on_message(message)
            self.stop()

    def refuse():
        raise FrameError("a message for another invocation")

    async with open_factory() as factory:
        for cause in ("killed", "protocol"):
            worker, inbox = await start_rogue(factory, FLOOD, Stopper())
            inbox.stop = worker.kill if cause == "killed" else refuse
            assert (await worker.wait()).cause == cause
            assert inbox.messages.qsize() == 2  # That one message, and the death.


async def test_a_stopped_worker_never_blocks_a_write():
    size = MESSAGE_BYTES - 100
    async with open_factory() as factory:
        healthy, answers = await start_rogue(factory, ECHO)
        worker, inbox = await start_rogue(factory, ECHO)
        os.kill(worker.pid, signal.SIGSTOP)
        for less in range(3):
            worker.send(command(size - less))
        healthy.send(command(3))
        assert await answers.output() == 3
        os.kill(worker.pid, signal.SIGCONT)
        assert [await inbox.output() for _ in range(3)] == [size, size - 1, size - 2]

        for target, end, cause in (
            (worker, worker.kill, "killed"),
            (healthy, lambda: os.kill(healthy.pid, signal.SIGKILL), "signal"),
        ):
            os.kill(target.pid, signal.SIGSTOP)
            target.send(command(size))
            end()
            assert (await target.wait()).cause == cause
            target.send(command())  # Too late, and harmless.


async def test_only_a_load_may_exceed_the_message_limit():
    async with open_factory() as factory:
        inbox = Inbox()
        worker = await factory.spawn(32, inbox)
        with pytest.raises(FrameError):
            worker.send(command(MESSAGE_BYTES))
        with pytest.raises(FrameError):
            worker.send(load(" " * channel.LOAD_BYTES))
        worker.send(load(rogue("send('Exit', load, output='whole')\n#" + "x" * 3 * MIB)))
        assert await inbox.output() == "whole"


async def test_unread_replies_are_bounded(monkeypatch):
    monkeypatch.setattr(channel, "UNSENT_BYTES", 8 * MIB)

    class Replier(Inbox):
        replies = 0

        def on_message(self, message):
            self.replies += 1
            worker.send(Reply("load", message.call, Raw(b'"' + b"x" * MIB + b'"')))

    script = "while True: send('Call', load, call=1, method='storage.get', args={})"
    async with open_factory() as factory:
        worker, inbox = await start_rogue(factory, script, Replier())
        assert "8 MiB of messages unread" in (await worker.wait()).description
        assert inbox.replies <= 10


@pytest.mark.parametrize("bound", ["MESSAGES", "BYTES"])
async def test_a_flood_is_held_to_its_rate_and_a_few_messages_a_turn(monkeypatch, bound):
    message_bytes = 70  # Each is a little more.
    unit = 1 if bound == "MESSAGES" else message_bytes
    monkeypatch.setattr(channel, bound, channel.Pace(0, per_second=5000 * unit, reserve=100 * unit))
    loop = asyncio.get_running_loop()
    per_turn = Counter()
    async with open_factory() as factory:
        await factory.confinement()
        began = loop.time()
        _, inbox = await start_rogue(factory, FLOOD)
        while (before := inbox.messages.qsize()) < 2000:
            await asyncio.sleep(0)
            per_turn[inbox.messages.qsize() - before] += 1
        assert loop.time() - began > (2000 - 100 - 500) / 5000  # Less the reserve, and one read.
    assert max(per_turn) == channel.MESSAGES_PER_TURN


async def test_entries_pay_for_ordinary_work_however_fast_they_come(monkeypatch):
    # With time refilling next to nothing, a single debt would stall this test for good.
    monkeypatch.setattr(channel, "MESSAGES", channel.MESSAGES._replace(per_second=1e-6))
    script = """
        while True:
            entry = receive()
            for call in range(100):
                send("Call", entry, call=call, method="storage.get", args={})
                receive()
            send("Exit", entry)
    """
    calls = 0
    async with open_factory() as factory, asyncio.timeout(30):
        worker, inbox = await start_rogue(factory, script)
        while calls < 1.5 * channel.MESSAGES.reserve:
            worker.send(command())
            while isinstance(message := await inbox.messages.get(), CapabilityCall):
                worker.send(Reply("entry", message.call))
                calls += 1
            assert isinstance(message, Exit)


async def test_no_message_is_handled_with_the_context_variables_of_whoever_polled(monkeypatch):
    monkeypatch.setattr(Polling, "SECONDS", 20)
    request, seen = ContextVar("request", default=None), []
    script = """
        while True:
            connection.sendall(frame("Exit", receive(), output=0) * 9)
    """

    class Witness(Inbox):
        def on_message(self, message):
            seen.append(request.get())
            super().on_message(message)

    async def poll():
        request.set("one caller's")
        worker.send(command())
        worker.poll()
        assert seen

    async with open_factory() as factory:
        worker, inbox = await start_rogue(factory, script, Witness())
        await asyncio.create_task(poll())
        worker.send(command())
        for _ in range(18):
            await inbox.output()
    assert seen == [None] * 18

"""The process that workers are forked from. It has one thread, and never sees guest code."""

import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import msgspec

from hookrun.protocol.forking import (
    PACKET_BYTES,
    Confinement,
    ExitStatus,
    Fork,
    Forked,
    ForkFailed,
    Kill,
    Order,
    Ready,
    Reaped,
    Report,
)
from hookrun.sandbox_worker import kernel
from hookrun.sandbox_worker.confine import confine, keep_only, study_kernel
from hookrun.sandbox_worker.engine import Engine
from hookrun.sandbox_worker.session import serve

# What a confined worker does with its socket and its heap size in MiB.
Work = Callable[[socket.socket, int], None]

# If the application has forked, a copy of its socket can outlive it, and no EOF comes.
_ORPHAN_CHECK_SECONDS = 1.0
# Two for each worker. No more, because on an old kernel a worker closes them one by one.
_OPEN_FILES = 8192

_decode_order = msgspec.json.Decoder(Order).decode


def main(time_zone: str) -> None:
    """Where the supervisor starts it. Its control socket is standard input."""
    # An application's blocked and ignored signals survive exec.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Workers cannot read the zone's file. While TZ is set and unchanged, libc does not try again.
    os.environ.clear()
    os.environ["TZ"] = time_zone
    time.tzset()
    # multiprocess does without it, as nothing here is pickled, and it is a quarter of the start.
    sys.modules["dill"] = None  # type: ignore[assignment]
    ForkServer(socket.socket(fileno=sys.stdin.fileno()), partial(serve, Engine())).run()
    # Nothing is left to save, and the supervisor is waiting: skip the interpreter's teardown.
    os._exit(0)


class ForkServer:
    def __init__(self, control: socket.socket, work: Work) -> None:
        self._control = control
        self._work = work
        self._pid = os.getpid()
        self._supervisor = os.getppid()
        self._workers: dict[int, Any] = {}
        study_kernel()
        self._confinement = _probe_confinement()

    def run(self) -> None:
        """Serve until the supervisor hangs up or dies, and leave no worker behind."""
        _, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, ceiling), ceiling))
        ordered, child_ended = self._control.fileno(), _pipe_for(signal.SIGCHLD)
        # A collection in a worker would write to every inherited object, and so copy its page.
        gc.freeze()
        try:
            self._report(Ready(self._confinement))
            while os.getppid() == self._supervisor:
                ready, _, _ = select.select([ordered, child_ended], [], [], _ORPHAN_CHECK_SECONDS)
                if child_ended in ready:
                    os.read(child_ended, PACKET_BYTES)
                    self._reap()
                if ordered in ready:
                    self._obey()
        except (EOFError, ConnectionError):
            pass
        finally:
            for worker in self._workers.values():
                worker.kill()
            for worker in self._workers.values():
                worker.join()

    def _obey(self) -> None:
        packet, descriptors, _, _ = socket.recv_fds(self._control, PACKET_BYTES, 1)
        if not packet:
            raise EOFError
        match _decode_order(packet):
            case Fork(heap_mb, processes) if descriptors:
                _, ceiling = resource.getrlimit(resource.RLIMIT_NPROC)
                with suppress(ValueError):  # It is above the ceiling.
                    resource.setrlimit(resource.RLIMIT_NPROC, (processes, ceiling))
                self._fork(descriptors[0], heap_mb)
            case Fork():
                self._report(ForkFailed("the fork server has too many open files"))
            case Kill(pid) if pid in self._workers:
                self._workers[pid].kill()

    def _fork(self, connection: int, heap_mb: int) -> None:
        worker = _process(self._become_worker, connection, heap_mb)
        try:
            _start(worker)
        except OSError as error:
            self._report(ForkFailed(str(error)))
            return
        finally:
            os.close(connection)
        self._workers[worker.pid] = worker
        try:
            pidfd = os.pidfd_open(worker.pid)
        except (AttributeError, OSError):  # Before Linux 5.3, or a Python built for older ones.
            self._report(Forked(worker.pid))
        else:
            self._report(Forked(worker.pid), pidfd)
            os.close(pidfd)

    def _reap(self) -> None:
        for pid, worker in list(self._workers.items()):
            if (status := worker.exitcode) is not None:
                self._workers.pop(pid).close()
                self._report(Reaped(pid, status))

    def _report(self, report: Report, *descriptors: int) -> None:
        socket.send_fds(self._control, [msgspec.json.encode(report)], descriptors)

    def _become_worker(self, descriptor: int, heap_mb: int) -> NoReturn:
        status = ExitStatus.UNCONFINED
        try:
            kernel.die_with_parent()
            signal.set_wakeup_fd(-1)
            connection = keep_only(descriptor)
            # The supervisor accepted what the probe found, and nothing less.
            if os.getppid() == self._pid and confine(heap_mb) == self._confinement:
                status = ExitStatus.INTERNAL_ERROR
                self._work(connection, heap_mb)
                status = ExitStatus.FINISHED
        except MemoryError:
            status = ExitStatus.OUT_OF_MEMORY
        finally:
            os._exit(status)


def _process(target: Callable[..., NoReturn], *args: int) -> Any:
    import multiprocess

    return multiprocess.get_context("fork").Process(target=target, args=args)


def _probe_confinement() -> Confinement:
    """Confine a child that does nothing else: only trying shows what a container allows."""
    ours, theirs = socket.socketpair()

    def confine_and_tell() -> NoReturn:
        theirs.sendall(msgspec.json.encode(confine(heap_mb=0)))
        os._exit(ExitStatus.FINISHED)

    with ours:
        with theirs:
            probe = _process(confine_and_tell)
            probe.start()
        answer = ours.recv(PACKET_BYTES)
    probe.join()
    if not answer:
        raise SystemExit(f"a process that tried to confine itself ended with {probe.exitcode}")
    probe.close()
    return msgspec.json.decode(answer, type=Confinement)


def _start(worker: Any) -> None:
    """When the fork fails, multiprocess leaks two pipes. They have the lowest free numbers."""
    pipes: list[int] = []
    try:
        for _ in range(2):
            pipes += os.pipe()
    finally:
        for end in pipes:
            os.close(end)
    try:
        worker.start()
    except OSError:
        for end in pipes:
            with suppress(OSError):
                os.close(end)
        raise


def _pipe_for(number: signal.Signals) -> int:
    """A descriptor that becomes readable when the signal arrives."""
    readable, writable = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(number, lambda *_: None)
    return readable

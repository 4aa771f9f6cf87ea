"""Where the supervisor starts the fork server. Its control socket is standard input."""

import os
import signal
import socket
import sys
import time
from functools import partial

from hookrun.sandbox_worker.engine import Engine
from hookrun.sandbox_worker.fork_server import ForkServer
from hookrun.sandbox_worker.session import serve


def main(time_zone: str) -> None:
    # An application's blocked and ignored signals survive exec.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Workers cannot read the zone's file. While TZ is set and unchanged, libc does not try again.
    os.environ.clear()
    os.environ["TZ"] = time_zone
    time.tzset()
    ForkServer(socket.socket(fileno=sys.stdin.fileno()), partial(serve, Engine())).run()
    # Nothing is left to save, and the supervisor is waiting: skip the interpreter's teardown.
    os._exit(0)

"""Real shortages, for a process of their own. Each leaves room for `spare` more of its kind."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from hookrun.supervisor import HookError
from hookrun.supervisor.tools.threads import end_spare_threads

_PAGE = 4096


def in_child(function, *arguments):
    """Call a module-level function in a fresh Python, for which RLIMIT_NPROC holds."""
    # The limit goes by the real user, and spares root and two of its capabilities.
    unprivileged = f"setpriv --ruid {2**30 + os.getpid()} --bounding-set -sys_admin,-sys_resource"
    program = (
        "import runpy, sys; _, tests, file, name, *arguments = sys.argv; sys.path.append(tests);"
        "runpy.run_path(file)[name](*arguments)"
    )
    where = Path(__file__).parents[1], function.__code__.co_filename, function.__name__
    command = [sys.executable, "-c", program, *map(str, (*where, *arguments))]
    command = command if os.geteuid() else unprivileged.split() + command
    done = subprocess.run(command, capture_output=True, text=True, timeout=110, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    # Nor did anything go wrong in the background.
    assert "Traceback" not in done.stderr, done.stderr


@contextmanager
def limited(kind, soft):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (soft, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@contextmanager
def descriptors(spare, _folder=None):
    taken = []
    with limited(resource.RLIMIT_NOFILE, 200):
        with suppress(OSError):
            while True:
                taken.append(os.dup(0))
        for descriptor in taken[:spare]:
            os.close(descriptor)
        try:
            yield
        finally:
            for descriptor in taken[spare:]:
                os.close(descriptor)


def threads(spare, _folder=None):
    """Processes count too."""
    end_spare_threads()
    return limited(resource.RLIMIT_NPROC, spare and _threads_of_this_user() + spare)


def _threads_of_this_user():
    count = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            status = path.read_text(errors="replace")
            if f"\nUid:\t{os.getuid()}\t" in status:
                count += int(status.partition("\nThreads:")[2].split()[0])
    return count


@contextmanager
def disk(spare, folder):
    """`folder` is a small volume. The room that is left doubles with each step."""
    volume = os.statvfs(folder)
    room = _PAGE << spare - 1 if spare else 0
    with open(folder / "ballast", "wb", buffering=0) as ballast:
        # It stops short when the volume is full.
        size = ballast.write(bytes(volume.f_blocks * volume.f_frsize))
        ballast.truncate(max(size - room, 0))
    try:
        yield
    finally:
        (folder / "ballast").unlink()


def until_it_works(shortage, folder, action, prepare=lambda: None):
    """Give `action` more and more room. Returns how often it failed, as it should, before that."""
    for spare in range(60):
        prepare()
        try:
            with shortage(spare, folder):
                action()
        except HookError as error:
            if not error.retryable or error.fault != "host":
                raise
        else:
            return spare
    raise AssertionError("it never works again")

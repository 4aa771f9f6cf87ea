"""Real volumes. Each skips the test where it cannot be mounted."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from support.operating import eventually


def _run(*command):
    if os.geteuid() or not shutil.which(command[0]):
        pytest.skip(f"needs root and {command[0]}")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        pytest.skip(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


@contextmanager
def mounted(point, *arguments, program="mount"):
    point.mkdir(parents=True, exist_ok=True)
    _run(program, *arguments, point)
    try:
        yield point
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


def tmpfs(point, size="16m"):
    return mounted(point, "-t", "tmpfs", "-o", f"size={size}", "tmpfs")


def mergerfs(point, branches, options):
    options = f"minfreespace=0,{options}"
    return mounted(point, "-o", options, ":".join(map(str, branches)), program="mergerfs")


@contextmanager
def stoppable(point, branch):
    """With its server. Stopped, that makes every call hang, as a network volume's does."""
    _run("mergerfs", "--version")
    point.mkdir()
    options = "minfreespace=0,cache.attr=0,cache.entry=0"
    with subprocess.Popen(["mergerfs", "-f", "-o", options, branch, point]) as server:
        try:
            eventually(point.is_mount)
            yield point, server
        finally:
            server.kill()
            subprocess.run(["umount", "--lazy", point], check=True)


@contextmanager
def exfat(point):
    """No hard links, no no-replace rename, and one name for `a` and `A`."""
    image = point.with_suffix(".img")
    with image.open("wb") as file:
        file.truncate(16 << 20)
    _run("mkfs.exfat", image)
    device = _run("losetup", "--find", "--show", image)
    try:
        with mounted(point, device, program="mount.exfat-fuse"):
            yield point
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)

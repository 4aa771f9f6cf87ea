"""The one file that may hold registry credentials. Nothing read from it is kept or shown."""

import base64
import os
import re
import stat
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.supervisor.settings.packages import PackageSettings

FILE_BYTES: Final = 256 * KIB
ENTRIES: Final = 32
_TOO_OPEN: Final = stat.S_IWGRP | stat.S_IXGRP | stat.S_IRWXO


class Entry(Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    registry: str


class Basic(Entry, frozen=True, tag="basic"):
    username: str
    password: str

    def __post_init__(self) -> None:
        if not self.username or ":" in self.username:
            raise ValueError("`username` must not be empty or hold a colon")

    def header(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


class Bearer(Entry, frozen=True, tag="bearer"):
    token: str

    def __post_init__(self) -> None:
        if not re.fullmatch("[!-~]+", self.token):
            raise ValueError("`token` must be printable ASCII, without spaces")

    def header(self) -> str:
        return f"Bearer {self.token}"


Entries = Annotated[list[Basic | Bearer], Meta(max_length=ENTRIES)]


def authorization(registry: str, settings: PackageSettings) -> str | None:
    """The header for a registry that has already passed the allow-list. Blocks."""
    if settings.credentials_file is None:
        return None
    try:
        entries = msgspec.json.decode(_read(settings.credentials_file), type=Entries)
        listed = [entry.registry for entry in entries]
        for index, name in enumerate(listed):
            if name not in settings.registries:
                raise ValueError(f"entry {index} is for a registry not in `packages.registries`")
            if name in listed[:index]:
                raise ValueError(f"entry {index} repeats {name}")
    except (OSError, ValueError, RecursionError) as error:
        raise HookError(
            HostCode.INVALID_SETTINGS,
            f"`packages.credentials_file`: cannot use {settings.credentials_file}: {error}",
        ) from error
    return next((entry.header() for entry in entries if entry.registry == registry), None)


def _read(path: str) -> str:
    with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NONBLOCK)) as file:
        mode = os.fstat(file.fileno()).st_mode
        if not stat.S_ISREG(mode):
            raise ValueError("it is not a regular file")
        if mode & _TOO_OPEN:
            raise ValueError("other users have access to it; run `chmod 600` on it")
        data = file.read(FILE_BYTES + 1)
    if len(data) > FILE_BYTES:
        raise ValueError(f"it is larger than {FILE_BYTES} bytes")
    return data.decode("utf-8-sig")

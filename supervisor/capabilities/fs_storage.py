"""`fs.storage`: a folder of the plugin's own, which outlives upgrades and ends at uninstall."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from hookrun.protocol import limits
from hookrun.protocol.calls.fs_storage import (
    MakeFolder,
    RenameFile,
    StoragePath,
    StorageStat,
    WriteFile,
)
from hookrun.supervisor.files.private import PrivateFolder
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation

T = TypeVar("T")

_PERMISSION = "fs.storage"


class StorageFiles:
    def __init__(self, files: Files) -> None:
        self._files = files

    def rows(self) -> list[Capability[Any]]:
        return [
            Capability("fs.storage.read", StoragePath, self._read, _PERMISSION),
            Capability("fs.storage.exists", StoragePath, self._exists, _PERMISSION),
            Capability("fs.storage.stat", StoragePath, self._stat, _PERMISSION),
            Capability("fs.storage.write", WriteFile, self._write, _PERMISSION, cancellable=False),
            Capability("fs.storage.mkdir", MakeFolder, self._mkdir, _PERMISSION, cancellable=False),
            Capability(
                "fs.storage.rename", RenameFile, self._rename, _PERMISSION, cancellable=False
            ),
            Capability(
                "fs.storage.delete", StoragePath, self._delete, _PERMISSION, cancellable=False
            ),
        ]

    async def _read(self, invocation: Invocation, args: StoragePath, _: bytes | None) -> Attached:
        heap_bytes = invocation.plugin.manifest.requested_heap_mb * limits.MIB
        limit = min(heap_bytes, limits.ATTACHMENT_BYTES)
        data = await self._run(invocation, args.path, lambda folder: folder.read(args.path, limit))
        return Attached(None, data)

    async def _exists(self, invocation: Invocation, args: StoragePath, _: bytes | None) -> bool:
        return await self._run(invocation, args.path, lambda folder: folder.exists(args.path))

    async def _stat(
        self, invocation: Invocation, args: StoragePath, _: bytes | None
    ) -> StorageStat:
        return await self._run(invocation, args.path, lambda folder: folder.stat(args.path))

    async def _write(self, invocation: Invocation, args: WriteFile, data: bytes | None) -> None:
        def write(folder: PrivateFolder) -> None:
            folder.write(
                args.path, data or b"", overwrite=args.overwrite, check_live=invocation.check_live
            )

        await self._run(invocation, args.path, write)

    async def _mkdir(self, invocation: Invocation, args: MakeFolder, _: bytes | None) -> None:
        await self._run(
            invocation, args.path, lambda folder: folder.mkdir(args.path, recursive=args.recursive)
        )

    async def _rename(self, invocation: Invocation, args: RenameFile, _: bytes | None) -> None:
        def rename(folder: PrivateFolder) -> None:
            folder.rename(args.source, args.target, overwrite=args.overwrite)

        await self._run(invocation, f"{args.source} to {args.target}", rename)

    async def _delete(self, invocation: Invocation, args: StoragePath, _: bytes | None) -> None:
        await self._run(invocation, args.path, lambda folder: folder.delete(args.path))

    def _run(
        self, invocation: Invocation, subject: str, work: Callable[[PrivateFolder], T]
    ) -> Awaitable[T]:
        folder = self._files.folder(invocation.instance)

        def if_still_allowed() -> T:
            # The plugin may have been uninstalled while this waited for the thread.
            invocation.check_live()
            return work(folder)

        return invocation.instance.part(FileThread).run(subject, if_still_allowed)

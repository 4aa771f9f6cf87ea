"""`archives.unpack`: an archive's members join the task's files, from staging."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from hookrun.journal.finalize.contents import Member
from hookrun.protocol.calls.releases import Unpack, Unpacked
from hookrun.protocol.codes import CapabilityCode, FileCode, HookCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.files.fs_task import file_of
from hookrun.supervisor.downloads.files.plan import FilePlan, Turn
from hookrun.supervisor.downloads.files.plan_calls import with_plan
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.downloads.releases.members import Allowance, NeverStarted, Receiver, Staged
from hookrun.supervisor.files import reading
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.settings.files import FileSettings
from hookrun.supervisor.workers.program import Program, require_library


def _one_at_a_time(_: Instance) -> asyncio.Lock:
    return asyncio.Lock()


class Archives:
    def __init__(self, settings: FileSettings, *, require_confinement: bool) -> None:
        self._settings = settings
        self._require_confinement = require_confinement
        self._allowances: WeakKeyDictionary[Invocation, Allowance] = WeakKeyDictionary()

    def rows(self) -> list[Capability[Any]]:
        return [
            Capability(
                "archives.unpack",
                Unpack,
                self._unpack,
                permission="archives.unpack",
                hooks=frozenset({"beforeFinalize"}),
                outside_hook=FileCode.OUTSIDE_HOOK,
            )
        ]

    async def _unpack(self, invocation: Invocation, args: Unpack, _: bytes | None) -> Unpacked:
        if invocation.plugin.manifest.hooks[invocation.name] == "audit":
            raise HookError(HookCode.PERMISSION_DENIED, "the role `audit` may not add files")
        require_library("libarchive", "`archives.unpack`")
        file = file_of(invocation)
        assert file
        assert file.staging
        thread = invocation.instance.part(FileThread)
        async with invocation.instance.part(_one_at_a_time), thread.holding() as held:
            parts, descriptors = await with_plan(invocation, partial(_open, args.parts, held))
            # A copy, so that an archive which fails uses up nothing.
            before = self._allowances.get(invocation) or Allowance(self._settings)
            packed = {part.path: part.size for part in parts if not part.archive}
            allowance = replace(before, packed=before.packed | packed)
            program = Program("unpack", descriptors)
            try:
                await program.send(descriptors)
                receiver = Receiver(
                    held.enter_context(program.blocking_reader()),
                    file.staging.drafts,
                    allowance,
                    args.encoding,
                    self._require_confinement,
                    invocation.long_operation(),
                )
                members = await thread.run("unpacking", partial(receiver.receive, held))
            except NeverStarted:
                problem = f"libarchive could not be started ({await program.close()})"
                advice = "Install the system's libarchive, such as Debian's libarchive13."
                raise HookError(CapabilityCode.UNAVAILABLE, f"{problem}. {advice}") from None
            finally:
                await program.close()
            await with_plan(invocation, partial(_add, members, parts, file.staging))
            self._allowances[invocation] = allowance
        return Unpacked(len(members), sum(member.size for member in members.values()))


def _open(
    ids: Iterable[int], held: ExitStack, plan: FilePlan, turn: Turn
) -> tuple[tuple[Member, ...], list[int]]:
    parts = tuple(plan.member(turn, each) for each in ids)
    return parts, [held.enter_context(reading.open_file(part.path)).fileno() for part in parts]


def _add(
    members: dict[str, Staged],
    parts: tuple[Member, ...],
    staging: StagedOutputs,
    plan: FilePlan,
    turn: Turn,
) -> None:
    mode = os.stat(parts[0].path).st_mode & 0o666 | 0o600
    for member in members.values():
        # As private as the archive, whatever it asks for.
        with reading.open_file(member.draft.path) as opened:
            staging.drafts.effects.chmod(opened.fileno(), mode)
    added = [(name, member.draft.path, member.size) for name, member in members.items()]
    plan.add_unpacked(turn, parts, added)
    for member in members.values():
        member.draft.kept = True
        staging.on_discard(member.draft.remove)

"""`plan`: the calls by which a `beforeFinalize` plugin gives each file a destination."""

import stat
from collections.abc import Callable
from functools import partial
from typing import Any, Final, TypeVar

import msgspec

from hookrun.journal.finalize.libraries import Library, entries_in
from hookrun.protocol.calls.common import NoArgs
from hookrun.protocol.calls.plan import Decision, FolderEntry, ListFolder, OfferedLibrary
from hookrun.protocol.codes import CapabilityCode, FileCode, HookCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import ALL_LIBRARIES, ONE_LIBRARY
from hookrun.protocol.text import well_formed
from hookrun.supervisor.downloads.files.fs_task import file_of
from hookrun.supervisor.downloads.files.plan import FilePlan, Turn
from hookrun.supervisor.files.threads import FileThread
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation

T = TypeVar("T")

_read_decisions: Final = msgspec.json.Decoder(list[Decision]).decode


def plan_rows() -> list[Capability[Any]]:
    reads: Callable[..., Capability[Any]] = partial(
        Capability,
        permission="fs.task.read",
        or_permission="fs.task.write",
        hooks=frozenset({"beforeFinalize"}),
        outside_hook=FileCode.OUTSIDE_HOOK,
    )
    return [
        reads("plan.files", NoArgs, _files),
        reads("plan.libraries", NoArgs, _libraries),
        reads("plan.folder", ListFolder, _folder),
        reads("plan.decide", NoArgs, _decide, permission="fs.task.write", cancellable=False),
    ]


async def with_plan(invocation: Invocation, work: Callable[[FilePlan, Turn], T]) -> T:
    """Runs `work` on the plugin's file thread, after its earlier calls."""
    plan = _plan_of(invocation)
    turn = plan.turn(invocation.id, invocation.plugin.id)
    thread = invocation.instance.part(FileThread)
    return await thread.run("the task's files", partial(work, plan, turn))


async def _files(invocation: Invocation, args: NoArgs, _: bytes | None) -> Attached:
    return await with_plan(invocation, lambda plan, turn: _attached(list(plan.listed(turn))))


def _libraries(invocation: Invocation, args: NoArgs, _: bytes | None) -> list[OfferedLibrary]:
    return [
        OfferedLibrary(name, library.allow_replace)
        for name, library in _plan_of(invocation).libraries.items()
        if _may_use(invocation, name)
    ]


async def _folder(invocation: Invocation, args: ListFolder, _: bytes | None) -> Attached:
    library, plan = _library(invocation, args.library), _plan_of(invocation)
    if args.path:
        _check_relative("path", args.path)

    def look() -> Attached:
        try:
            root = library.root(args.library)
        except HookError as error:
            plan.awaited = HookError(error.code, error.message, details=error.details)
            raise HookError(error.code, f"the library {args.library} is absent") from None
        entries = []
        for name, info in entries_in(root, args.path):
            is_folder = stat.S_ISDIR(info.st_mode)
            size = 0 if is_folder else info.st_size
            entries.append(FolderEntry(well_formed(name), size, is_folder))
        return _attached(entries)

    return await invocation.instance.part(FileThread).run(f"the library {args.library}", look)


async def _decide(invocation: Invocation, args: NoArgs, data: bytes | None) -> None:
    if invocation.plugin.manifest.hooks[invocation.name] == "audit":
        raise HookError(HookCode.PERMISSION_DENIED, "the role `audit` may not call plan.decide")

    def take(plan: FilePlan, turn: Turn) -> None:
        try:
            decisions = _read_decisions(data or b"")
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise HookError(CapabilityCode.BAD_ARGS, f"plan.decide: {error}") from None
        for decision in decisions:
            _check(invocation, decision)
        plan.decide(turn, decisions)

    await with_plan(invocation, take)


def _check(invocation: Invocation, decision: Decision) -> None:
    if decision.path is not None:
        _check_relative("path", decision.path)
    if decision.library is None:
        return
    library = _library(invocation, decision.library)
    if decision.replaces is not None:
        _check_relative("replaces", decision.replaces)
        if not library.allow_replace:
            problem = f"`replaces` needs the setting `libraries.{decision.library}.allow_replace`"
            raise HookError(HookCode.PERMISSION_DENIED, problem)


def _check_relative(field: str, path: str) -> None:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        problem = f"`{field}` must be names joined by `/`, with no `.`, `..` or NUL, not {path!r}"
        raise HookError(FileCode.OUTSIDE_SANDBOX, problem)


def _library(invocation: Invocation, name: str) -> Library:
    if not _may_use(invocation, name):
        needs = f"needs the permission `{ONE_LIBRARY}{name}` or `{ALL_LIBRARIES}`"
        raise HookError(HookCode.PERMISSION_DENIED, f"the library {name} {needs}")
    if library := _plan_of(invocation).libraries.get(name):
        return library
    advice = f"there is no library {name}: the settings have no [libraries.{name}]"
    raise HookError(FileCode.NOT_FOUND, advice)


def _may_use(invocation: Invocation, name: str) -> bool:
    return not invocation.permissions.isdisjoint((ALL_LIBRARIES, ONE_LIBRARY + name))


def _plan_of(invocation: Invocation) -> FilePlan:
    file = file_of(invocation)
    assert file
    assert file.plan
    return file.plan


def _attached(value: object) -> Attached:
    return Attached(None, msgspec.json.encode(value), "json")

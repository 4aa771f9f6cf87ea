"""From an installed plugin to a worker that has loaded its bundle."""

import hashlib
import platform
from contextlib import suppress
from typing import Final

import msgspec
from msgspec import Raw

from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.errors import HookError, exhaustion, shortages
from hookrun.protocol.manifest.locales import read_messages, tags_to_read
from hookrun.protocol.messages import AppInfo, Entry, Identity, Load, Loaded, Locale
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.invocation import Invocation, Phase
from hookrun.supervisor.runtime.vm import Services, Vm
from hookrun.supervisor.tools.threads import in_thread

_RIGHT_TO_LEFT = {"ar", "ckb", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}

_decode_loaded = msgspec.json.Decoder(Loaded).decode


def app_info(version: str) -> AppInfo:
    arch: Final = "arm64" if platform.machine() == "aarch64" else "x64"
    return AppInfo(version=version, platform="linux", runtime="server", arch=arch)


async def load(
    services: Services, vm: Vm, imports: list[int] | None = None, *, extra: bool = False
) -> Loaded:
    """Start `vm` and evaluate the bundle, which must register each hook that is declared."""
    instance, plugin = vm.instance, vm.instance.plugin
    motrix = plugin.manifest.is_motrix
    source, locale = await in_thread(_read, plugin, services.language)
    programs = services.capabilities.programs
    versions = {name: found for name in programs if (found := await programs[name](plugin))}
    usable = plugin.permissions - (programs.keys() - versions.keys())
    await vm.spawn()
    message = Load(
        services.next_id(),
        source=source,
        filename=plugin.manifest.main,
        app=services.app,
        locale=locale,
        available=services.capabilities.available(usable),
        hooks=services.hooks if motrix else [],
        versions=versions,
        imports=imports,
        identity=None if motrix else Identity(plugin.id, instance.tenant.name),
        heap_mb=instance.whole_heap_mb,
        extra=extra,
    )
    output = await run_alone(vm, "load", message)
    try:
        loaded = _decode_loaded(output)
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"its worker gave a malformed account of its bundle: {error}"
        raise HookError(HookCode.PROTOCOL_VIOLATION, problem, plugin_id=plugin.id) from None
    for hook in plugin.manifest.hooks:
        if hook not in loaded.hooks:
            raise HookError(
                HookCode.NOT_REGISTERED,
                f"`contributes.hooks.{hook}` is declared, but {plugin.manifest.main} never calls "
                f"hooks.{hook}(); register it at the top level, or drop the declaration",
                plugin_id=plugin.id,
                details={"hook": hook},
            )
    return loaded


async def run_alone(vm: Vm, phase: Phase, message: Entry) -> Raw:
    """Run an entry of the lifecycle itself, while the lane's queue is held back."""
    invocation = Invocation(vm.instance, phase, message)
    vm.enter(invocation)
    outcome = await invocation.outcome
    if isinstance(outcome, HookError):
        raise outcome
    return outcome


def read_locale(plugin: InstalledPlugin, language: str) -> Locale:
    """A plugin's messages in the host's language. Blocks."""
    messages: dict[str, str] = {}
    if plugin.manifest.l10n is not None:
        for tag in tags_to_read(language):
            # A shortage is raised, or the worker would lack its messages for good.
            with suppress(OSError), shortages():
                messages |= read_messages(plugin.read(f"{plugin.manifest.l10n}/{tag}.json"))
    right_to_left = language.partition("-")[0].lower() in _RIGHT_TO_LEFT
    return Locale(language=language, dir="rtl" if right_to_left else "ltr", messages=messages)


def _read(plugin: InstalledPlugin, language: str) -> tuple[str, Locale]:
    main = plugin.manifest.main
    try:
        bundle = plugin.read(main)
    except OSError as error:
        problem = f"{main} cannot be read ({error.strerror}); install the plugin again"
        missing = isinstance(error, FileNotFoundError)
        code = RuntimeCode.IDENTITY_CHANGED if missing else RuntimeCode.BOOT_FAILED
        raise (exhaustion(error) or HookError(code, problem)).about(plugin.id) from None
    if hashlib.sha256(bundle).hexdigest() != plugin.digest:
        problem = f"{main} has changed since it was installed; install the plugin again"
        raise HookError(RuntimeCode.IDENTITY_CHANGED, problem, plugin_id=plugin.id)
    try:
        return bundle.decode("utf-8-sig"), read_locale(plugin, language)
    except UnicodeDecodeError as error:
        line = bundle.count(b"\n", 0, error.start) + 1
        problem = f"{main}:{line} is not UTF-8; save the file as UTF-8"
        raise HookError(RuntimeCode.PARSE_ERROR, problem, plugin_id=plugin.id) from None

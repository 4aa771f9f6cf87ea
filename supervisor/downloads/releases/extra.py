"""A plugin that requires what the `library` extra brings cannot be installed without it."""

from functools import partial
from typing import Final

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.runtime.capability import Program
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.workers.program import require_library


async def _offered(permission: str, module: str, plugin: InstalledPlugin) -> str | None:
    required = permission in plugin.manifest.permissions
    if not required and permission not in plugin.permissions:
        return None
    try:
        require_library(module, f"Its permission `{permission}`")
    except HookError as error:
        if not required:
            return None
        code = ManifestCode.PERMISSION_UNSUPPORTED
        raise HookError(code, error.message, plugin_id=plugin.id, retryable=True) from None
    return module


EXTRAS: Final[dict[str, Program]] = {
    permission: partial(_offered, permission, module)
    for permission, module in [("releases.parse", "guessit"), ("archives.unpack", "libarchive")]
}

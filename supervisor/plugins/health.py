"""What the database promises of plugins, and the rest of the home does not hold. It blocks."""

import hashlib
import os
from collections.abc import Iterator

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.plugins import is_known, plugin_keys
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import ConfigCode, HostCode, RuntimeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins import catalog
from hookrun.supervisor.plugins.package_files import POINTER


def plugin_problems(db: Database, home: Home) -> Iterator[Notice]:
    for folder in (home.packages, home.plugin_data, home.logs, home.inbox):
        if os.path.lexists(folder) and not os.path.isdir(folder):
            message = f"{folder} is not a folder. If it is a link, mount the disk that it leads to."
            yield Notice(code=HostCode.HOME_UNUSABLE.value, message=message)
    secrets = Secrets(home.secret_key, Effects())
    try:
        secrets.load()
    except HookError as error:
        yield Notice(code=error.code, message=error.message)
    for plugin_id in plugin_keys(db):
        try:
            if stored := catalog.find(db, home, plugin_id):
                yield from _code_problems(stored)
                yield from _setting_problems(stored)
                for name, value in stored.config.items():
                    secrets.reveal(plugin_id, name, value)
        except HookError as error:
            yield Notice(code=error.code, message=error.message, plugin_id=plugin_id)
    for pointer in sorted(home.packages.glob(f"*/{POINTER}")):
        if pointer.parent.name.isascii() and not is_known(db, pointer.parent.name):
            message = (
                f"The database does not know {pointer.parent}, so it is older than the rest of the"
                " home. Install the plugin again, or remove that folder."
            )
            yield Notice(code=StorageCode.REPLACED.value, message=message)


def _setting_problems(stored: catalog.Stored) -> Iterator[Notice]:
    plugin_id = stored.manifest.id
    if stored.row.policy.enabled and (missing := stored.missing_settings()):
        message = (
            f"A required setting is unset: {', '.join(missing)}."
            f" Set it with `hookctl plugins config {plugin_id}`."
        )
        yield Notice(code=ConfigCode.INCOMPLETE.value, message=message, plugin_id=plugin_id)


def _code_problems(stored: catalog.Stored) -> Iterator[Notice]:
    lock = stored.row.lock
    try:
        bundle = (stored.directory / stored.manifest.main).read_bytes()
    except FileNotFoundError:
        fault = "is missing"
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    else:
        if hashlib.sha256(bundle).hexdigest() == lock.bundle_digest:
            return
        fault = "has changed"
    message = f"Its code {fault}. Install version {lock.version} again to mend it."
    yield Notice(code=RuntimeCode.IDENTITY_CHANGED.value, message=message, plugin_id=lock.plugin_id)

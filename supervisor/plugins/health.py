"""What the database promises of plugins, and the rest of the home does not hold. It blocks."""

import hashlib
import os
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.plugins import is_known, plugin_keys
from hookrun.journal.store.tenants import list_tenants
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import ConfigCode, HostCode, RuntimeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import hookctl, id_of, tenant_prefix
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
    for name in (None, *(tenant.name for tenant in list_tenants(db, None, -1))):
        whose = "" if name is None else f"In the tenant {name!r}: "
        for key in plugin_keys(db, tenant_prefix(name)):
            for problem in _problems_of(db, home, secrets, key):
                yield replace(problem, message=whose + problem.message, plugin_id=id_of(key))
    pointers = (home.packages.glob(f"{folders}/{POINTER}") for folders in ("*", "~*/*"))
    for pointer in sorted(chain(*pointers)):
        key = pointer.parent.relative_to(home.packages).as_posix()
        if key.isascii() and not is_known(db, key):
            message = (
                f"The database does not know {pointer.parent}, so it is older than the rest of the"
                " home. Install the plugin again, or remove that folder."
            )
            yield Notice(code=StorageCode.REPLACED.value, message=message)


def _problems_of(db: Database, home: Home, secrets: Secrets, key: str) -> Iterator[Notice]:
    try:
        if stored := catalog.find(db, home, key):
            yield from _code_problems(stored)
            yield from _setting_problems(stored)
            for name, value in stored.config.items():
                secrets.reveal(key, name, value)
    except HookError as error:
        yield Notice(code=error.code, message=error.message)


def _setting_problems(stored: catalog.Stored) -> Iterator[Notice]:
    plugin_id = stored.manifest.id
    if stored.row.policy.enabled and (missing := stored.missing_settings()):
        message = (
            f"A required setting is unset: {', '.join(missing)}."
            f" Set it with {hookctl(f'plugins config {plugin_id}', stored.row.lock.key)}."
        )
        yield Notice(code=ConfigCode.INCOMPLETE.value, message=message)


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
    yield Notice(code=RuntimeCode.IDENTITY_CHANGED.value, message=message)

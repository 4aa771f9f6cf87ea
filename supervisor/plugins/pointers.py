"""The pointers to the active packages, as a ConfigMap's data. The database stays the authority.

    acme.tool                    a plugin of the default tenant
    tenant.<digest>.acme.tool    one of a named tenant
    fence.<either of those>      the installation that may no longer be published there
    fence                        new at each mirroring, so that no earlier PUT can land afterwards

A plugin's id has one dot, so none of these can be taken for another.
"""

import uuid
from typing import Final

import msgspec

from hookrun.journal.store.installations import PackageLock
from hookrun.journal.store.pointers import active_locks, keys_activating
from hookrun.protocol.codes import InstallCode, KubernetesCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of, tenant_of
from hookrun.protocol.limits import KIB
from hookrun.supervisor.plugins.installer import BadEvidence, Publisher
from hookrun.supervisor.plugins.kubernetes import ConfigMap, Data
from hookrun.supervisor.plugins.repository import PluginRepository

# A ConfigMap holds 1 MiB. The rest is for the installs and fences of one cycle.
DATA_BYTES: Final = 768 * KIB
# A pointer is longer than 128 bytes, so this many cannot fit.
_TOO_MANY: Final = DATA_BYTES // 128
_FENCE: Final = "fence"


class Pointers:
    def __init__(
        self,
        config_map: ConfigMap,
        repository: PluginRepository,
        own: Publisher,
        *,
        named_tenants: bool,
    ) -> None:
        """`own` is the home's publisher, which a start without Kubernetes would ask."""
        self._own = own
        self._config_map = config_map
        self._repository = repository
        self._named_tenants = named_tenants

    async def publish(self, lock: PackageLock) -> None:
        name, ours = _name(lock.key), lock.installation_id

        async def edit(data: Data) -> Data:
            # A fence is taken down once the database has the verdict, so ask that after the GET.
            head = await self._repository.head(lock.key)
            wanted = head and head.id == ours and head.state != "failed"
            if not wanted or data.get(_fence(name)) == ours:
                problem = "The install was given up before it could be published. Try again."
                raise HookError(InstallCode.FAILED, problem, plugin_id=lock.plugin_id)
            return data | {name: _pointer(lock)}

        await self._own.publish(lock)
        if self._covers(lock.key):
            await self._config_map.change(edit)

    async def published(self, lock: PackageLock) -> bool:
        """If it says no, that stays true: a PUT that is still on its way meets the fence."""
        if not self._covers(lock.key):
            return await self._own.published(lock)
        name, pointer = _name(lock.key), _pointer(lock)

        async def edit(data: Data) -> Data:
            if data.get(name) == pointer:
                return data
            if lock.installation_id in data.get(name, ""):
                raise BadEvidence("its pointer in the ConfigMap names another package")
            return data | {_fence(name): lock.installation_id}

        return (await self._config_map.change(edit)).get(name) == pointer

    async def mirror(self) -> None:
        """Make the ConfigMap say what the database does, but for the installs being decided."""
        read = self._repository.store.read

        async def edit(data: Data) -> Data:
            # In this order, an install that ends between the two reads is still left alone.
            undecided = [_name(key) for key in await read(keys_activating) if self._covers(key)]
            active = await read(active_locks, named_tenants=self._named_tenants, limit=_TOO_MANY)
            mirrored = {_name(lock.key): _pointer(lock) for lock in active}
            _check_size(mirrored)
            for name in (*undecided, *map(_fence, undecided)):
                if name in data:
                    mirrored[name] = data[name]
            return mirrored | {_FENCE: uuid.uuid4().hex}

        await self._config_map.change(edit)

    def _covers(self, key: str) -> bool:
        return self._named_tenants or not tenant_of(key)


def _name(key: str) -> str:
    tenant = tenant_of(key).strip("~/")
    return f"tenant.{tenant}.{id_of(key)}" if tenant else key


def _fence(name: str) -> str:
    return f"{_FENCE}.{name}"


def _pointer(lock: PackageLock) -> str:
    fields = {"version": lock.version, "sha256": lock.digest, "installation": lock.installation_id}
    return msgspec.json.encode(fields).decode()


def _check_size(data: Data) -> None:
    if sum(len(name) + len(pointer) for name, pointer in data.items()) > DATA_BYTES:
        raise HookError(
            KubernetesCode.TOO_MANY_POINTERS,
            f"The pointers of the active plugins take more than {DATA_BYTES // KIB} KiB, too much"
            " for a ConfigMap. Set `kubernetes.named_tenants = false`.",
        )

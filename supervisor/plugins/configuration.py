"""Saving a plugin's settings: checked against its schema, with secrets sealed."""

import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Final

import msgspec
from msgspec import UNSET

from hookrun.journal.store.plugins import SaveConfig, Sealed, stored_config
from hookrun.journal.store.roles import require_packages_role
from hookrun.journal.writer.cells import Cell
from hookrun.protocol.bounds import check_json
from hookrun.protocol.codes import ConfigCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.exact_json import exact_json
from hookrun.protocol.limits import KIB
from hookrun.protocol.manifest.model import Manifest, Schema, secret_parts
from hookrun.protocol.plugins import Plugin
from hookrun.protocol.text import clipped
from hookrun.supervisor.capabilities.config import effective_value
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.logs.secret_values import without_secrets
from hookrun.supervisor.plugins.repository import PluginRepository, until_unchanged
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.tools.threads import in_thread

# A change carries the old values and the new ones to the worker in one message.
CONFIG_BYTES: Final = 512 * KIB

CallCommand = Callable[[str, Any], Awaitable[Any]]


def schema_of(manifest: Manifest, key: str) -> Schema | None:
    """An undeclared key is more likely a typo than a setting, unless the schema says otherwise."""
    if key in manifest.settings:
        return manifest.settings[key]
    others = (manifest.config_schema or {}).get("additionalProperties", False)
    return others if isinstance(others, dict) else {} if others else None


class Configuration:
    def __init__(self, repository: PluginRepository, schemas: Schemas, secrets: Secrets) -> None:
        self._repository = repository
        self._schemas = schemas
        self._secrets = secrets
        repository.registries.wiring.on_config.append(self._mask_secrets)

    async def configure(
        self, plugin_key: str, values: Mapping[str, Any], unset: Collection[str], call: CallCommand
    ) -> Plugin:
        repository = self._repository
        require_packages_role(repository.store.db, "Changing a plugin's settings")

        async def change() -> Plugin:
            registries = repository.registries
            await registries.peers.catch_up(await registries.holding(plugin_key))
            instance = await repository.instance(plugin_key)
            await self._check(instance, values, unset)
            await _ask_plugin(instance, values, call)
            sealed = await in_thread(self._seal, instance, values)
            kept = {key: it for key, it in instance.plugin.config.items() if key not in unset}
            if len(msgspec.json.encode(kept | sealed)) > CONFIG_BYTES:
                raise _invalid(
                    instance.id, [f"all settings together exceed {CONFIG_BYTES:,} bytes"]
                )
            await self._save(instance, SaveConfig(plugin_key, sealed, list(unset)))
            return await repository.describe(plugin_key)

        return await repository.turns.take(plugin_key, lambda: until_unchanged(change))

    async def seal_exposed(self, instance: Instance) -> None:
        """An upgrade can make a secret of a setting that is stored in the clear."""
        plugin = instance.plugin
        exposed = {
            key: plugin.config[key]
            for key in plugin.manifest.secret_keys
            if key in plugin.config and not isinstance(plugin.config[key], Sealed)
        }
        if exposed:
            sealed = await in_thread(self._seal, instance, exposed)
            await self._save(instance, SaveConfig(instance.key, sealed))

    def put_in_force(
        self, instance: Instance, config: Mapping[str, Any], first: Collection[str] = ()
    ) -> None:
        """Its workers hear of what differs, starting with the keys in `first`."""
        keys = dict.fromkeys([*first, *instance.plugin.config, *config])
        before = {key: self._readable(instance, key) for key in keys}
        instance.tenant.registry.update_config(instance.id, config)
        self._repository.runtime.config_changed(instance, self._changes(before, instance))

    async def _save(self, instance: Instance, write: SaveConfig) -> None:
        store, registry = self._repository.store, instance.tenant.registry
        peers = self._repository.registries.peers

        async def read_back() -> None:
            config = await store.read(stored_config, write.key)
            if current := registry.get(instance.id):
                self.put_in_force(current, config, [*write.values, *write.unset])

        # Which settings are secret was decided by this version's manifest.
        checked = Cell(instance.cell.name, instance.cell.basis).claim()
        try:
            await store.writer.write(write, [checked])
        except HookError as error:
            self._repository.reread_if_unsure(write.key, error)
            raise
        finally:
            await peers.in_turn(registry, read_back)
        await peers.spread(instance.tenant.prefix)

    async def _check(
        self, instance: Instance, values: Mapping[str, Any], unset: Collection[str]
    ) -> None:
        plugin, manifest = instance.plugin, instance.plugin.manifest
        try:
            exact_json("values", values)
            check_json("values", values)
        except ValueError as error:
            raise _invalid(plugin.id, [str(error)]) from None
        problems = []
        for key in [*values, *(key for key in unset if key not in plugin.config)]:
            if (schema := schema_of(manifest, key)) is None:
                known = ", ".join(manifest.settings) or "none"
                problems.append(f"{key[:64]!r} is not one of its settings, which are: {known}")
            elif key in values:
                as_decoded = json.loads(json.dumps(values[key]))  # It may be a tuple, or an enum.
                found = await self._schemas.problems(schema, as_decoded, instance)
                problems += [problem.replace("`$", f"`{key}", 1) for problem in found]
        if problems:
            raise _invalid(plugin.id, problems)

    def _seal(self, instance: Instance, values: Mapping[str, Any]) -> dict[str, Any]:
        secret = instance.plugin.manifest.secret_keys
        return {
            key: self._secrets.seal(instance.key, key, value) if key in secret else value
            for key, value in values.items()
        }

    def _changes(self, before: Mapping[str, Any], after: Instance) -> list[dict[str, Any]]:
        changes = []
        for key, old in before.items():
            new = self._readable(after, key)
            # As JSON, because Python holds True equal to 1.
            if _as_json(old) != _as_json(new):
                change = {"key": key, "oldValue": old, "newValue": new}
                changes.append({name: it for name, it in change.items() if it is not UNSET})
        return changes

    def _mask_secrets(self, instance: Instance) -> None:
        plugin = instance.plugin
        sealed = {key for key, stored in plugin.config.items() if isinstance(stored, Sealed)}
        keys = sealed | plugin.manifest.secret_keys.intersection(plugin.config)
        _mask(instance, {key: self._readable(instance, key) for key in keys})
        instance.log.tenant_secrets.update(instance.log.secrets)

    def _readable(self, instance: Instance, key: str) -> Any:
        try:
            return effective_value(instance, key, self._secrets)
        except HookError:
            return UNSET  # Setting a secret again is how one recovers from a lost key.


def _mask(instance: Instance, secrets: Mapping[str, Any]) -> None:
    """Only the parts that are marked, if any are: the rest may be words that every log holds."""
    settings = instance.plugin.manifest.settings
    instance.log.secrets.add(
        {key: list(secret_parts(settings.get(key), it)) or it for key, it in secrets.items()}
    )


async def _ask_plugin(instance: Instance, values: Mapping[str, Any], call: CallCommand) -> None:
    """A plugin may refuse what no schema can express. One that cannot run must stay mendable."""
    plugin, secrets = instance.plugin, instance.log.secrets
    _mask(instance, {key: values[key] for key in plugin.manifest.secret_keys.intersection(values)})
    command = f"{plugin.id}.checkSettings"
    asks = values and plugin.runnable and command in plugin.manifest.commands
    if asks and (answer := await call(command, values)):
        problems = answer if isinstance(answer, list) else [answer]
        shown = (without_secrets(str(each), secrets.spellings) for each in problems[:16])
        raise _invalid(plugin.id, [clipped(each, KIB) for each in shown])


def _invalid(plugin_id: str, problems: list[str]) -> HookError:
    return HookError(
        ConfigCode.INVALID,
        f"Nothing was saved: {'; '.join(problems[:5])}.",
        plugin_id=plugin_id,
        details={"problems": problems},
    )


def _as_json(value: Any) -> bytes | None:
    return None if value is UNSET else msgspec.json.encode(value, order="sorted")

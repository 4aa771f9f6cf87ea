"""`config`: a plugin reads its own settings."""

from typing import Any

from msgspec import UNSET

from hookrun.journal.store.plugins import Sealed
from hookrun.protocol.calls.common import NoArgs
from hookrun.protocol.calls.config import ConfigKey, ConfigValue
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation


def effective_value(instance: Instance, key: str, secrets: Secrets) -> Any:
    """The stored value, else the default, else UNSET."""
    plugin = instance.plugin
    if key in plugin.config:
        return secrets.reveal(instance.key, key, plugin.config[key])
    return plugin.manifest.settings.get(key, {}).get("default", UNSET)


def effective_config(secrets: Secrets, instance: Instance) -> dict[str, Any]:
    stored = {key: effective_value(instance, key, secrets) for key in instance.plugin.config}
    return instance.plugin.manifest.defaults | stored


def config_capabilities(secrets: Secrets) -> list[Capability[Any]]:
    # Settings change under a running entry, so they are read from the instance each time.
    def get(invocation: Invocation, args: ConfigKey, _: bytes | None) -> ConfigValue:
        return ConfigValue(effective_value(invocation.instance, args.key, secrets))

    def get_raw(invocation: Invocation, args: ConfigKey, _: bytes | None) -> ConfigValue:
        stored = invocation.instance.plugin.config.get(args.key, UNSET)
        return ConfigValue(stored.ciphertext if isinstance(stored, Sealed) else stored)

    def get_all(invocation: Invocation, args: NoArgs, _: bytes | None) -> ConfigValue:
        return ConfigValue(effective_config(secrets, invocation.instance))

    return [
        Capability("config.get", ConfigKey, get),
        Capability("config.getRaw", ConfigKey, get_raw),
        Capability("config.getAll", NoArgs, get_all),
    ]

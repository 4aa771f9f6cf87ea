"""How tenants and their plugins are told apart, in tables and in paths.

A tenant is known by a *prefix*: nothing for the default tenant, and `~<digest of its name>/` for
any other. A plugin's *key* is its tenant's prefix and then its id. Every `plugin_id` column holds a
key, and so does the path of every plugin's folder. So whatever is kept for a plugin is kept for one
tenant, and one tenant's rows are one range of an index.
"""

import hashlib
from typing import Final

DEFAULT_TENANT: Final = ""
# It sorts after every character of an id, and so after all of the default tenant's keys.
_NAMED: Final = "~"
PREFIX: Final = rf"(?:{_NAMED}[0-9a-f]{{32}}/)?"
_PREFIX_LENGTH: Final = len(_NAMED) + 32 + len("/")


def tenant_prefix(name: str | None) -> str:
    if name is None:
        return DEFAULT_TENANT
    return f"{_NAMED}{hashlib.sha256(name.encode()).hexdigest()[:32]}/"


def plugin_key(tenant: str, plugin_id: str) -> str:
    """No spelling of `plugin_id` gives the key of another tenant's plugin."""
    return f"{tenant}!{plugin_id}" if plugin_id.startswith(_NAMED) else tenant + plugin_id


def tenant_of(key: str) -> str:
    return key[:_PREFIX_LENGTH] if key.startswith(_NAMED) else DEFAULT_TENANT


def id_of(key: str) -> str:
    return key[_PREFIX_LENGTH:] if key.startswith(_NAMED) else key


def key_range(tenant: str) -> tuple[str, str]:
    """The bounds of a `BETWEEN` that holds the tenant's keys, and no others."""
    return tenant, tenant + "}"


def hookctl(words: str, key: str) -> str:
    """A command to advise, for the tenant of a key or a prefix. Neither tells the tenant's name."""
    return f"`hookctl {'--tenant NAME ' if tenant_of(key) else ''}{words}`"


def plugin_label(key: str, tenant_name: str | None) -> str:
    """The plugin as the host's log names it, since its key means nothing to a reader."""
    if not tenant_of(key):
        return key
    whose = "a named tenant" if tenant_name is None else f"the tenant {tenant_name!r}"
    return f"{id_of(key)} of {whose}"

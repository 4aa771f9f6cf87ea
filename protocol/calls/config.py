"""The plugin's settings.

config.get       ConfigKey -> ConfigValue   stored (a secret decrypted), else the default
config.getRaw    ConfigKey -> ConfigValue   stored only, and a secret as its ciphertext
config.getAll    NoArgs    -> ConfigValue   an object: the defaults under the stored values
"""

from typing import Any

from msgspec import UNSET

from hookrun.protocol.dto import Dto


class ConfigKey(Dto, frozen=True):
    key: str


class ConfigValue(Dto, frozen=True):
    # UNSET reaches the guest as `undefined`, and None as `null`.
    value: Any = UNSET

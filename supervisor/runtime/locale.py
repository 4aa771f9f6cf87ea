"""A plugin's messages in the host's language."""

from contextlib import suppress
from dataclasses import dataclass

from hookrun.protocol.manifest.locales import FALLBACK_LANGUAGE, read_messages
from hookrun.protocol.messages import Locale
from hookrun.supervisor.registry import InstalledPlugin

_RIGHT_TO_LEFT = {"ar", "ckb", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}


@dataclass
class Language:
    """The one that plugins are told the user reads. The application may change it."""

    tag: str


def read_locale(plugin: InstalledPlugin, language: str) -> Locale:
    messages: dict[str, str] = {}
    if plugin.manifest.l10n is not None:
        for tag in dict.fromkeys([FALLBACK_LANGUAGE, language]):
            with suppress(OSError):
                file = plugin.directory / plugin.manifest.l10n / f"{tag}.json"
                messages |= read_messages(file.read_bytes())
    right_to_left = language.partition("-")[0].lower() in _RIGHT_TO_LEFT
    return Locale(language=language, dir="rtl" if right_to_left else "ltr", messages=messages)

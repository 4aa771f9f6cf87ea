"""Reads one release name after another with guessit, which some names keep busy for ever."""

import logging
import re
import resource
from contextlib import suppress
from typing import Any, Final

from babelfish import LANGUAGE_MATRIX
from guessit import guessit

from hookrun.protocol.limits import MIB
from hookrun.sandbox_worker.programs.channel import Channel

_MEMORY: Final = 1024 * MIB
# guessit looks for only a few, since the rest turn up in titles. Before `.srt` they do not.
_LANGUAGES: Final = {
    word.lower(): each.alpha2
    for each in LANGUAGE_MATRIX
    if each.alpha2
    for word in (each.alpha3, each.alpha3b, each.name.split(" (")[0].removeprefix("Modern "))
    if word
}
_SUBTITLE: Final = re.compile(r"\.(\w+)\.(?:ass|idx|srt|ssa|sub|sup|vtt)$", re.IGNORECASE)


def main(parent: str) -> None:
    logging.disable()
    channel = Channel(parent)
    with suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    _parsed("Rules.Are.Built.On.First.Use.S01E01.mkv", None)
    channel.send("ready")
    while True:
        channel.send(_parsed(*channel.receive()))


def _parsed(name: str, kind: str | None) -> dict[str, Any] | None:
    try:
        found = guessit(name, {"type": kind, "no_user_config": True})
    except Exception:
        return None
    if (ending := _SUBTITLE.search(name)) and (language := _LANGUAGES.get(ending[1].lower())):
        found.setdefault("subtitle_language", language)
    return {re.sub("_(.)", lambda it: it[1].upper(), key): _plain(found[key]) for key in found}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value if isinstance(value, int) else str(value)

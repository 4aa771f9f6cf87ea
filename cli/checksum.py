"""`--checksum`, which hands a digest to the plugin hookrun.checksum."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, Final

import click

from hookrun.cli.paging import every
from hookrun.cli.shell import reading
from hookrun.supervisor import HookError

_PLUGIN: Final = "hookrun.checksum"
_ALGORITHM_BY_DIGITS: Final = {40: "sha1", 64: "sha256", 128: "sha512"}
# Also as aria2 writes it: sha-256=HEX.
_WRITTEN: Final = re.compile(r"(?:sha-?(\d+)[:=])?([0-9a-f]+)")


def _parse(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    found = _WRITTEN.fullmatch(given.strip().lower())
    algorithm = found and _ALGORITHM_BY_DIGITS.get(len(found[2]))
    if not (found and algorithm) or found[1] not in (None, algorithm.removeprefix("sha")):
        raise click.BadParameter("give a SHA-1, SHA-256 or SHA-512 digest, such as sha256:9f86...")
    return f"{algorithm}:{found[2]}"


def checksum_option(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that has `--metadata`."""

    @click.option(
        "--checksum",
        metavar="[sha256:]HEX",
        callback=_parse,
        help=f"Fail the task unless the file has this digest. Needs the plugin {_PLUGIN}.",
    )
    @wraps(command)
    def with_checksum(*, checksum: str | None, metadata: Any, **others: Any) -> None:
        if checksum:
            _require_plugin()
            metadata = _with_expected(metadata or {}, checksum)
        command(metadata=metadata, **others)

    return with_checksum


def _with_expected(metadata: Any, checksum: str) -> dict[str, Any]:
    try:
        return {**metadata, _PLUGIN: {**metadata.get(_PLUGIN, {}), "expected": checksum}}
    except TypeError:
        raise click.BadParameter(
            "give an object for each plugin", param_hint="--metadata"
        ) from None


def _require_plugin() -> None:
    """A checksum that nothing compares would pass for one that matched."""
    with reading() as host:
        plugin = next((each for each in every(host.plugins.list) if each.id == _PLUGIN), None)
    if plugin is None:
        advice = f"--checksum needs this plugin. Run `hookctl install {_PLUGIN}`."
    elif (
        plugin.enabled
        and not (plugin.quarantined or plugin.problem)
        and set(plugin.permissions) <= set(plugin.granted)
    ):
        return
    else:
        advice = f"--checksum needs it to run. `hookctl plugins show {_PLUGIN}` says why it cannot."
    raise HookError("host.unknown_plugin", advice, plugin_id=_PLUGIN)

"""`hookctl plugins` and `call`."""

import codecs
import json
import os
import sys
from collections.abc import Callable
from typing import IO, Any

import click
import msgspec

from hookrun.cli.output import (
    json_option,
    local_time,
    print_fields,
    print_json,
    print_line,
    print_records,
    print_table,
    print_warnings,
    say,
)
from hookrun.cli.paging import every
from hookrun.cli.paths import UserFile
from hookrun.cli.shell import tenant_of, tenant_reading, tenant_writing, writing
from hookrun.supervisor import Plugin

# Of a command's argument, or a file of settings.
_INPUT_BYTES = 2 * 1024 * 1024
# These tell what `--json` prints from a plain object of settings.
_RECORD_KEYS = {"id", "bundle_digest", "config_schema", "config", "secrets"}


def _state(plugin: Plugin) -> str:
    if plugin.quarantined:
        return f"quarantined ({plugin.quarantine_reason})"
    if not plugin.enabled:
        return "disabled"
    if plugin.problem and plugin.problem.code == "host.config_incomplete":
        return f"stopped (required, but unset: {', '.join(plugin.missing_settings)})"
    if plugin.problem:
        return "incompatible"
    if missing := [name for name in plugin.permissions if name not in plugin.granted]:
        return f"stopped (needs {', '.join(missing)})"
    if plugin.missing_settings:
        return f"enabled (required, but unset: {', '.join(plugin.missing_settings)})"
    return "enabled"


_COLUMNS: dict[str, Callable[[Plugin], object]] = {
    "Plugin": lambda plugin: plugin.id,
    "Version": lambda plugin: plugin.version,
    "State": _state,
    "Hooks": lambda plugin: ", ".join([*plugin.hooks, *plugin.subscriptions]),
    "Permissions": lambda plugin: ", ".join(plugin.granted),
}

_plugin_argument = click.argument("plugin_id", metavar="ID")
_permissions_argument = click.argument("permissions", nargs=-1, required=True)


@click.group()
def plugins() -> None:
    """List, configure and control the installed plugins."""


@plugins.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the installed plugins."""
    with tenant_reading() as host:
        found = list(every(host.plugins.list))
    print_records(found, _COLUMNS, as_json=as_json, empty="No plugins are installed.")


@plugins.command()
@_plugin_argument
@json_option
def show(plugin_id: str, as_json: bool) -> None:
    """Show what a plugin is, where it came from and what it may do."""
    with tenant_reading() as host:
        plugin = host.plugins.get(plugin_id)
    if as_json:
        print_json(plugin)
        return
    asked = plugin.permissions + plugin.optional_permissions
    print_fields(
        {
            "id": plugin.id,
            "name": plugin.name,
            "version": plugin.version,
            "description": plugin.description,
            "state": _state(plugin),
            "source": plugin.source + (" (builtin)" if plugin.builtin else ""),
            "sha256": plugin.digest,
            "signed by": plugin.signed_by,
            "hooks": ", ".join(f"{hook} ({role})" for hook, role in plugin.hooks.items()),
            "subscriptions": ", ".join(
                f"{name} (priority {priority})" if priority else name
                for name, priority in plugin.subscriptions.items()
            ),
            "commands": ", ".join(plugin.commands),
            "calls": ", ".join(plugin.invokes_commands),
            "granted": ", ".join(plugin.granted),
            "not granted": ", ".join(name for name in asked if name not in plugin.granted),
            "hosts": ", ".join(plugin.host_permissions),
            "settings": ", ".join(_settings(plugin)),
            "installed": local_time(plugin.installed_at),
            "changed": local_time(plugin.updated_at),
        }
    )
    print_warnings([plugin.problem] if plugin.problem else [])


@plugins.command()
@_plugin_argument
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--unset", multiple=True, metavar="KEY", help="Put a setting back to its default.")
@click.option(
    "--file",
    type=UserFile("rb"),
    help="A JSON object of settings, or what --json printed; - is standard input. Use it for"
    " secrets.",
)
@json_option
def config(
    plugin_id: str,
    assignments: tuple[str, ...],
    unset: tuple[str, ...],
    file: IO[bytes] | None,
    as_json: bool,
) -> None:
    """Show a plugin's settings, or change some.

    VALUE is taken as typed for a text setting, and as JSON for any other.
    """
    with tenant_reading() as host:
        plugin = host.plugins.get(plugin_id)
    values = _read_settings(file, plugin) if file else {}
    values |= assigned_settings(plugin, assignments)
    if values or unset:
        with tenant_writing() as host:
            plugin = host.plugins.configure(plugin_id, values, unset=list(unset))
    if as_json:
        print_json(plugin)
        return
    schemas = _settings(plugin)
    shown = {key: json.dumps(value, ensure_ascii=False) for key, value in plugin.config.items()}
    shown |= dict.fromkeys(plugin.secrets, "(secret)")
    rows = [
        (key, shown.get(key), schemas.get(key, {}).get("title"))
        for key in dict.fromkeys([*schemas, *shown])
    ]
    if rows:
        print_table(["Setting", "Value", "Title"], rows)
    else:
        say(f"{plugin_id} has no settings.")


@plugins.command()
@_plugin_argument
@json_option
def enable(plugin_id: str, as_json: bool) -> None:
    """Let a plugin run again."""
    with tenant_writing() as host:
        _report(host.plugins.enable(plugin_id), as_json)


@plugins.command()
@_plugin_argument
@json_option
def disable(plugin_id: str, as_json: bool) -> None:
    """Stop running a plugin. Its unfinished deliveries become dead letters."""
    with tenant_writing() as host:
        _report(host.plugins.disable(plugin_id), as_json)


@plugins.command()
@_plugin_argument
@_permissions_argument
@json_option
def grant(plugin_id: str, permissions: tuple[str, ...], as_json: bool) -> None:
    """Grant permissions that a plugin asks for."""
    with tenant_writing() as host:
        _report(host.plugins.grant(plugin_id, list(permissions)), as_json)


@plugins.command()
@_plugin_argument
@_permissions_argument
@json_option
def revoke(plugin_id: str, permissions: tuple[str, ...], as_json: bool) -> None:
    """Take permissions away. Without one that it requires, a plugin does not run."""
    with tenant_writing() as host:
        _report(host.plugins.revoke(plugin_id, list(permissions)), as_json)


@plugins.command()
@_plugin_argument
@click.option("--reason", default="by the operator", help="Shown beside the plugin.")
@json_option
def quarantine(plugin_id: str, reason: str, as_json: bool) -> None:
    """Stop a plugin at once. Neither enabling nor upgrading it lifts this."""
    with tenant_writing() as host:
        _report(host.plugins.quarantine(plugin_id, reason), as_json)


@plugins.command()
@_plugin_argument
@json_option
def release(plugin_id: str, as_json: bool) -> None:
    """Lift a quarantine."""
    with tenant_writing() as host:
        _report(host.plugins.release(plugin_id), as_json)


@plugins.command()
@_plugin_argument
@json_option
def uninstall(plugin_id: str, as_json: bool) -> None:
    """Remove a plugin with its settings, storage, files, cookies and log."""
    with tenant_writing("repair") as host:
        host.plugins.uninstall(plugin_id)
    if as_json:
        print_json({"id": plugin_id, "uninstalled": True})
    else:
        print_line(f"Uninstalled {plugin_id}.")


@plugins.command()
@_plugin_argument
@click.argument("source")
@click.option("-y", "--yes", is_flag=True, help="Approve whatever that very package asks for.")
@click.option(
    "--grant", "grants", multiple=True, metavar="PERMISSION", help="Grant an optional permission."
)
@json_option
def queue(plugin_id: str, source: str, yes: bool, grants: tuple[str, ...], as_json: bool) -> None:
    """Leave an install for `hookctl recover --packages` to fetch and activate.

    SOURCE is oci://REGISTRY/NAME@sha256:DIGEST. Without --yes, only an upgrade that needs no
    consent goes through.
    """
    with writing() as host:
        tenant = tenant_of(host, may_be_new=True)
        queued = tenant.plugins.queue(plugin_id, source, approve=yes, grants=list(grants))
    if as_json:
        print_json(queued)
    else:
        print_line(f"Queued {plugin_id} for `hookctl recover --packages`.")


@plugins.command()
@_plugin_argument
@json_option
def abandon(plugin_id: str, as_json: bool) -> None:
    """Give up an install that is queued or cannot be recovered, keeping any earlier version."""
    with tenant_writing("repair") as host:
        abandoned = host.plugins.abandon(plugin_id)
    if as_json:
        print_json({"id": plugin_id, "abandoned": abandoned})
    elif abandoned:
        print_line(f"Gave up the install of {plugin_id}.")
    else:
        print_line(f"No install of {plugin_id} is unfinished.")


def _report(plugin: Plugin, as_json: bool) -> None:
    if as_json:
        print_json(plugin)
    else:
        print_line(f"{plugin.id}: {_state(plugin)}; granted: {', '.join(plugin.granted) or 'none'}")


def _settings(plugin: Plugin) -> dict[str, dict[str, Any]]:
    return dict((plugin.config_schema or {}).get("properties", {}))


def _read_settings(file: IO[bytes], plugin: Plugin) -> dict[str, Any]:
    values = _read_object(file)
    if not (values.keys() >= _RECORD_KEYS and isinstance(values["config"], dict)):
        return values
    secrets = values["secrets"] if isinstance(values["secrets"], list) else []
    if missing := [str(key) for key in secrets if key not in plugin.secrets]:
        say(f"warning: --json leaves secrets out. Set them again: {', '.join(missing)}")
    # The record shows defaults too. Stored, they would no longer follow an upgrade.
    return {
        key: value
        for key, value in values["config"].items()
        if key not in plugin.config or json.dumps(plugin.config[key]) != json.dumps(value)
    }


def _read_object(file: IO[bytes]) -> dict[str, Any]:
    data = file.read(_INPUT_BYTES + 1)
    try:
        if len(data) > _INPUT_BYTES:
            problem = f"is larger than {_INPUT_BYTES} bytes"
        elif isinstance(values := json.loads(data), dict):
            return values
        else:
            problem = "must hold a JSON object"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text; save it as UTF-8"
    except json.JSONDecodeError as error:
        found = repr(error.doc[error.pos]) if error.doc[error.pos :] else "its end"
        place = f"line {error.lineno}, column {error.colno}"
        problem = f"is not valid JSON at {place}: {error.msg}; found {found}"
    except (ValueError, RecursionError):
        problem = "is nested too deeply, or holds a number with too many digits"
    raise click.BadParameter(f"the file {problem}", param_hint="--file")


def assigned_settings(plugin: Plugin, assignments: tuple[str, ...]) -> dict[str, Any]:
    return dict(_assigned(text, _settings(plugin)) for text in assignments)


def _assigned(text: str, schemas: dict[str, dict[str, Any]]) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.UsageError("Write each setting as KEY=VALUE.")
    if schemas.get(key, {}).get("type") == "string":
        return key, value
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value  # Its schema says whether text will do.


# A negative number is an argument, and no option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("command_id")
@click.argument("args", default="null")
@json_option
def call(command_id: str, args: str, as_json: bool) -> None:
    """Run a plugin's command, and print its result as JSON.

    ARGS is one JSON value, or - to read it from standard input.
    """
    text = sys.stdin.buffer.read(_INPUT_BYTES + 1) if args == "-" else os.fsencode(args)
    if len(text) > _INPUT_BYTES:
        raise click.BadParameter(f"longer than {_INPUT_BYTES} bytes", param_hint="ARGS")
    try:
        value = msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise click.BadParameter(f"not JSON in UTF-8: {error}", param_hint="ARGS") from None
    with tenant_writing() as host:
        print_json(host.call(command_id, value))

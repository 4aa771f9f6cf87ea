"""`hookctl install`."""

import sys
from collections.abc import Iterator

import click

from hookrun.cli.application import app_keyword, app_option
from hookrun.cli.output import chosen_tenant, json_option, print_json, print_line, say
from hookrun.cli.shell import tenant_of, writing
from hookrun.supervisor import HookError, Review


@click.command()
@click.argument("source")
@click.option("-y", "--yes", is_flag=True, help="Approve without being asked.")
@click.option(
    "--grant", "grants", multiple=True, metavar="PERMISSION", help="Grant an optional permission."
)
@click.option("--sha256", metavar="DIGEST", help="Refuse any archive but the one with this digest.")
@app_option(help="The application, such as shop:app, if the home has no owner that runs it.")
@json_option
def install(
    source: str,
    yes: bool,
    grants: tuple[str, ...],
    sha256: str | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Install or upgrade a plugin, after showing what it asks for.

    \b
    SOURCE is one of:
      a plugin's folder, or a .moext file
      https://HOST/PATH#sha256=DIGEST
      oci://REGISTRY/NAME@sha256:DIGEST
      the id of a plugin that ships with hookrun
    """
    application = app_keyword(app)
    # Two visits, so that the home is not held while a person makes up their mind.
    with writing(**application) as host:
        review = tenant_of(host, may_be_new=True).plugins.inspect(source, sha256=sha256)
    if not review.already_installed:
        for line in _summary(review, grants):
            say(line)
    if review.needs_consent and not yes:
        _ask(review)
    with writing(**application) as host:
        # An upgrade that needed no approval gives none, so what was revoked stays revoked.
        plugin = tenant_of(host, may_be_new=True).plugins.install(
            source,
            approve=review.needs_consent and review,
            grants=list(grants),
            sha256=review.digest,
        )
    if as_json:
        print_json(plugin)
    elif review.mends:
        print_line(f"Mended {plugin.id} {plugin.version}: its files were missing or damaged.")
    elif review.already_installed:
        print_line(f"{plugin.id} {plugin.version} is already installed.")
    elif review.installed_version:
        print_line(f"Replaced {plugin.id} {review.installed_version} with {plugin.version}.")
    else:
        print_line(f"Installed {plugin.id} {plugin.version}.")


def _summary(review: Review, grants: tuple[str, ...]) -> Iterator[str]:
    new = {(change.kind, change.value) for change in review.changes}

    def section(title: str, kind: str, notes: dict[str, str]) -> Iterator[str]:
        for index, (value, note) in enumerate(notes.items()):
            mark = "NEW " if (kind, value) in new else ""
            yield f"  {'' if index else title:<13}{mark}{value}{f' ({note})' if note else ''}"

    replaces = f", in place of {review.installed_version}" if review.installed_version else ""
    signer = review.signed_by or "unsigned"
    hosts = {
        pattern: "BROAD: every site" if pattern in review.broad_hosts else ""
        for pattern in review.host_permissions
    }
    optional = {
        name: review.describe(name)
        + ("" if name in grants or review.builtin else "; needs --grant")
        for name in review.optional_permissions
    }
    required = {name: review.describe(name) for name in review.permissions}
    yield f"{review.id} {review.version}{replaces}: {review.name}"
    if (tenant := chosen_tenant()) is not None:
        yield from section("tenant", "", {tenant: ""})
    yield from section("source", "source", {review.source: _source_note(review)})
    yield from section("sha256", "", {review.digest: ""})
    yield from section("signature", "signer", {signer: "a builtin" if review.builtin else ""})
    yield from section("hooks", "", {str(hook): role for hook, role in review.hooks.items()})
    yield from section("permissions", "permission", required or {"none": ""})
    yield from section("optional", "optional_permission", optional)
    yield from section("hosts", "host", hosts)
    yield from section("calls", "invoked_command", dict.fromkeys(review.invokes_commands, ""))
    yield from section("offers", "public_command", dict.fromkeys(review.public_commands, ""))
    if review.manifest_file != "hookrun.json":
        yield from section("heap", "heap_mb", {str(review.heap_mb): "MB"})
        yield from section("Motrix", "engine_range", {review.engine_range: ""})
    withdrawn = [
        v for k, v in sorted(new) if k == "public_command" and v not in review.public_commands
    ]
    yield from section("withdraws", "public_command", dict.fromkeys(withdrawn, ""))


def _source_note(review: Review) -> str:
    moved = any(change.kind == "source" for change in review.changes)
    return "NEW: the installed version came from elsewhere" if moved else ""


def _ask(review: Review) -> None:
    if not sys.stdin.isatty():
        advice = "There is no terminal to ask at. Pass --yes to approve what it asks for."
    elif click.confirm("Install it?", err=True):
        return
    else:
        advice = "It was not approved, so nothing changed."
    raise HookError(
        "host.consent_required",
        advice,
        plugin_id=review.id,
        details={"review": review.to_dict()},
    )

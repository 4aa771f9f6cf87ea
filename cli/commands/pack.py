"""`hookctl pack`."""

import click

from hookrun.cli.output import json_option, print_fields, print_json
from hookrun.cli.shell import scratch


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("-o", "--out", default=".", metavar="DIR", help="Where to write.  [default: here]")
@click.option("--key", metavar="FILE", help="An Ed25519 private key, in PEM, to sign with.")
@click.option("--builtin", is_flag=True, help="Allow the publishers and roles kept for builtins.")
@json_option
def pack(folder: str, out: str, key: str | None, builtin: bool, as_json: bool) -> None:
    """Check a plugin's folder, and write ID-VERSION.moext.

    The same files give the same bytes on any machine.
    """
    with scratch() as host:
        packed = host.plugins.pack(folder, out, key=key, builtin=builtin)
    if as_json:
        print_json(packed)
    else:
        print_fields(
            {
                "archive": packed.path,
                "bytes": packed.size,
                "sha256": packed.digest,
                "signature": packed.signature_path,
            }
        )

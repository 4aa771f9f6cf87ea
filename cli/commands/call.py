"""`hookctl call`."""

import codecs
import os
import sys

import click
import msgspec

from hookrun.cli.output import json_option, print_json
from hookrun.cli.shell import writing
from hookrun.protocol.limits import MESSAGE_BYTES


# A negative number is an argument, and no option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("command_id")
@click.argument("args", default="null")
@json_option
def call(command_id: str, args: str, as_json: bool) -> None:
    """Run a plugin's command, and print its result as JSON.

    ARGS is one JSON value, or - to read it from standard input.
    """
    text = sys.stdin.buffer.read(MESSAGE_BYTES + 1) if args == "-" else os.fsencode(args)
    if len(text) > MESSAGE_BYTES:
        raise click.BadParameter(f"longer than {MESSAGE_BYTES} bytes", param_hint="ARGS")
    try:
        value = msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise click.BadParameter(f"not JSON in UTF-8: {error}", param_hint="ARGS") from None
    with writing() as host:
        print_json(host.call(command_id, value))

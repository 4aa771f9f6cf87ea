"""`hookctl completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes SHELL complete hookctl's commands and options.

    Add to the shell's start-up file, for example: eval "$(hookctl completion bash)"
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "hookctl", "_HOOKCTL_COMPLETE").source())

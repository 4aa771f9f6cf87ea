"""`hookctl metrics`."""

import click

from hookrun.cli.shell import asking


@click.command()
def metrics() -> None:
    """Print the home's figures in Prometheus's text format."""
    click.echo(asking(lambda host: host.metrics()), nl=False)

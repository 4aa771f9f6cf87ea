"""Types for the paths that click looks at itself. A shell leaves the `~` of `--file=~/x` alone."""

import os
from typing import Any

import click


class UserPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


class UserFile(click.File):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        named = os.path.expanduser(value) if isinstance(value, str) else value
        return super().convert(named, param, ctx)

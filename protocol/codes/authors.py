"""Codes of the tools for plugin authors."""

from enum import StrEnum


class AuthorCode(StrEnum):
    NOT_RUN = "host.hook_not_run"

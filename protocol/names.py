"""The one rule for the names that hookrun gives to files, whichever way a download came.

A name keeps every character that its volume allows. It only loses the dots that would hide it.
"""

import re
from typing import Final

_HIDING: Final = re.compile(r"\A\.[.\s]*")
_NO_PART_OF_A_NAME: Final = re.compile(r"[/\x00-\x1f\x7f-\x9f]")
# What FAT, exFAT, NTFS and SMB shares refuse, with the bytes that are not UTF-8.
_NOT_PORTABLE: Final = re.compile(r'[\x00-\x1f"*:<>?\\|\ud800-\udfff]')


def visible(name: str) -> str:
    """Empty if the name is nothing but dots."""
    return _HIDING.sub("", name)


def bare_name(text: str) -> str:
    """A name made from text that no file has yet, such as a server's suggestion. May be empty."""
    return visible(_NO_PART_OF_A_NAME.sub("_", text))


def portable(name: str) -> str:
    """For a volume that has refused the name."""
    return _NOT_PORTABLE.sub("_", name).rstrip(". ") or "_"

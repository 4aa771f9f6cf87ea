"""A Landlock ruleset that handles every right the kernel knows, and grants only those listed."""

import errno
import os
import struct
from collections.abc import Iterable
from functools import cache

from hookrun.sandbox_worker import kernel

# The same on every architecture.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

EXECUTE, WRITE, READ, LIST, TRUNCATE = 1, 2, 4, 8, 1 << 14

# Those up to connecting to a named socket. A later one may be something that programs need, and
# so is handled only for a process that is granted nothing.
_KNOWN_FILE_RIGHTS = (1 << 17) - 1


def _ask_version() -> int:
    return kernel.syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)


def deny_all(but: Iterable[tuple[int, int]] = ()) -> None:
    """`but` pairs a descriptor with the rights to keep on that file, or beneath that folder."""
    files, network, scopes = known_rights()
    if but:
        files &= _KNOWN_FILE_RIGHTS
    # An older kernel accepts the longer struct as long as the fields it lacks are zero.
    handled = struct.pack("QQQ", files, network, scopes)
    ruleset = kernel.syscall(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for descriptor, rights in but:
            rule = struct.pack("=Qi", rights & files, descriptor)
            kernel.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        kernel.syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


@cache
def known_rights() -> tuple[int, ...]:
    """Masks of the file rights, network rights and scopes, found by offering each bit in turn."""
    kernel.require_survivable(_ask_version)
    masks = [0, 0, 0]
    for field in range(len(masks)):
        for bit in range(64):
            offer = struct.pack("QQQ", *(1 << bit if each == field else 0 for each in range(3)))
            try:
                os.close(kernel.syscall(_CREATE_RULESET, offer, len(offer), 0))
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.E2BIG):
                    raise
                break
            masks[field] |= 1 << bit
    return tuple(masks)

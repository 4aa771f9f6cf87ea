"""A Landlock ruleset that handles every right the kernel knows, and grants only those listed."""

import os
import struct
from collections.abc import Iterable

from hookrun.sandbox_worker import kernel

# The same on every architecture.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

EXECUTE, WRITE, READ, LIST, TRUNCATE = 1, 2, 4, 8, 1 << 14

# ABI version: how many file rights, network rights and scopes (abstract sockets, signals) it has.
_RIGHTS = {1: (13, 0, 0), 2: (14, 0, 0), 3: (15, 0, 0), 4: (15, 2, 0), 5: (16, 2, 0), 6: (16, 2, 2)}


def deny_all(but: Iterable[tuple[int, int]] = ()) -> None:
    """`but` pairs a descriptor with the rights to keep on that file, or beneath that folder."""
    version = kernel.syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    counts = _RIGHTS[min(version, max(_RIGHTS))]
    # An older kernel accepts the longer struct as long as the fields it lacks are zero.
    handled = struct.pack("QQQ", *((1 << count) - 1 for count in counts))
    ruleset = kernel.syscall(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for descriptor, rights in but:
            rule = struct.pack("=Qi", rights & ((1 << counts[0]) - 1), descriptor)
            kernel.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        kernel.syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)

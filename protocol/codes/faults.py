"""Whose fault an error is.

The class alone decides what follows from a failure:

               retryable   uses an attempt    counts toward   names the   ends a
                           of a delivery      a breaker       plugin      finalize
    CALLER     no          yes, the last      no              yes         yes
    PLUGIN     yes         yes                yes             yes         yes
    HOST       yes         no                 no              no          no
    VERDICT    no          yes, and is done   no              yes         yes

A code marked LASTING keeps its class, but is not retryable: someone has to mend it first.
"""

from enum import StrEnum
from typing import Final, Self


class Fault(StrEnum):
    # The application, the operator or the user asked for something that cannot be done.
    CALLER = "caller"
    PLUGIN = "plugin"
    # hookrun itself, or the machine, disk or network beneath it.
    HOST = "host"
    # The plugin worked, and said no.
    VERDICT = "verdict"


CALLER, PLUGIN, HOST, VERDICT = Fault
LASTING: Final = True

CODES: Final[dict[str, "Code"]] = {}


class Code(StrEnum):
    fault: Fault
    retryable: bool

    def __new__(cls, code: str, fault: Fault, lasting: bool = False) -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.fault = fault
        member.retryable = fault in (PLUGIN, HOST) and not lasting
        CODES[code] = member
        return member

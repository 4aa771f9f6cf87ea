"""Calls to other plugins' commands.

    commands.execute    ExecuteCommand -> the command's result, as `Reply.value`

`NULL` itself is left out of a message and reads as `undefined`, unlike a `null` that a guest wrote.
Handing the same `Raw` on, into `RunCommand.args` and out of `Exit.output`, keeps the two apart.
"""

from msgspec import Raw

from hookrun.protocol.dto import Dto
from hookrun.protocol.messages import NULL


class ExecuteCommand(Dto, frozen=True):
    id: str
    args: Raw = NULL

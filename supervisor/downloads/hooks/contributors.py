"""A pre-hook's effects count only if its plugin is still trusted when the task commits."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Final, TypeVar

from hookrun.journal.writer.cells import Claim
from hookrun.protocol.codes import RuntimeCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Registry

T = TypeVar("T")

# A hook can have the application change a plugin every time that it runs.
_MOST_RUNS: Final = 3
_REFUSALS: Final = {
    RuntimeCode.GENERATION_STALE,
    StorageCode.AUTHORITY_PENDING,
    StorageCode.AUTHORITY_REVOKED,
}


class Contributors(list[Instance]):
    """The plugins whose effects one run of a chain accepted, in order."""

    def claims(self) -> list[Claim]:
        """For the write that commits their effects."""
        self.check()
        return [each.claim for each in self]

    def check(self) -> None:
        for each in self:
            if not each.admitting:
                problem = "was changed after its hook had run, so nothing was done; try again"
                raise HookError(RuntimeCode.GENERATION_STALE, problem).about(each.id)


async def until_trusted(attempt: Callable[[Contributors], Awaitable[T]]) -> T:
    """`attempt` runs a chain and commits. It is repeated if a contributor was changed meanwhile."""
    runs = 0
    while True:
        contributors, runs = Contributors(), runs + 1
        try:
            return await attempt(contributors)
        except HookError as error:
            refused = error.details.get("cause", error.code) in _REFUSALS
            if not refused or all(each.admitting for each in contributors):
                raise
            if runs == _MOST_RUNS:
                contributors.check()


def recovered_claims(registry: Registry, plugin_ids: Iterable[str]) -> list[Claim]:
    """For a plan from the journal. An error that is not retryable has it rolled back."""
    contributors = Contributors()
    for plugin_id in plugin_ids:
        instance = registry.get(plugin_id)
        if instance is None or instance.plugin.quarantined:
            problem = f"{plugin_id} had a part in it, and has been quarantined or uninstalled"
            raise HookError(StorageCode.AUTHORITY_REVOKED, problem)
        contributors.append(instance)
    return contributors.claims()

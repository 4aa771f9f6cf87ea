"""An application's own hook, as a chain."""

from functools import lru_cache
from typing import Any

from msgspec import Raw

from hookrun.protocol.messages import NULL, Refusal
from hookrun.protocol.runs import CheckAnswer, HookRules, RunOutcome, RunRequest
from hookrun.supervisor.capabilities.functions import Ask, RunScope
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.hooks.spec import Chain, HookSpec
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.registry import Registry, Snapshot
from hookrun.supervisor.tools.locks import to_the_end


async def run_hook(chains: Chains, registry: Registry, request: RunRequest, ask: Ask) -> RunOutcome:
    rules = request.rules
    candidates = registry.snapshot.handling(rules.name)
    if not candidates:
        return RunOutcome([], [])
    chain = _ApplicationChain(request, ask, candidates[-1].id)
    try:
        warnings = await chains.run(registry, chain, candidates)
    finally:
        if chain.scope.functions:
            await to_the_end(chain.scope.functions.close())
    answered = chain.answered
    if rules.mode == "collect":
        answered = [each.id for each in candidates if each.id in answered]
    return RunOutcome(answered, warnings)


@lru_cache(maxsize=1024)
def _spec(rules: HookRules) -> HookSpec[Raw]:
    stops = rules.on_failure == "stop"
    return HookSpec(
        name=rules.name,
        answer=Raw,
        timeout=float(rules.timeout),
        stops_chain=lambda _: stops,
        never_skips=stops,
        side_by_side=rules.mode == "collect",
        max_bytes=rules.max_bytes,
    )


class _ApplicationChain(Chain[Raw]):
    scope: RunScope

    def __init__(self, request: RunRequest, ask: Ask, last: str) -> None:
        self.spec = _spec(request.rules)
        self.scope = RunScope(ask)
        self.answered: list[str] = []
        self._last = last
        self._mode = request.rules.mode
        self._value = request.input
        self._ask = ask

    def candidates(self, snapshot: Snapshot) -> list[Instance]:
        return snapshot.handling(self.spec.name)

    async def ready(self) -> None:
        # A function that outlasted an earlier plugin would use up this one's time.
        if self.scope.functions:
            await self.scope.functions.idle()

    def input(self, trace: Trace) -> tuple[object, dict[str, Any]]:
        trace.args_bytes = len(self._value)
        return Raw(self._value), {}

    async def accept(self, trace: Trace, answer: Raw) -> None:
        if answer == NULL:
            return
        trace.result_bytes, most = len(answer), self.spec.max_bytes
        if len(answer) > most:
            raise ValueError(f"it is {len(answer)} bytes of JSON, and `max_bytes` is {most}")
        plugin_id = trace.instance.id
        passed_on = self._mode == "chain" and plugin_id != self._last
        checked = await self._ask(CheckAnswer(plugin_id, bytes(answer), passed_on))
        if isinstance(checked, Refusal):
            raise ValueError(checked.message)
        self.answered.append(plugin_id)
        self.done = self._mode == "first"
        if passed_on:
            self._value = checked

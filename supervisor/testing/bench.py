"""One plugin in a throwaway home, where its hooks can be run one at a time.

`hookctl try` and the pytest fixture are both this. The worker, the permissions and the checks of
effects are the real ones. Only the network is not.
"""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from json import dumps, loads
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Final, Self

from msgspec import UNSET

from hookrun.protocol.calls.notify import Notification
from hookrun.protocol.codes import HookCode, HostCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.protocol.logs import LogEntry
from hookrun.protocol.messages import NULL, RunHook
from hookrun.protocol.plugins import Plugin
from hookrun.protocol.sources import admit_filename
from hookrun.protocol.tasks import Task, new_task_id
from hookrun.protocol.timeline import Step
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.blocking import OwnerThread
from hookrun.supervisor.api.operations.declare import Blocking, Namespace, operation
from hookrun.supervisor.api.operations.signature import PathArg
from hookrun.supervisor.api.operations.tenants import TenantApi
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.supervisor import Owner
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.app import declarations
from hookrun.supervisor.app.script import Script
from hookrun.supervisor.home import Home
from hookrun.supervisor.settings.tree import overlaid
from hookrun.supervisor.testing.application import MockApp
from hookrun.supervisor.testing.loading import load_app
from hookrun.supervisor.testing.mocks import Mock, MockNetwork, SentRequest
from hookrun.supervisor.testing.samples import sample_of
from hookrun.supervisor.testing.trial import Trial, explained, is_bookkeeping

Content = bytes | os.PathLike[str]

SAMPLE_NAME: Final = "sample.mkv"
SAMPLE_URL: Final = f"https://example.com/{SAMPLE_NAME}"
_SAMPLE_CONTENT: Final = b"A sample download.\n"
# No retry, and no breaker to carry one trial's failure into the next.
_SETTINGS: Final = {
    "delivery": {"attempts": 1, "breaker_threshold": 100},
    "workers": {"breaker_threshold": 100},
}
_EVERY_ENTRY: Final = 100_000


def install_for_development(
    host: TenantApi[Blocking], source: PathArg | Script | bytes, deny: Collection[str] = ()
) -> Plugin:
    """With everything that it asks for, but for the optional permissions in `deny`."""
    review = host.plugins.inspect(source)
    if unknown := set(deny) - set(review.optional_permissions):
        advice = f"{min(unknown)!r} is not one of its optional permissions"
        raise HookError(HostCode.INVALID_ARGUMENT, advice, plugin_id=review.id)
    grants = [name for name in review.optional_permissions if name not in deny]
    return host.plugins.install(source, approve=review, grants=grants)


@dataclass
class _Run:
    entry: str
    save_dir: Path
    task_id: str = field(default_factory=new_task_id)
    effects: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    value: Any = None


class _Workers(Namespace[Blocking]):
    @operation
    async def start(self, plugin_id: str) -> None:
        """So that no part of a hook's short timeout goes on loading the bundle."""
        runtime, instance = self._core.runtime, (await self._registry()).require(plugin_id)
        with runtime.trace(instance, "start") as trace:
            try:
                # No plugin can subscribe to a name with a space in it.
                await runtime.run(trace, RunHook(trace.id, "no hook", NULL), timeout="command")
            except HookError as error:
                if error.code != HookCode.NOT_REGISTERED:
                    raise


class Bench:
    """Each method that runs the plugin returns a `Trial`, or with `check` raises its failure."""

    plugin: Plugin

    def __init__(
        self,
        source: PathArg | Script | bytes,
        *,
        app: declarations.App | str | None = None,
        functions: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        config: Mapping[str, Any] | None = None,
        deny: Collection[str] = (),
        commands: Mapping[str, Callable[[Any], Any]] | None = None,
        settings: Mapping[str, Any] | None = None,
        check: bool = True,
    ) -> None:
        self.check = check
        self._app = MockApp(load_app(app) if isinstance(app, str) else app or declarations.App(""))
        for name, outcome in (functions or {}).items():
            self.mock_function(name, outcome)
        self._network = MockNetwork()
        self._notifications: list[Notification] = []
        self._last_logged = 0
        self._delivering = False
        adapters: Adapters = {
            "app": self._app,
            "http_transport": self._network,
            "notifier": self._notifications.append,
            "commands": commands or {},
        }
        with ExitStack() as opened:
            self._root = Path(opened.enter_context(TemporaryDirectory(prefix="hookrun-")))
            # Such an owner delivers nothing until it is asked to, so no post-hook runs unbidden.
            home, overrides = (
                Home(self._root / "home", ""),
                overlaid({**(settings or {})}, _SETTINGS),
            )
            self._owner = OwnerThread(
                Owner(home, overrides, adapters, listen=False, purpose=Purpose.ADMINISTER)
            )
            self._owner.start()
            opened.callback(self._owner.close)
            self._host: Api[Blocking] = Api(self._owner)
            self._tenant = self._host if tenant is None else self._host.tenant(tenant)
            self._workers = _Workers(self._owner, None, tenant)
            self.plugin = install_for_development(self._tenant, source, deny)
            if config:
                self.configure(config)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def configure(self, values: Mapping[str, Any]) -> None:
        self.plugin = self._tenant.plugins.configure(self.plugin.id, dict(values))

    def mock_http(
        self,
        pattern: str,
        body: str | bytes = b"",
        *,
        json: Any = UNSET,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        method: str | None = None,
    ) -> None:
        """Answer the URLs that match, `*` standing for anything. The latest mock wins."""
        named = {name.lower(): value for name, value in (headers or {}).items()}
        if json is not UNSET:
            body, named = dumps(json), {"content-type": "application/json", **named}
        data, method = body.encode() if isinstance(body, str) else body, method and method.upper()
        self._network.mocks.append(
            Mock(pattern=pattern, method=method, status=status, headers=named, body=data)
        )

    def mock_function(self, name: str, outcome: Any) -> None:
        """Replace one of the application's functions with a result, an exception or a function."""
        self._app.mock(name, outcome)

    def run(
        self, hook: declarations.Hook[Any, Any] | str, value: Any = UNSET, *, context: object = None
    ) -> Trial:
        """One of the application's hooks. With no `value`, a sample is made from its type."""
        own = self._app.own_hook(hook)

        def act(run: _Run) -> None:
            self._require_runnable(own.name)
            self._workers.start(self.plugin.id)
            given = sample_of(own.input) if value is UNSET else value
            run.value = self._tenant.run(own, given, context=context).value
            run.result = _as_json(own, run.value)

        return self._try_subscription(own.name, act)

    def emit(self, event: declarations.Event[Any] | str, payload: Any = UNSET) -> Trial:
        """One attempt at one of the application's events."""
        own = self._app.own_event(event)

        def act(run: _Run) -> None:
            self._require_runnable(own.name)
            emitted = self._tenant.emit(own, sample_of(own.input) if payload is UNSET else payload)
            self._tenant.deliveries.drain()
            for delivery in map(self._tenant.deliveries.get, emitted.deliveries):
                if error := delivery.last_error:
                    raise HookError(error.code, error.message, plugin_id=self.plugin.id)

        return self._try_subscription(own.name, act)

    def before_create(self, url: str = SAMPLE_URL, **facts: Any) -> Trial:
        """`facts` are keywords of `create`, but `metadata` is the plugin's own."""

        def act(run: _Run) -> None:
            task = self._host.create([url], task_id=run.task_id, **self._facts(run, facts))
            run.effects = self._effects(task, self._step(run).effects)

        return self._try_hook("beforeCreate", act)

    def before_finalize(
        self, name: str = SAMPLE_NAME, content: Content = _SAMPLE_CONTENT, **facts: Any
    ) -> Trial:
        """`content` is bytes, or a file or folder to copy. `facts` are keywords of `finalize`."""

        def act(run: _Run) -> None:
            self._stop_delivering()
            task = self._finalize(run, name, content, facts)
            run.effects = self._effects(task, self._step(run).effects)

        return self._try_hook("beforeFinalize", act)

    def after_complete(
        self, name: str = SAMPLE_NAME, content: Content = _SAMPLE_CONTENT, **facts: Any
    ) -> Trial:
        """As for a real download, the plugin's own `beforeFinalize` runs first."""

        def act(run: _Run) -> None:
            self._forget_deliveries()
            self._finalize(run, name, content, facts)
            self._deliver(run)

        return self._try_hook("afterComplete", act)

    def on_error(
        self, name: str = SAMPLE_NAME, content: Content = _SAMPLE_CONTENT, **facts: Any
    ) -> Trial:
        """`facts` are keywords of `fail`, such as `code` and `message`."""

        def act(run: _Run) -> None:
            self._forget_deliveries()
            path = _lay_out(run.save_dir, name, content)
            self._host.fail(run.task_id, path=path, **self._facts(run, facts))
            try:
                self._deliver(run)
            finally:
                task = self._host.tasks.get(run.task_id)
                if task.file_path != str(path):
                    run.effects = self._effects(task, {"file_path": task.file_path})

        return self._try_hook("onError", act)

    def call(self, command: str, args: Any = None) -> Trial:
        """The plugin's id may be left off the command's."""
        plugin = self.plugin
        command_id = command if command in plugin.commands else f"{plugin.id}.{command}"
        self._require_declared(command_id, plugin.commands, command)

        def act(run: _Run) -> None:
            run.result = self._tenant.call(command_id, args)

        return self._try(command_id, act)

    def _require_declared(self, entry: str, declared: Collection[str], given: str) -> None:
        if entry not in declared:
            known = ", ".join([*self.plugin.hooks, *self.plugin.commands]) or "nothing"
            advice = f"its manifest does not declare {given!r}. It declares: {known}."
            raise HookError(HostCode.INVALID_ARGUMENT, advice, plugin_id=self.plugin.id)

    def _require_runnable(self, entry: str) -> None:
        if problem := self.plugin.problem:
            why = f"{entry} was not run: {problem.message}"
            raise HookError(HookCode.NOT_RUN, why, plugin_id=self.plugin.id)

    def _try_subscription(self, name: str, act: Callable[[_Run], None]) -> Trial:
        if name not in self.plugin.subscriptions:
            known = ", ".join(self.plugin.subscriptions) or "nothing"
            advice = f'it never calls on("{name}"). It handles: {known}.'
            raise HookError(HostCode.INVALID_ARGUMENT, advice, plugin_id=self.plugin.id)
        return self._try(name, act)

    def _try_hook(self, hook: Hook, act: Callable[[_Run], None]) -> Trial:
        self._require_declared(hook, self.plugin.hooks, hook)
        return self._try(hook, act)

    def _try(self, entry: str, act: Callable[[_Run], None]) -> Trial:
        run, failure = _Run(entry, Path(mkdtemp(prefix="downloads-", dir=self._root))), None
        self._app.calls.clear()
        try:
            act(run)
        except HookError as error:
            if error.plugin_id is None:
                raise
            failure = error
        logs, requests, notifications = self._take_traces()
        trial = Trial(
            plugin_id=self.plugin.id,
            entry=entry,
            error=explained(failure, logs) if failure else None,
            effects=run.effects,
            result=run.result,
            logs=[each for each in logs if not is_bookkeeping(each)],
            requests=requests,
            notifications=notifications,
            value=run.value,
            calls=self._app.calls.copy(),
        )
        if self.check and trial.error:
            raise trial.error.as_exception(self.plugin.id)
        return trial

    def _take_traces(self) -> tuple[list[LogEntry], list[SentRequest], list[Notification]]:
        """What the plugin has logged, sent and shown since this was last asked."""
        logs = self._tenant.logs.list(self.plugin.id, after=self._last_logged, limit=_EVERY_ENTRY)
        self._last_logged = logs[-1].id if logs else self._last_logged
        traces = logs, self._network.sent.copy(), self._notifications.copy()
        self._network.sent.clear()
        self._notifications.clear()
        return traces

    def _facts(self, run: _Run, given: dict[str, Any]) -> dict[str, Any]:
        own = given.get("metadata")
        return {**given, "save_dir": run.save_dir, "metadata": own and {self.plugin.id: own}}

    def _finalize(self, run: _Run, name: str, content: Content, facts: dict[str, Any]) -> Task:
        path = _lay_out(run.save_dir, name, content)
        return self._host.finalize(run.task_id, path, **self._facts(run, facts))

    def _step(self, run: _Run) -> Step:
        """The hook's turn, which raises unless it succeeded."""
        timeline = self._host.tasks.timeline(run.task_id)
        step = next(step for step in timeline.steps if step.entry == run.entry)
        if step.reason:
            why = f"{run.entry} was not run: {step.why_skipped}"
            raise HookError(HookCode.NOT_RUN, why, plugin_id=self.plugin.id)
        if step.error_code:
            raise HookError(step.error_code, step.error_message or "", plugin_id=self.plugin.id)
        return step

    def _effects(self, task: Task, changed: dict[str, Any]) -> dict[str, Any]:
        """The task's own account of the values is masked, so they come from the task."""
        values = task.to_dict() | {
            "headers": dict(task.headers),
            "metadata": task.metadata.get(self.plugin.id, {}),
            "file_path": task.file_path and os.path.relpath(task.file_path, task.save_dir),
        }
        return {name: values.get(name, shown) for name, shown in changed.items()}

    def _deliver(self, run: _Run) -> None:
        self._take_traces()
        self._delivering = True
        self._host.deliveries.drain()
        self._step(run)

    def _stop_delivering(self) -> None:
        if self._delivering:
            self._owner.close()
            self._owner.start()
            self._delivering = False

    def _forget_deliveries(self) -> None:
        """Those that a trial of `beforeFinalize` left waiting."""
        self._stop_delivering()
        if self._host.deliveries.summary().pending:
            self._host.plugins.disable(self.plugin.id)
            self._host.plugins.enable(self.plugin.id)


def _as_json(hook: declarations.Hook[Any, Any], value: Any) -> Any:
    shape = hook.returns or hook.input
    if hook.rules.mode == "collect":
        return [loads(shape.json_of("value", each)) for each in value]
    return None if value is None else loads(shape.json_of("value", value))


def _lay_out(save_dir: Path, name: str, content: Content) -> Path:
    path = save_dir / name
    try:
        admit_filename(name)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif os.path.isdir(content):
            shutil.copytree(content, path, symlinks=True)
        else:
            shutil.copyfile(content, path)
    except (OSError, ValueError) as error:
        raise HookError(HostCode.INVALID_ARGUMENT, f"Cannot make the sample: {error}") from error
    return path

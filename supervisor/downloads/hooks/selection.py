"""Which plugins a download's hook concerns, and why it passes over the others."""

from collections import defaultdict
from collections.abc import Collection

from hookrun.protocol.dto import TaskType
from hookrun.protocol.hosts import Target
from hookrun.protocol.timeline import SkipReason, Step
from hookrun.supervisor.downloads.hooks.steps import skipped
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.registry import Snapshot


def candidates(snapshot: Snapshot, hook: str, task_type: str) -> list[Instance]:
    """For any hook but `beforeCreate`, which also looks at the URL."""
    return snapshot.derived(_selected_by, hook, f"onTaskType:{task_type}")


def resolvers(snapshot: Snapshot, target: Target) -> list[Instance]:
    chain, by_host = snapshot.derived(_resolvers_by_host, target.scheme)
    likely = sorted(by_host.get(target.host, []) + by_host.get(None, []))
    return [chain[at] for at in likely if chain[at].may_reach(target)]


def passed_over(
    snapshot: Snapshot,
    chosen: Collection[Instance],
    hook: str,
    task_type: TaskType,
    at: int,
    scheme: str | None = None,
) -> list[Step]:
    """A step for each plugin that declares `hook` and is no candidate for it."""
    asked = set(chosen)
    return [
        skipped(each.plugin, hook, _why_not(each.plugin, hook, task_type, scheme), at)
        for each in sorted(snapshot.declaring(hook), key=lambda each: each.id)
        if each not in asked
    ]


def _selected_by(snapshot: Snapshot, hook: str, *events: str) -> list[Instance]:
    declaring = snapshot.declaring(hook)
    return [each for each in declaring if each.plugin.runnable and _wants(each.plugin, *events)]


def _wants(plugin: InstalledPlugin, *events: str) -> bool:
    return not {"*", *events}.isdisjoint(plugin.manifest.activation_events)


def _resolvers_by_host(
    snapshot: Snapshot, scheme: str
) -> tuple[list[Instance], dict[str | None, list[int]]]:
    """The chain, and by host the places in it of those whose patterns could match."""
    chain = _selected_by(snapshot, "beforeCreate", "onTaskType:http", f"onProtocol:{scheme}")
    by_host = defaultdict(list)
    for position, instance in enumerate(chain):
        for host in instance.declared_hosts.exact_hosts or [None]:
            by_host[host].append(position)
    return chain, by_host


def _why_not(
    plugin: InstalledPlugin, hook: str, task_type: TaskType, scheme: str | None
) -> SkipReason:
    if plugin.quarantined:
        return "quarantined"
    if not plugin.enabled:
        return "disabled"
    if not plugin.runnable:
        return "permission_revoked"
    if hook != "beforeCreate":
        return "task_type"
    if task_type != "http" or scheme not in ("http", "https"):
        return "not_http"
    return "hosts" if _wants(plugin, "onTaskType:http", f"onProtocol:{scheme}") else "task_type"

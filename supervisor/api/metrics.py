"""A home's figures in Prometheus's text format. They come from its files, so they need no owner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Final, get_args

from prometheus_client import CollectorRegistry, Metric, generate_latest

from hookrun.journal.store.delivery_reports import summarize
from hookrun.journal.store.finalize import finalize_figures
from hookrun.journal.store.invocations import invocation_figures
from hookrun.journal.store.lock import home_owner
from hookrun.journal.store.tasks import count_tasks
from hookrun.journal.store.tenants import dead_letters_by_tenant
from hookrun.protocol.tasks import Status
from hookrun.supervisor.api.status import inbox_backlog, list_workers
from hookrun.supervisor.api.view import View

# Records of calls are pruned, so their figures are gauges over this many seconds, not counters.
WINDOW: Final = 300

_Samples = Iterable[tuple[Mapping[str, str], float]]
# A field of `DeliveryCounts`: its metric, the metric's type, and its help.
_DELIVERIES: Final = {
    "pending": ("deliveries_pending", "gauge", "Deliveries that wait for an attempt."),
    "delivering": ("deliveries_delivering", "gauge", "Deliveries that are being attempted."),
    "retrying": ("deliveries_retrying", "gauge", "Pending deliveries that have failed before."),
    "dead_letters": ("dead_letters", "gauge", "Dead letters that can be replayed."),
    "active_bytes": ("deliveries_active_bytes", "gauge", "The size of unsettled deliveries."),
    "delivered": ("deliveries_delivered", "counter", "Deliveries that succeeded."),
    "dead_lettered": ("deliveries_dead_lettered", "counter", "Deliveries that were given up."),
    "rejected": ("deliveries_rejected", "counter", "Deliveries that a full queue refused."),
    "attempts": ("delivery_attempts", "counter", "Attempts, retries included."),
}


def render_metrics(view: View) -> str:
    registry = CollectorRegistry()
    registry.register(_Figures(view))  # type: ignore[arg-type, unused-ignore]
    return generate_latest(registry).decode()


class _Figures:
    def __init__(self, view: View) -> None:
        self._view = view
        self._now = view.now_ms()

    def collect(self) -> Iterator[Metric]:
        yield from self._host()
        yield from self._deliveries()
        yield from self._invocations()
        yield from self._finalizes()

    def _host(self) -> Iterator[Metric]:
        view = self._view
        owned = home_owner(view.home.root) is not None
        yield _metric("up", "Whether the home has an owner.", [({}, owned)])
        workers = view.ask(list_workers) or []
        yield _metric("workers", "Plugins' processes.", [({}, sum(bool(w.pid) for w in workers))])
        # A plugin may have several workers and tenants, and Prometheus refuses a repeated series.
        waiting = Counter[str]()
        for worker in workers:
            waiting[worker.plugin_id] += worker.queued
        queued = [({"plugin": plugin_id}, calls) for plugin_id, calls in waiting.items()]
        yield _metric("lane_queued", "Calls that wait for a plugin.", queued)
        tasks = count_tasks(view.db)
        by_status = [({"status": status}, tasks.get(status, 0)) for status in get_args(Status)]
        yield _metric("tasks", "Stored tasks.", by_status)
        inbox = inbox_backlog(view).counts
        reports = [({"state": "waiting"}, inbox.waiting), ({"state": "failed"}, inbox.failed)]
        yield _metric("reports", "Downloaders' reports that are not settled.", reports)

    def _deliveries(self) -> Iterator[Metric]:
        summary = summarize(self._view.db)
        for field, (name, kind, meaning) in _DELIVERIES.items():
            samples = [({"plugin": p.plugin_id}, getattr(p, field)) for p in summary.plugins]
            yield _metric(name, meaning, samples, kind)
        dead = sum(dead_letters_by_tenant(self._view.db).values())
        yield _metric("tenant_dead_letters", "Dead letters of all named tenants.", [({}, dead)])
        paused = [({"plugin": p.plugin_id}, p.paused_until is not None) for p in summary.plugins]
        yield _metric("delivery_breaker_open", "Whether deliveries are paused.", paused)
        age = max(0, self._now - (summary.oldest_pending_at or self._now)) / 1000
        yield _metric("oldest_pending_seconds", "The oldest pending delivery's age.", [({}, age)])

    def _invocations(self) -> Iterator[Metric]:
        groups = invocation_figures(self._view.db, self._now - WINDOW * 1000)
        named = [
            ({"plugin": group.plugin_id, "entry": group.entry, "outcome": group.outcome}, group)
            for group in groups
        ]
        calls = f"hook and command calls in the last {WINDOW} s, delivery attempts included."
        yield _metric("recent_calls", f"The {calls}", [(labels, g.calls) for labels, g in named])
        means = [
            (labels | {"stage": stage}, getattr(group, f"{stage}_ms") / 1000)
            for labels, group in named
            for stage in ("queue", "activation", "run", "duration")
        ]
        yield _metric("recent_call_mean_seconds", f"The mean time of {calls}", means)
        longest = [(labels, group.longest_ms / 1000) for labels, group in named]
        yield _metric("recent_call_max_seconds", f"The longest of the {calls}", longest)

    def _finalizes(self) -> Iterator[Metric]:
        by_state = [({"state": s}, count) for s, count in finalize_figures(self._view.db).items()]
        yield _metric("journal_entries", "Rows of the finalize journal.", by_state)


def _metric(name: str, meaning: str, samples: _Samples, kind: str = "gauge") -> Metric:
    metric = Metric(f"hookrun_{name}", meaning, kind)
    for labels, value in samples:
        metric.add_sample(metric.name + "_total" * (kind == "counter"), dict(labels), value)
    return metric

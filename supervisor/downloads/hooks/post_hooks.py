"""`afterComplete` and `onError`: the events of a task's end."""

import os
from functools import partial
from typing import Any, Final

import msgspec

from hookrun.journal.store.deliveries import FILE_PERMISSIONS
from hookrun.journal.store.delivery_admission import NewEvent
from hookrun.journal.store.delivery_claims import LeasedDelivery
from hookrun.journal.store.delivery_replay import DeadLetter
from hookrun.journal.store.reports import is_reported
from hookrun.journal.store.store import Store
from hookrun.journal.store.tasks import get_task
from hookrun.protocol.dto import (
    INPUT_TYPES,
    DeliveryEnvelope,
    PostHook,
    PostHookEvent,
    TaskSnapshot,
)
from hookrun.protocol.messages import RunHook
from hookrun.protocol.tasks import Task
from hookrun.supervisor.downloads.files.fs_task import TaskFile
from hookrun.supervisor.downloads.hooks.selection import candidates
from hookrun.supervisor.events.spec import EventSpec, Send
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Snapshot
from hookrun.supervisor.runtime.runtime import Runtime

HOOK_OF: Final[dict[str, PostHook]] = {"completed": "afterComplete", "error": "onError"}

_canonical: Final = msgspec.json.Encoder(order="sorted").encode
_read_snapshot: Final = msgspec.json.Decoder(TaskSnapshot).decode
_read_metadata: Final = msgspec.json.Decoder(dict[str, Any]).decode


def ending_of(task: Task, now_ms: int) -> NewEvent:
    body: bytes | None
    try:
        # Through JSON: decoding validates, and replay starts from these same bytes.
        _read_snapshot(body := _canonical(task.snapshot()))
    except ValueError:
        body = None
    return NewEvent(
        name=HOOK_OF[task.status],
        topic=task.type,
        occurred_at=now_ms if task.finished_at is None else task.finished_at,
        body=body,
        subject={
            "kind": task.status,
            "task_id": task.id,
            "file_path": None if task.file_path is None else os.fsencode(task.file_path),
            "error": msgspec.json.encode(task.error.to_dict()) if task.error else None,
        },
    )


class PostHookSpec(EventSpec):
    def __init__(self, name: PostHook, runtime: Runtime, store: Store) -> None:
        self.name = name
        self._read_event = msgspec.json.Decoder(INPUT_TYPES[name]).decode
        self._runtime = runtime
        self._store = store

    def concerned(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        return snapshot.declaring(self.name)

    def subscribers(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        return candidates(snapshot, self.name, topic)

    def topic(self, letter: DeadLetter, body: bytes) -> str:
        return _read_snapshot(body).type

    def payload(self, body: bytes, delivery: DeliveryEnvelope) -> bytes:
        task = _read_snapshot(body)
        error = task.error if task.status == "error" else None
        return _canonical(
            PostHookEvent(task=task, file_path=task.file_path, delivery=delivery, error=error)
        )

    def prepare(self, row: LeasedDelivery, instance: Instance, permissions: frozenset[str]) -> Send:
        event, metadata = self._read_event(row.payload), _read_metadata(row.metadata)
        if not isinstance(event, PostHookEvent) or event.delivery.id != row.id:
            raise ValueError("the payload is another delivery's")
        if row.task_created_at != event.task.created_at:
            metadata = {}  # Its task was removed, and the id may be another's by now.
        message = RunHook("unsent", self.name, msgspec.Raw(row.payload), metadata, is_event=True)
        return partial(self._send, instance, message, event, permissions)

    async def _send(
        self,
        instance: Instance,
        message: RunHook,
        event: PostHookEvent,
        permissions: frozenset[str],
    ) -> None:
        file = await self._file_of(event, permissions)
        with self._runtime.trace(instance, self.name, event.task.id) as trace:
            message = msgspec.structs.replace(message, invocation_id=trace.id)
            await self._runtime.run(
                trace, message, timeout="post_hook", scope=file, ceiling=permissions
            )

    async def _file_of(self, event: PostHookEvent, permissions: frozenset[str]) -> TaskFile | None:
        if permissions.isdisjoint(FILE_PERMISSIONS):
            return None
        # The task's row has the path's exact bytes, and follows a rename. It may be gone,
        # and its id another task's by now.
        task = await self._store.read(get_task, event.task.id)
        at = partial(TaskFile, resolved=await self._store.read(is_reported, event.task.id))
        if task and task.file_path and task.created_at == event.task.created_at:
            return at(task.file_path, task.save_dir)
        return at(event.file_path, event.task.save_dir) if event.file_path else None

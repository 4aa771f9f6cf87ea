"""How deliveries come to be: with the end of a task, or as a queued command."""

from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hookrun.journal.store.deliveries import (
    Recipient,
    delivery_id,
    insert_delivery,
    make_dead_letters,
)
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.journal.store.delivery_quotas import exhausted_quota
from hookrun.journal.store.delivery_reports import require_delivery
from hookrun.journal.store.delivery_tombstones import record_rejection
from hookrun.journal.store.occurrences import insert_command, insert_ending
from hookrun.journal.store.tasks import SaveTask, get_task
from hookrun.journal.writer.operation import Database, WriteOperation
from hookrun.protocol.codes import HostCode, PostCode, Reason
from hookrun.protocol.deliveries import Delivery
from hookrun.protocol.dto import DeliveryEnvelope, PostHook, PostHookEvent, TaskSnapshot
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice, Task

HOOK_OF: Final[dict[str, PostHook]] = {"completed": "afterComplete", "error": "onError"}

canonical: Final = msgspec.json.Encoder(order="sorted").encode
read_snapshot: Final = msgspec.json.Decoder(TaskSnapshot).decode


def event_payload(task: TaskSnapshot, id: str, occurrence_id: str, occurred_at: int) -> bytes:
    envelope = DeliveryEnvelope(id=id, occurrence_id=occurrence_id, occurred_at=occurred_at)
    error = task.error if task.status == "error" else None
    return canonical(
        PostHookEvent(task=task, file_path=task.file_path, delivery=envelope, error=error)
    )


def queue_is_full(quota: str) -> str:
    return f"its queue is full (delivery.{quota}); `hookctl deliveries list` shows what is waiting"


class EndTask(Struct, frozen=True, kw_only=True):
    """The terminal transaction: the task, its occurrence, and for each recipient either a
    delivery or a tombstone count. Returns the task as stored."""

    task: Task
    recipients: tuple[Recipient, ...]
    also: WriteOperation[object] | None = None
    now_ms: int
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Task:
        task = self.task
        stored = get_task(db, task.id)
        repeated = stored if stored and stored.status == "completed" else None
        if repeated and (task.status, task.file_path) != ("completed", repeated.file_path):
            raise HookError(
                HostCode.TASK_CONFLICT,
                f"Task {task.id!r} has already completed. Use a new id for new work.",
                task_id=task.id,
            )
        if not repeated:
            task = replace(task, warnings=[*task.warnings, *self._admit(db)])
            SaveTask(task).apply(db)
        if self.also:
            self.also.apply(db)
        return repeated or task

    def _admit(self, db: Database) -> list[Notice]:
        task, now = self.task, self.now_ms
        hook = HOOK_OF[task.status]
        at = now if task.finished_at is None else task.finished_at
        body: bytes | None
        try:
            # Through JSON: decoding validates, and replay starts from these same bytes.
            body = canonical(task.snapshot())
            snapshot = read_snapshot(body)
        except ValueError:
            body = snapshot = None
        seq, occurrence_id = insert_ending(db, task, at, body)
        notices = []
        for recipient in self.recipients:
            plugin_id, id = recipient.plugin_id, delivery_id(occurrence_id, hook, recipient)
            if snapshot is None:
                insert_delivery(db, id, seq, hook, recipient, b"", now)
                make_dead_letters(db, "id = :id", {"id": id}, Reason.MALFORMED, now, self.policy)
                message = f"{hook} was not called: the task is past the limits of a hook's context"
                notices.append(
                    Notice(code=PostCode.PERMANENT, message=message, plugin_id=plugin_id)
                )
                continue
            payload = event_payload(snapshot, id, occurrence_id, at)
            if quota := exhausted_quota(db, self.policy, plugin_id, len(payload)):
                record_rejection(db, plugin_id, hook, occurrence_id, now)
                message = f"{hook} will not be called: {queue_is_full(quota)}"
                code = PostCode.ADMISSION_REJECTED
                notices.append(Notice(code=code, message=message, plugin_id=plugin_id))
            else:
                insert_delivery(db, id, seq, hook, recipient, payload, now)
        return notices


def enqueued_under(db: Database, command_id: str, key: str | None) -> Delivery | None:
    found = db.execute(
        """SELECT d.id FROM occurrences AS o JOIN deliveries AS d ON d.occurrence = o.seq
           WHERE command_id = ? AND key = ? ORDER BY replayed_as IS NOT NULL""",
        [command_id, key],
    ).fetchone()
    return require_delivery(db, found[0]) if found else None


class EnqueueCommand(Struct, frozen=True, kw_only=True):
    """A key seen before returns its delivery. A full queue refuses: the caller is there to hear."""

    command_id: str
    args: bytes
    key: str | None
    recipient: Recipient
    now_ms: int
    policy: DeliveryPolicy

    def apply(self, db: Database) -> Delivery:
        if earlier := enqueued_under(db, self.command_id, self.key):
            return earlier
        plugin_id, size = self.recipient.plugin_id, len(self.args)
        if quota := exhausted_quota(db, self.policy, plugin_id, size, kept_bytes=size):
            raise HookError(
                PostCode.ADMISSION_REJECTED,
                f"nothing was queued: {queue_is_full(quota)}",
                plugin_id=plugin_id,
                details={"reason": str(Reason.QUEUE_CAPACITY), "quota": quota},
            )
        seq, occurrence_id = insert_command(db, self.command_id, self.key, self.args, self.now_ms)
        id = delivery_id(occurrence_id, "command", self.recipient)
        insert_delivery(db, id, seq, "command", self.recipient, self.args, self.now_ms)
        return require_delivery(db, id)

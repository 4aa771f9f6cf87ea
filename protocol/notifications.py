"""What an application's notifier is handed."""

from hookrun.protocol.calls.notify import Icon, Urgency
from hookrun.protocol.records import Record


class Notification(Record, frozen=True, kw_only=True):
    """The title and the body are a plugin's text: show them as text, never as markup."""

    plugin_id: str
    task_id: str | None
    # It replaces the plugin's last one with the same id; None is an id like any other.
    id: str | None
    title: str
    body: str
    icon: Icon | None
    urgency: Urgency

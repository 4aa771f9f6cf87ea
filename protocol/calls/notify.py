"""Notifications for the user.

notify.show    Show
"""

from typing import Literal

from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Dto
from hookrun.protocol.records import Record

# The published types lack "warning", but published plugins send it.
Icon = Literal["info", "success", "warning", "error"]
Urgency = Literal["low", "normal", "critical"]


class Show(Dto, frozen=True, kw_only=True):
    title: str
    body: str
    id: str | None = None
    icon: Icon | None = None
    urgency: Urgency = "normal"

    def __post_init__(self) -> None:
        check_text("title", self.title)
        check_text("body", self.body)
        check_text("id", self.id)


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

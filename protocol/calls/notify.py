"""Notifications for the user.

notify.show    Notification
"""

from typing import Literal

from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Dto


class Notification(Dto, frozen=True, kw_only=True):
    title: str
    body: str
    # It replaces the plugin's last one with the same id; None is an id like any other.
    id: str | None = None
    # The published types lack "warning", but published plugins send it.
    icon: Literal["info", "success", "warning", "error"] | None = None
    urgency: Literal["low", "normal", "critical"] = "normal"

    def __post_init__(self) -> None:
        check_text("title", self.title)
        check_text("body", self.body)
        check_text("id", self.id)

"""Notifications for the user.

notify.show    Show
"""

from typing import Literal

from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Dto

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

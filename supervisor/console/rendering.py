"""Templates, and how values read in them. Whatever is not a template's own markup stays text."""

import hashlib
import json
import re
import time
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any, Final, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.filesize import decimal

from hookrun.supervisor import Task, mask_text, printable

_LINE: Final = re.compile(r"[^\n\t]+")
_NOT_ASCII: Final = re.compile(r"[^\0-~]")
# How the runtime begins the message of a plugin that threw.
_PLACE_OF_FAILURE: Final = re.compile(r"\A\S+ failed( at \S+)?: ")
_UNITS: Final = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


class Asset(NamedTuple):
    content: bytes
    media_type: str
    version: str


def _asset(name: str, media_type: str) -> Asset:
    content = (files(__package__) / "static" / name).read_bytes()
    return Asset(content, media_type, hashlib.sha256(content).hexdigest()[:12])


ASSETS: Final = {
    name: _asset(name, media_type)
    for name, media_type in {
        "console.css": "text/css",
        "console.js": "text/javascript",
        "icon.svg": "image/svg+xml",
    }.items()
}


def render(template: str, values: dict[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(values)


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def as_json(value: object, indent: int | None = 2) -> str:
    """What would not show is escaped as JSON does it, so the text can be edited and sent back."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return _NOT_ASCII.sub(lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text)


def task_name(task: Task) -> str:
    """A folder in a library is given with its parent, since "Season 01" alone says little."""
    place = PurePosixPath(task.file_path or "/")
    filed = task.status == "completed" and not place.is_relative_to(task.save_dir)
    parent = f"{place.parent.name}/" if filed and task.file_count > 1 else ""
    return printable(parent + (task.snapshot().name or task.id))


def _shown(value: object) -> object:
    """Marks that reorder text, and a file name's undecodable bytes, are spelt out."""
    if value is None:
        return ""
    if isinstance(value, Markup):
        return value
    return _LINE.sub(lambda line: printable(line[0]), str(value))


def _moment(unix_ms: int, style: str = "%Y-%m-%d %H:%M:%S", text: str | None = None) -> Markup:
    """In UTC. The script turns it into the reader's own time."""
    at = datetime.fromtimestamp(unix_ms / 1000, UTC)
    element = Markup('<time datetime="{}" data-style="{}">{}</time>')
    return element.format(at.isoformat(), "" if text else style, text or f"{at:{style}} UTC")


def _ago(unix_ms: int) -> Markup:
    seconds = time.time() - unix_ms / 1000
    for length, unit in _UNITS:
        if number := int(abs(seconds) / length):
            span = counted(number, unit)
            return _moment(unix_ms, text=f"{span} ago" if seconds > 0 else f"in {span}")
    return _moment(unix_ms, text="just now" if seconds > -1 else "within a minute")


def _took(ms: float) -> str:
    return f"{ms:.1f} ms" if ms < 1000 else f"{ms / 1000:,.1f} s"


def _prose(message: str) -> Markup:
    """A message of ours, with its `commands` set as code."""
    parts = message.split("`") if message.count("`") % 2 == 0 else [message]
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[at % 2].format(_shown(part)) for at, part in enumerate(parts))


_TEMPLATES: Final = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["assets"] = ASSETS
_TEMPLATES.filters.update(
    ago=_ago,
    counted=counted,
    gist=partial(_PLACE_OF_FAILURE.sub, ""),
    json=as_json,
    masked=mask_text,
    moment=_moment,
    number="{:,}".format,
    one_line=printable,
    prose=_prose,
    size=decimal,
    task_name=task_name,
    took=_took,
)

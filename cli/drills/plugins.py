"""The plugins that drills install: a manifest around one of the scripts in `guest`."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from hookrun.cli.drills.case import NOTE_COMMAND


def write_witness(parent: Path, plugin_id: str, version: str = "1.0.0") -> Path:
    return write_plugin(
        parent,
        "witness.js",
        {"id": plugin_id, "version": version},
        permissions=["storage"],
        contributes={
            "hooks": {hook: {"role": "post-process"} for hook in ("afterComplete", "onError")},
            "commands": [{"id": f"{plugin_id}.run", "title": "Run"}],
        },
    )


def guest_source(script: str) -> str:
    return files(__package__).joinpath("guest").joinpath(script).read_text()


def write_plugin(parent: Path, script: str, identity: dict[str, str], **fields: Any) -> Path:
    """The script finds `identity`, an id and a version, in the global `PLUGIN`."""
    manifest = {
        "manifestVersion": 1,
        "name": identity["id"],
        "description": "Part of a crash drill.",
        "categories": ["post-action"],
        "engines": {"motrix": ">=2.0.0 <3.0.0"},
        "main": "plugin.js",
        "hostPermissions": ["https://example.org/*"],
        "invokesCommands": [NOTE_COMMAND],
        "activationEvents": ["onTaskType:http"],
        **identity,
        **fields,
    }
    source = guest_source(script)
    folder = parent / "{id}-{version}".format_map(identity)
    folder.mkdir(exist_ok=True)
    (folder / "motrix-plugin.json").write_text(json.dumps(manifest))
    (folder / "plugin.js").write_text(f"globalThis.PLUGIN = {json.dumps(identity)};\n{source}")
    return folder

"""Plugin folders for tests."""

import json

_ROLE_CATEGORIES = ["site-resolver", "post-action", "integration"]
_SDK = (
    "import {hooks, commands, lifecycle, log, i18n, config, app, crypto, http, fs, storage, notify,"
    ' ffmpeg, plan, releases, archives} from "motrix:plugin-api";'
)


def write_plugin(parent, plugin_id, source, *, hooks=None, commands=(), files=None, **manifest):
    """Write `parent/plugin_id`, with the whole SDK imported on the first line of `source`.

    `hooks` maps a hook to its role. A command is its short name, or an entry whose `id` is one.
    Other keywords are manifest fields, spelt as in the manifest.
    """
    entries = [{"id": each} if isinstance(each, str) else each for each in commands]
    contributes = {
        "hooks": {hook: {"role": role} for hook, role in (hooks or {}).items()},
        "commands": [{"title": "A command", **e, "id": f"{plugin_id}.{e['id']}"} for e in entries],
        **manifest.pop("contributes", {}),
    }
    task_types = ["http", "ftp", "bt", "magnet", "metalink"]
    fields = {
        "manifestVersion": 1,
        "id": plugin_id,
        "name": plugin_id,
        "description": "",
        "version": "1.0.0",
        "categories": _ROLE_CATEGORIES,
        "engines": {"motrix": ">=2.0.0 <3.0.0"},
        "main": "dist/plugin.js",
        "permissions": [],
        "hostPermissions": ["<all_urls>"],
        "activationEvents": [f"onTaskType:{task_type}" for task_type in task_types],
        "contributes": contributes,
        **manifest,
    }
    bundle = source if "motrix:plugin-api" in source else _SDK + source
    folder = parent / plugin_id
    contents = {"motrix-plugin.json": json.dumps(fields), "dist/plugin.js": bundle, **(files or {})}
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


async def install(host, parent, plugin_id, source, **options):
    return await host.plugins.install(
        write_plugin(parent, plugin_id, source, **options), approve=True
    )

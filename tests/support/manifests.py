"""Manifest documents for tests of the manifest rules."""

import copy
import json

from hookrun.protocol.manifest.parse import manifest_problems

ABSENT = object()
HOST_VERSION = "2.4.0"

# Uses every field, and draws no warning.
FULL = {
    "$schema": "./schema.json",
    "manifestVersion": 1,
    "id": "acme.sorter",
    "name": "%name%",
    "version": "1.2.3",
    "description": "Sorts downloads",
    "author": "Acme",
    "homepage": "https://acme.example/",
    "repository": "https://acme.example/sorter.git",
    "license": "MIT",
    "icon": "icon.png",
    "categories": ["site-resolver", "post-action"],
    "keywords": ["sort"],
    "engines": {"motrix": ">=2.0.0 <3.0.0", "ffmpeg": ">=6"},
    "main": "dist/plugin.js",
    "requestedHeapMB": 48,
    "permissions": ["metadata"],
    "optionalPermissions": ["notify"],
    "hostPermissions": ["https://*.acme.example/*"],
    "invokesCommands": ["acme.other.run"],
    "activationEvents": ["onTaskType:http"],
    "contributes": {
        "hooks": {"beforeCreate": {"role": "resolve"}, "onError": {"role": "audit"}},
        "commands": [
            {
                "id": "acme.sorter.preview",
                "title": "%preview%",
                "icon": "eye",
                "public": True,
                "argsSchema": {"type": "string"},
                "resultSchema": {"type": "null"},
            }
        ],
        "configuration": {
            "title": "Sorter",
            "description": "Where things go",
            "schema": {
                "type": "object",
                "required": ["folder"],
                "additionalProperties": False,
                "properties": {
                    "folder": {
                        "type": "string",
                        "title": "%folder.title%",
                        "description": "A name",
                        "default": "Video",
                        "pattern": "^\\w+$",
                        "minLength": 1,
                        "maxLength": 9,
                        "secret": False,
                    },
                    "sizes": {"items": {"minimum": 0, "maximum": 9.5, "enum": [1, 2]}},
                },
            },
        },
    },
    "l10n": "locales",
}


def edited(changes):
    """`FULL` with a new value at each dotted path; list indexes are steps too."""
    document = copy.deepcopy(FULL)
    for path, value in changes.items():
        *parents, last = [int(step) if step.isdigit() else step for step in path.split(".")]
        place = document
        for step in parents:
            place = place[step]
        if value is ABSENT:
            del place[last]
        else:
            place[last] = value
    return document


def encoded(changes=None):
    return json.dumps(edited(changes or {}), indent=2, ensure_ascii=False).encode()


def problems(changes, *, builtin=False):
    return manifest_problems(encoded(changes), host_version=HOST_VERSION, builtin=builtin)


def errors(changes, *, builtin=False):
    """Each error as (the code's last part, field)."""
    return [
        (problem.code.removeprefix("plugin.manifest."), problem.field)
        for problem in problems(changes, builtin=builtin)
        if problem.severity == "error"
    ]


def paths(value, prefix=""):
    """The dotted path of everything inside a document, with its value."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{prefix}{step}", item
            yield from paths(item, f"{prefix}{step}.")


def commands(count, **fields):
    return [{"id": f"acme.sorter.c{index}", "title": "C", **fields} for index in range(count)]


def nested_schema(depth, keyword="items"):
    schema = {}
    for _ in range(depth - 1):
        schema = {keyword: {"a": schema} if keyword == "properties" else schema}
    return schema


SETTINGS = "contributes.configuration.schema"
_PUBLIC = {"public": True, "argsSchema": {}, "resultSchema": {}}


def _letters(count):
    return "é" * count


# A path, its inclusive limit, and a function from a size to a value.
LIMITS = [
    ("name", 128, _letters),
    ("name", 128, lambda n: "😀" * n),
    ("description", 512, _letters),
    ("author", 256, _letters),
    ("repository", 512, _letters),
    ("license", 64, _letters),
    ("icon", 256, _letters),
    ("main", 256, _letters),
    ("l10n", 256, _letters),
    ("requestedHeapMB", 64, int),
    ("requestedHeapMB", -32, lambda n: -n),
    ("categories", 8, lambda n: ["site-resolver"] * n),
    ("keywords", 16, lambda n: ["a"] * n),
    ("keywords.0", 32, _letters),
    ("permissions", 32, lambda n: ["http"] * n),
    ("permissions.0", 64, lambda n: "a" * n),
    ("optionalPermissions", 32, lambda n: ["http"] * n),
    ("hostPermissions", 64, lambda n: ["<all_urls>"] * n),
    ("hostPermissions.0", 256, lambda n: "https://a/".ljust(n, "a")),
    ("invokesCommands", 64, lambda n: ["a.b.c"] * n),
    ("invokesCommands.0", 128, lambda n: f"a.{'b' * 99}.".ljust(n, "c")),
    ("invokesCommands.0", 39, lambda n: "a" * n + ".b.c"),
    ("invokesCommands.0", 100, lambda n: f"a.{'b' * n}.c"),
    ("activationEvents", 64, lambda n: ["*"] * n),
    ("activationEvents.0", 128, _letters),
    ("contributes.commands", 64, commands),
    ("contributes.commands", 32, lambda n: commands(n, **_PUBLIC)),
    ("contributes.commands.0.id", 87, lambda n: "acme.sorter." + "c" * n),
    ("contributes.commands.0.title", 128, _letters),
    ("contributes.commands.0.icon", 64, _letters),
    ("contributes.configuration.title", 128, _letters),
    ("contributes.configuration.description", 512, _letters),
    (SETTINGS, 128, lambda n: {"title": "a" * n}),
    (SETTINGS, 512, lambda n: {"description": "a" * n}),
    (SETTINGS, 8, nested_schema),
    (SETTINGS, 8, lambda n: nested_schema(n, "properties")),
    (SETTINGS, 8, lambda n: nested_schema(n, "additionalProperties")),
    (SETTINGS, 128, lambda n: {"properties": {f"p{index}": {} for index in range(n)}}),
    (SETTINGS, 256, lambda n: {"enum": [0] * 100, "items": {"enum": [0] * (n - 100)}}),
    (SETTINGS, 8192, lambda n: {"default": "😀" + "é" * (n - len('{"default":""}') - 2)}),
    ("contributes.commands.0.argsSchema", 8, nested_schema),
    ("contributes.commands.0.resultSchema", 8, nested_schema),
]

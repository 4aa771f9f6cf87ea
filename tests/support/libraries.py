"""A desk with the libraries `tv` and `films`, and a plugin that may use both."""

import json
from contextlib import asynccontextmanager

from support.files import open_desk

PERMISSIONS = ["fs.task.write", "libraries"]


@asynccontextmanager
async def open_libraries(folder, tv=None, **options):
    libraries = {
        "tv": {"path": folder / "tv", "allow_replace": True, **(tv or {})},
        "films": {"path": folder / "films"},
    }
    for library in libraries.values():
        library["path"].mkdir(exist_ok=True)
    async with open_desk(folder, permissions=PERMISSIONS, libraries=libraries, **options) as desk:
        desk.tv, desk.films = (library["path"] for library in libraries.values())
        yield desk


def deciding(decisions):
    """A script that decides on each file as `decisions` has it. Text stands for a path in `tv`."""
    table = {
        name: {"library": "tv", "path": each} if isinstance(each, str) else each
        for name, each in decisions.items()
    }
    return f"""
        const table = {json.dumps(table)}, files = await plan.files();
        const named = files.filter(({{path}}) => table[path]);
        await plan.decide(named.map(({{id, path}}) => ({{file: id, ...table[path]}})));
    """


def pack(desk, files, name="Pack"):
    for path, text in files.items():
        desk.download(f"{name}/{path}", text.encode())
    return desk.downloads / name


def tree(root):
    """Each file's text, and None for each empty folder."""
    return {
        str(path.relative_to(root)): path.read_text() if path.is_file() else None
        for path in root.rglob("*")
        if path.is_file() or not any(path.iterdir())
    }

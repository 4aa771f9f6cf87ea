"""Joins the guest SDK's files into the one module that the engine can import.

The files are ordinary ES modules, so editors and linters understand them, but the binding has no
module loader. They end up sharing one scope: top-level names must be unique, imports cannot be
renamed, and only the export list of `api.js` survives.
"""

import re
from pathlib import Path

_ROOT = Path(__file__).with_name("guest") / "api.js"
_IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"(\.[^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=const|let|class|function|async)", re.MULTILINE)


def link_sdk() -> str:
    """Each file after those it imports."""
    seen: set[Path] = set()

    def link(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        source = path.read_text(encoding="utf-8")
        imported = [link((path.parent / name).resolve()) for name in _IMPORT.findall(source)]
        return "".join(imported) + _EXPORT.sub("", _IMPORT.sub("", source))

    return link(_ROOT.resolve())

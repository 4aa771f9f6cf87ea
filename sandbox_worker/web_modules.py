"""Links the files under `guest/web`, which a worker compiles only when its plugin touches them.

They are ordinary ES modules, read before the worker is confined. Each becomes a function that
returns its exports. What they import from the rest of the SDK is handed to them as one object.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

_GUEST: Final = Path(__file__).with_name("guest")
_IMPORT: Final = re.compile(r'^import \{([^}]*)\} from "(\.[^"]+)";$', re.MULTILINE)
_EXPORT: Final = re.compile(
    r"^export (?=(?:const|let|class|function|async function) (\w+))", re.MULTILINE
)
# Every file of the SDK sees these in place of the globals, which a plugin may replace.
_INTRINSIC: Final = re.compile(r"^export const (?:\{([^}]*)\}|(\w+))", re.MULTILINE)


class WebModules:
    def __init__(self) -> None:
        root = _GUEST / "web"
        self._sources = {
            path.relative_to(root).as_posix(): path.read_text("utf-8")
            for path in root.rglob("*.js")
        }
        lists = [
            *map("".join, _INTRINSIC.findall((_GUEST / "core/intrinsics.js").read_text("utf-8"))),
            *(
                names
                for path in self._sources
                for names, imported in self._imports(path)
                if imported.startswith("../")
            ),
        ]
        self._shared = ",".join(sorted(set(re.findall(r"\w+", " ".join(lists)))))

    def sharing(self) -> str:
        """The SDK's last statement."""
        return f"shareWithWebModules({{{self._shared}}});"

    def link(self, path: str, loaded: list[str]) -> str:
        """A function that evaluates this file, after those of its imports that are not loaded."""
        seen = set(loaded)

        def modules(path: str) -> Iterator[str]:
            if path in seen:
                return
            seen.add(path)
            bindings = ""
            for names, imported in self._imports(path):
                if not imported.startswith("../"):
                    yield from modules(imported)
                    bindings += f'const {{{names}}} = $modules["{imported}"];'
            source = self._sources[path]
            body, exports = _EXPORT.sub("", _IMPORT.sub("", source)), _EXPORT.findall(source)
            yield (
                f'$modules["{path}"] ??= (() => {{{bindings}{body}\n'
                f"return {{{','.join(exports)}}};}})();\n"
            )

        return f'"use strict"; ($modules, {{{self._shared}}}) => {{\n{"".join(modules(path))}}}'

    def _imports(self, path: str) -> Iterator[tuple[str, str]]:
        # They come first, and to search the rest would slow the fork server's start.
        source = self._sources[path]
        head = source[: source.find("\n", source.rfind(' from "'))]
        for names, target in _IMPORT.findall(head):
            yield names, posixpath.normpath(posixpath.join(posixpath.dirname(path), target))

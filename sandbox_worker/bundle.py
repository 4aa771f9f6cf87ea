"""Makes one module of the SDK, and points a bundle's imports of the SDK at it.

The binding calls every module `<input>`, and importing that name finds the first one: the SDK. Text
that merely looks like an import may sit in a string, a template, a comment or a regular expression.
Only a parser can tell, so we ask the engine's: each candidate gets a suffix that is harmless after
a real specifier and a syntax error anywhere else.
"""

import re
from collections.abc import Callable, Sequence
from os.path import normpath
from pathlib import Path

SDK_SPECIFIER = "motrix:plugin-api"
OWN_SPECIFIER = "hookrun"
MODULE_NAME = "<input>"

_SPECIFIER = re.compile(rf"""(?P<quote>["'])(?:{SDK_SPECIFIER}|{OWN_SPECIFIER})(?P=quote)""")
_CANDIDATE = re.compile(
    r"(?:from|import|(?<![\w$.])import[ \t]*\(|\*/|[\r\n])[ \t]*"
    rf"(?P<specifier>{_SPECIFIER.pattern})"
)
# A comment in code. Its line break, backtick or end closes anything else, just before an `@`.
_ONLY_IN_CODE = "/*\n@`@*/"
_ONLY_IN_AN_IMPORT = "with{}" + _ONLY_IN_CODE

_ROOT = Path(__file__).with_name("guest") / "api.js"
_IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"(\.[^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=const|let|class|function|async)", re.MULTILINE)


def link_sdk() -> str:
    """Each file after those it imports.

    The files are ordinary ES modules, so editors and linters understand them, but the binding has
    no module loader. They end up sharing one scope: top-level names must be unique, imports cannot
    be renamed, and only the export list of `api.js` survives.
    """
    seen: set[Path] = set()

    def link(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        source = path.read_text(encoding="utf-8")
        imported = [link(Path(normpath(path.parent / name))) for name in _IMPORT.findall(source)]
        return "".join(imported) + _EXPORT.sub("", _IMPORT.sub("", source))

    return link(Path(normpath(_ROOT)))


def find_imports(source: str, parses: Callable[[str], bool]) -> list[int]:
    """Offsets of the real specifiers. It takes one parse unless some candidate is a decoy."""
    suffixes = {
        found.start("specifier"): _ONLY_IN_CODE if "(" in found[0] else _ONLY_IN_AN_IMPORT
        for found in _CANDIDATE.finditer(source)
    }

    def all_real(offsets: Sequence[int]) -> bool:
        return parses(_replace(source, offsets, suffixes.__getitem__))

    def real(offsets: list[int]) -> list[int]:
        return offsets if all_real(offsets) else without_decoys(offsets)

    def without_decoys(offsets: list[int]) -> list[int]:
        half = len(offsets) // 2
        return real(offsets[:half]) + real(offsets[half:]) if half else []

    candidates = list(suffixes)
    if not candidates or all_real(candidates):
        return candidates
    # A syntax error of the bundle's own is best reported from its untouched text.
    return without_decoys(candidates) if parses(source) else []


def redirect_imports(source: str, offsets: Sequence[int]) -> str:
    return _replace(source, offsets, lambda _: "")


def _replace(source: str, offsets: Sequence[int], suffix: Callable[[int], str]) -> str:
    pieces: list[str] = []
    kept_from = 0
    for offset in offsets:
        if found := _SPECIFIER.match(source, offset):
            # As wide as what it replaces, so that columns in stack traces stay true.
            pieces += (
                source[kept_from:offset],
                f'"{MODULE_NAME}"'.ljust(len(found[0])),
                suffix(offset),
            )
            kept_from = found.end()
    return "".join([*pieces, source[kept_from:]])

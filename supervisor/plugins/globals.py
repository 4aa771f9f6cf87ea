"""Which globals a bundle seems to need that hookrun lacks, or that Motrix does.

It goes by the text, so it is only ever a warning. A name that the bundle defines for itself, or
tests for before it uses it, is not counted.
"""

import re
from typing import Final

# Beside the language's own. Motrix has only the timers and URLs.
NOT_ON_MOTRIX: Final = frozenset(
    """
    AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream
    CountQueuingStrategy Crypto CryptoKey CustomEvent DOMException DecompressionStream ErrorEvent
    Event EventTarget File FormData Headers Intl MessageChannel MessageEvent MessagePort Performance
    ReadableByteStreamController ReadableStream ReadableStreamBYOBReader
    ReadableStreamDefaultController ReadableStreamDefaultReader Request Response SubtleCrypto
    TextDecoder TextDecoderStream TextEncoder TextEncoderStream TransformStream
    TransformStreamDefaultController WritableStream WritableStreamDefaultController
    WritableStreamDefaultWriter atob btoa console crypto fetch navigator performance queueMicrotask
    reportError self structuredClone
    """.split()  # noqa: SIM905
)
# What code written for Node or for a page reaches for.
ABSENT: Final = frozenset(
    """
    BroadcastChannel Buffer Bun DOMParser Deno EventSource FileReader Intl.DisplayNames
    Intl.DurationFormat Intl.Segmenter Temporal URLPattern WebAssembly WebSocket Worker
    XMLHttpRequest caches document global indexedDB localStorage process requestAnimationFrame
    require sessionStorage setImmediate window
    """.split()  # noqa: SIM905
)

_NAMES: Final = NOT_ON_MOTRIX | ABSENT

# Comments and strings are matched only to be passed over. A match that fails is cut short, so that
# no text is read many times. A lookahead is never a last branch, which Python 3.11.2 gets wrong.
_TOKEN: Final = re.compile(
    r"""//[^\n]*+|/\*(?:\*(?!/)|[^*]++)*+(?:\*/)?|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
    r"|(?P<word>[\w$]++(?:\??\.[\w$]++){0,2})(?P<next>\s?[(=,)]?=?)|\\.|\.[\w$]++"
)
_INTRODUCES: Final = frozenset({"typeof", "var", "let", "const", "function", "class", "as"})
# The SDK has a `crypto` too, with none of these.
_WEB_CRYPTO: Final = frozenset({"subtle", "getRandomValues", "randomUUID"})


def needed(bundle: str) -> set[str]:
    """Those of both lists that the bundle calls, constructs or reads a member of."""
    used, excused, last = set(), set(), ""
    for token in _TOKEN.finditer(bundle):
        before, last = last, token["word"] or ""
        path = last.replace("?", "").split(".")
        name, member = [*path[path[0] == "globalThis" :], "", ""][:2]
        if name not in _NAMES:
            continue
        if f"{name}.{member}" in ABSENT:
            used.add(name)
            name, member = f"{name}.{member}", ""
        if name == "crypto" and member not in _WEB_CRYPTO and before != "typeof":
            continue
        following = token["next"].strip()
        # It is assigned to, or may be a parameter.
        if before in _INTRODUCES or (following in ("=", ",", ")") and not member):
            excused.add(name)
        elif before == "new" or ("?" not in last and (member or _is_call(name, following))):
            used.add(name)
    # A bundler leaves this where it could not bundle a module.
    return used - excused | ({"require"} if '__require("' in bundle else set())


def _is_call(name: str, following: str) -> bool:
    # These are objects, so a call is of a method that has the same name.
    return following == "(" and name not in ("process", "document", "window", "self", "global")

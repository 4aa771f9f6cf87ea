"""Compiles a sandbox's code, and leaves it to the SDK to see it through."""

import re
from collections.abc import Callable
from typing import Final

from hookrun.protocol.messages import EVAL_FILE, SOURCE_FILE, RunCode
from hookrun.sandbox_worker.bundle import MODULE_NAME, OWN_SPECIFIER
from hookrun.sandbox_worker.native import EvalOptions, Native
from hookrun.sandbox_worker.top_level import as_at_a_prompt

# The engine's JS_EVAL flags.
_MODULE, _STRICT, _COMPILE_ONLY, _ASYNC = 1, 1 << 3, 1 << 5, 1 << 7

_LOOKS_LIKE_A_MODULE: Final = re.compile(r"(?:^|[;}/])[ \t]*(?:export\b|import\b(?!\s*\())", re.M)
_USE_STRICT: Final = re.compile(r"""(?:\s|//[^\n]*|/\*.*?\*/)*+(["'])use strict\1""", re.DOTALL)


class Scripts:
    def __init__(self, native: Native, compiled: Callable[[str], None]) -> None:
        """`compiled` is the SDK's, and is told which member of its `compiler` to look at."""
        self._native = native
        self._outcome = native.sdk_member(b"compiler")
        self._compiled = compiled

    def start(self, entry: RunCode) -> None:
        code = entry.code.removeprefix("\ufeff")
        if code.startswith("#!"):
            code = f"//{code[2:]}"
        file = SOURCE_FILE if entry.is_source else EVAL_FILE
        may_be_module = entry.is_source and _LOOKS_LIKE_A_MODULE.search(code)
        if may_be_module and not self._compile(code, file, _ASYNC | _COMPILE_ONLY):
            own = f'export {{ api }} from "{MODULE_NAME}"'
            self._compile(own, OWN_SPECIFIER, _MODULE | _COMPILE_ONLY)
            # The SDK imports it by its name, which is what runs it.
            outcome = "module" if self._compile(code, file, _MODULE | _COMPILE_ONLY) else "error"
        else:
            outcome = "script" if self._start_script(code, file) else "error"
        self._compiled(outcome)

    def _start_script(self, code: str, file: str) -> bool:
        # As at any prompt, `{a: 1}` is an object and not a block.
        trimmed = code.strip()
        if trimmed.startswith("{") and trimmed.endswith("}") and self._run("(", f"{code})", file):
            return True
        flags = _STRICT if _USE_STRICT.match(code) else 0
        return self._run(*as_at_a_prompt(code), file, flags)

    def _run(self, prelude: str, code: str, file: str, flags: int = 0) -> bool:
        """It stops at its first `await`, and so runs only when the binding next drains jobs."""
        # The engine takes a first line of 0 to mean 1, but counts up from -1.
        return self._compile(f"void await 0;{prelude}\n\n{code}", file, flags | _ASYNC, line=-1)

    def _compile(self, code: str, file: str, flags: int, line: int = 1) -> bool:
        api, realm, text = self._native.api, self._native.realm, code.encode()
        result = api.JS_Eval2(realm, text, len(text), EvalOptions(1, flags, file.encode(), line))
        if result.failed:
            api.JS_SetPropertyStr(realm, self._outcome, b"error", api.JS_GetException(realm))
        elif flags & _COMPILE_ONLY:
            api.JS_FreeValue(realm, result)
        else:
            api.JS_SetPropertyStr(realm, self._outcome, b"script", result)
        return not result.failed

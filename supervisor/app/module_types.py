"""The declarations of the "hookrun" module, for one application."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from hookrun.supervisor.app.typescript import Declarations, braced, comment, indented, key

if TYPE_CHECKING:
    from hookrun.supervisor.app.declarations import App, Hook

_TEMPLATE: Final = Path(__file__).with_name("module.d.ts")
_PLACE: Final = "  // APPLICATION\n"
# A type parameter hides a name only where the application's types are not mentioned.
_DECLARED: Final = r"\b(?:interface|type|const|function) (\w+)"
_USED: Final = {
    *("Hooks", "Events", "Config", "api"),
    *("Awaited", "Error", "Extract", "Promise", "Readonly", "Uint8Array"),
}


def module_types(app: "App", config: Mapping[str, Any] | None) -> str:
    types, template = Declarations(), _TEMPLATE.read_text("utf-8")
    hooks = [_hook(types, hook) for hook in app.hooks.values()]
    events = [
        f"{comment(event.doc)}{key(name)}: {types.shape(event.input, to_guest=True)};"
        for name, event in app.events.items()
    ]
    text = (
        f"export interface Hooks {braced(hooks)}\n\n"
        f"export interface Events {braced(events)}\n\n"
        "/** The application's functions. */\n"
        f"export const api: {types.api(app.functions)};\n\n"
        f"export type Config = {types.schema(_with_defaults(config or {}), to_guest=True)};\n"
    )
    text, definitions = types.finish(text, taken={*_USED, *re.findall(_DECLARED, template)})
    return template.replace(_PLACE, indented("\n".join(filter(None, [definitions, text]))))


def _hook(types: Declarations, hook: "Hook[Any, Any]") -> str:
    given = types.shape(hook.input, to_guest=True)
    answer = types.shape(hook.returns, to_guest=False) if hook.returns else "never"
    members = braced([f"input: {given};", f"answer: {answer};"])
    return f"{comment(hook.doc)}{key(hook.name)}: {members};"


def _with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = config.get("properties", {})
    filled = [name for name, each in settings.items() if "default" in each]
    return {**config, "type": "object", "required": [*config.get("required", ()), *filled]}

"""What a manifest says about its settings."""

from typing import Any

from hookrun.protocol.manifest.model import Manifest


def defaults(manifest: Manifest) -> dict[str, Any]:
    return {key: node["default"] for key, node in manifest.settings.items() if "default" in node}


def secret_keys(manifest: Manifest) -> set[str]:
    return {key for key, node in manifest.settings.items() if node.get("secret")}

import codecs
import json

import pytest

from hookrun.protocol.manifest.locales import (
    coverage_problems,
    localized,
    read_messages,
    substitute,
)
from hookrun.protocol.manifest.parse import load_manifest
from support.manifests import ABSENT, SETTINGS, encoded


def test_nested_objects_flatten_and_other_leaves_are_dropped():
    text = json.dumps({"a": {"b": {"c": "名"}}, "d.e": "x", "n": 1, "l": ["y"]}, indent=1)
    saved_on_windows = codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
    assert read_messages(saved_on_windows) == {"a.b.c": "名", "d.e": "x"}


@pytest.mark.parametrize("data", [b"", b"{", b'["a"]', b"\xff"])
def test_a_broken_file_has_no_messages(data):
    assert read_messages(data) == {}


def test_a_small_file_cannot_flatten_into_a_huge_one():
    tree = {"k" * 100_000: {str(index): "" for index in range(1000)}}
    assert read_messages(json.dumps(tree).encode()) == {}


def test_only_a_whole_known_placeholder_is_replaced():
    texts = ["%a%", "%b%", "x %a%", "%a%\n"]
    assert [substitute(text, {"a": "%a%!"}) for text in texts] == ["%a%!", *texts[1:]]


def test_texts_are_substituted_and_values_are_not():
    changes = {
        "description": "%x%",
        "author": "%x%",
        "contributes.configuration.title": "%x%",
        "contributes.configuration.description": "%x%",
        f"{SETTINGS}.properties.folder.default": "%x%",
        f"{SETTINGS}.properties.sizes.items.description": "%x%",
    }
    manifest = load_manifest(encoded(changes))
    shown = localized(manifest, {"x": "X", "name": "N", "preview": "P", "folder.title": "F"})
    assert (shown.name, shown.commands["acme.sorter.preview"].title) == ("N", "P")
    assert shown.description == shown.config_title == shown.config_description == "X"
    assert shown.settings["folder"]["title"] == "F"
    assert shown.settings["sizes"]["items"]["description"] == "X"
    assert shown.author == shown.settings["folder"]["default"] == "%x%"
    assert manifest == load_manifest(encoded(changes))


@pytest.mark.parametrize(
    ("fallback", "code", "words"),
    [
        (None, "missing_en_us", "is missing"),
        (b"{,", "missing_en_us", "line 1, column 2"),
        (b'{"name": "N"}', "missing_keys", "lacks: folder.title, preview"),
    ],
)
def test_packing_needs_every_key_in_english(fallback, code, words):
    [problem] = coverage_problems(load_manifest(encoded()), fallback)
    assert problem.code == f"plugin.manifest.locale.{code}"
    assert words in problem.message


def test_full_coverage_or_no_locales_is_no_problem():
    english = b'{"name": "N", "preview": "P", "folder": {"title": "F"}}'
    assert list(coverage_problems(load_manifest(encoded()), english)) == []
    assert list(coverage_problems(load_manifest(encoded({"l10n": ABSENT})), None)) == []


def test_one_long_message_is_not_multiplied_by_the_places_that_name_it():
    settings = {f"s{n}": {"title": "%a%", "description": "%a%"} for n in range(128)}
    document = {"id": "acme.tool", "main": "a.js", "config": {"properties": settings}}
    manifest = load_manifest(json.dumps(document).encode(), "hookrun.json")
    shown = localized(manifest, {"a": "x" * 100_000}).config_schema
    assert shown["properties"]["s0"]["title"] == "x" * 4096

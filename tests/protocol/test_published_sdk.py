"""Our fixtures and verdicts, held against the packages that plugin authors build with."""

import json
import random
from pathlib import Path

import pytest

from hookrun.protocol.manifest.parse import manifest_problems
from hookrun.supervisor.plugins.sources import BUNDLED_FOLDER
from support.manifests import ABSENT, FULL, HOST_VERSION, LIMITS, edited, paths
from support.node import FIXTURES, needs_node, node

PLUGINS = ["sdk-2.0", "sdk-2.1"]

# Rules that the published schema leaves to the host. docs/manifest.md lists each.
HOST_RULES = {
    f"plugin.manifest.{name}"
    for name in (
        *("engine_version_too_old", "engines_unparseable", "id_reserved_publisher"),
        *("command.id_out_of_namespace", "contributes_key_typo", "main_escapes_dir"),
        *("role.requires_builtin", "role.requires_category", "i18n.mixed_placeholder"),
        "permissions.unsupported_on_runtime",
    )
}
VALUES = [
    *(ABSENT, None, True, False, 0, 1, 1.0, -1, 1.5, 32, 2**53, [], {}, [None], ["a"], {"a": {}}),
    *("", " ", "a", "A", "é", "a\n", "a.b", "a.b.c", "log", "exec", "theme", "string", "audit"),
    *("pre-resolve", "motrix.a", "1.0.0", "1.0.0-a-b", "*", "2.x", ">=9.0.0", "1 || 2", "a %b%"),
    *("<all_urls>", "https://a", "*://*.a/#", "http://a:1/", "https://é/", "https://a/ b", "a:b"),
]


def problems_of(document):
    data = json.dumps(document).encode()
    return manifest_problems(data, host_version=HOST_VERSION, builtin=False)


def errors_of(document):
    return [problem for problem in problems_of(document) if problem.severity == "error"]


def published_verdicts(documents):
    return json.loads(node("manifest-verdicts.js", stdin=json.dumps(documents)))


def generated_changes():
    """Each value at each place, each limit from both sides, stray keys, and seeded misspellings."""
    chance = random.Random(1)
    for path, limit, value in LIMITS:
        yield from ({path: value(size)} for size in (limit, limit + 1))
    for path, original in paths(FULL):
        yield from ({path: value} for value in VALUES)
        if isinstance(original, dict):
            yield {f"{path}.surplus": {}}
        elif isinstance(original, str):
            for _ in range(12):
                at = chance.randrange(len(original) + 1)
                letter = chance.choice("aZ0._-+*:/#@ \n\xa0\ufeffé")
                yield {path: original[:at] + letter + original[at + chance.randrange(2) :]}


@pytest.mark.parametrize("name", PLUGINS)
def test_a_fixture_manifest_is_clean_and_declares_every_hook(name):
    data = (FIXTURES / "plugins" / name / "motrix-plugin.json").read_bytes()
    assert manifest_problems(data, host_version=HOST_VERSION, builtin=False) == []
    assert len(json.loads(data)["contributes"]["hooks"]) == 4


@needs_node
def test_the_committed_bundles_are_current(tmp_path):
    node("build.js", tmp_path)
    folders = dict.fromkeys(PLUGINS, FIXTURES / "plugins") | {"hookrun.library": BUNDLED_FOLDER}
    for name, folder in folders.items():
        bundle = Path(name, "dist/plugin.js")
        committed = (folder / bundle).read_text()
        assert committed == (tmp_path / bundle).read_text(), "run `npm run --prefix fixtures build`"


@needs_node
@pytest.mark.parametrize("project", [".", "plugins/sdk-2.0"])
def test_the_fixtures_type_check(project):
    assert node("node_modules/.bin/tsc", "--project", project) == ""


@needs_node
def test_verdicts_agree_with_the_published_schema():
    corpus = list(generated_changes())
    documents = list(map(edited, corpus))
    theirs = published_verdicts(documents)
    assert min(theirs.count(True), theirs.count(False)) > 1000
    disagreements = []
    for changes, document, accepted in zip(corpus, documents, theirs, strict=True):
        # What is an ignored keyword to us is an error to the package.
        errors = [
            problem
            for problem in problems_of(document)
            if problem.severity == "error" or "known keyword" in problem.message
        ]
        shared = [e for e in errors if e.code not in HOST_RULES and "inside" not in e.message]
        if shared if accepted else not errors:
            disagreements.append((changes, accepted))
    assert disagreements == []


@needs_node
def test_the_other_listed_differences_are_real():
    only_ours = [
        {"hostPermissions.0": "http://[::1]/*"},
        {"contributes.commands.0.argsSchema.enumLabels": ["a"]},
    ]
    only_theirs = [
        {"l10n": "../locales"},
        {"contributes.commands.0.argsSchema": {"required": ["a"]}},
        {"name": "\ud800"},
        {"$schema": " " * 3_000_000},
    ]
    documents = list(map(edited, only_ours + only_theirs))
    expected = [False] * len(only_ours) + [True] * len(only_theirs)
    assert published_verdicts(documents) == expected
    assert [bool(errors_of(document)) for document in documents] == expected

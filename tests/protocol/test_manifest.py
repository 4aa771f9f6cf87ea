import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.document import DOCUMENT_BYTES, DOCUMENT_DEPTH
from hookrun.protocol.manifest.model import ALWAYS_GRANTED, RESERVED_PUBLISHERS, ROLES, Command
from hookrun.protocol.manifest.parse import (
    MOST_PROBLEMS,
    load_manifest,
    manifest_problems,
    parse_manifest,
)
from support.manifests import (
    ABSENT,
    FULL,
    HOST_VERSION,
    LIMITS,
    SETTINGS,
    commands,
    edited,
    encoded,
    errors,
    paths,
    problems,
)

ROLE = "contributes.hooks.beforeCreate.role"
ARGS = "contributes.commands.0.argsSchema"
ARGS_FIELD = "contributes.commands[0].argsSchema"
REQUIRED = [
    *("manifestVersion", "id", "name", "version", "description", "categories", "engines"),
    *("main", "permissions", "activationEvents", "contributes"),
]


def parse(data):
    return parse_manifest(data, host_version=HOST_VERSION, builtin=False)


def refusal(data):
    with pytest.raises(HookError) as caught:
        parse(data)
    return caught.value


def test_a_full_manifest_reads_into_the_model():
    assert problems({}) == []
    manifest = parse(encoded({"main": "./dist//plugin.js", "l10n": "locales/"}))
    assert (manifest.id, manifest.version) == ("acme.sorter", "1.2.3")
    assert (manifest.main, manifest.l10n) == ("dist/plugin.js", "locales")
    assert (manifest.requested_heap_mb, manifest.engines.ffmpeg) == (48, ">=6")
    assert (manifest.permissions, manifest.optional_permissions) == (("metadata",), ("notify",))
    assert manifest.host_permissions == ("https://*.acme.example/*",)
    assert manifest.invokes_commands == ("acme.other.run",)
    assert manifest.hooks == {"beforeCreate": "resolve", "onError": "audit"}
    assert manifest.commands["acme.sorter.preview"] == Command(
        id="acme.sorter.preview",
        title="%preview%",
        public=True,
        args_schema={"type": "string"},
        result_schema={"type": "null"},
    )
    assert manifest.settings["folder"]["default"] == "Video"


def test_the_required_fields_are_enough():
    document = {key: FULL[key] for key in REQUIRED} | {"contributes": {}}
    manifest = parse(json.dumps(document).encode())
    assert (manifest.requested_heap_mb, manifest.hooks, manifest.settings) == (32, {}, {})


def test_every_missing_field_is_reported_at_once():
    found = refusal(b"{}").details["problems"]
    assert [(problem["field"], problem["message"]) for problem in found] == [
        (field, "is required") for field in REQUIRED
    ]


@pytest.mark.parametrize(("path", "limit", "value"), LIMITS)
def test_limits_are_inclusive(path, limit, value):
    assert errors({path: value(limit)}) == []
    [(_, field)] = errors({path: value(limit + 1)})
    assert field.startswith(path.replace(".0", "[0]"))


def test_null_never_stands_for_an_absent_field():
    for path, _ in paths(FULL):
        if not path.endswith("default") and ".enum." not in path:
            assert errors({path: None}) == [
                ("invalid", path.replace(".0", "[0]").replace(".1", "[1]"))
            ]


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("manifestVersion", [2, "1", True]),
        ("id", ["acme", "a.b.c", "Acme.b", "-a.b", "a.-b", "a.b\n", "a_b.c", "../a"]),
        ("id", ["a" * 40 + ".b", "a." + "b" * 101]),
        ("name", ["", 1]),
        ("version", ["1.0", "v1.0.0", "1.0.0-a-b", "1.0.0-", "1.0.0\n", "१.0.0"]),
        ("version", ["1.0.0+".ljust(129, "a")]),
        ("homepage", ["acme.example", ""]),
        ("categories", [[], "theme"]),
        ("requestedHeapMB", [32.5, "32", 10**400]),
        ("activationEvents", [[]]),
        ("permissions.0", ["", "Http", "1a", "fs_task", *sorted(ALWAYS_GRANTED)]),
        ("hostPermissions.0", ["*", "ftp://a/*", "https://a:1/*", "https://é/*", "http://[1:2]/*"]),
        ("invokesCommands.0", ["acme.other", "acme.other.*"]),
        ("contributes.hooks.beforeCreate.role", ["first", ABSENT]),
        (f"{SETTINGS}.type", ["date", ["string", "null"]]),
        (f"{SETTINGS}.minLength", [-1, 1.5]),
        (f"{SETTINGS}.additionalProperties", ["no"]),
        ("l10n", ["../locales", "/etc"]),
    ],
)
def test_a_malformed_value_is_one_error_at_its_path(path, values):
    for value in values:
        assert errors({path: value}) == [("invalid", path.replace(".0", "[0]"))], value


@pytest.mark.parametrize(
    "parent",
    [
        *("", "engines.", "contributes.hooks.", "contributes.hooks.onError."),
        *(
            "contributes.commands.0.",
            "contributes.configuration.",
        ),
    ],
)
def test_unknown_keys_are_errors(parent):
    assert errors({f"{parent}surplus": 1}) == [("invalid", f"{parent}surplus".replace(".0", "[0]"))]


@pytest.mark.parametrize(
    ("changes", "code", "field"),
    [
        ({"engines.motrix": ">=3.0.0"}, "engine_version_too_old", "engines.motrix"),
        ({"engines.motrix": "2.x"}, "engines_unparseable", "engines.motrix"),
        ({"engines.motrix": "^1.0.0 || ^2.0.0"}, "engines_unparseable", "engines.motrix"),
        ({"id": "acme.sort"}, "command.id_out_of_namespace", "contributes.commands[0].id"),
        ({"contributes.hoks": {}}, "contributes_key_typo", "contributes.hoks"),
        ({"contributes.Command": []}, "contributes_key_typo", "contributes.Command"),
        ({"hostPermissions": []}, "host_permissions_required_for_hooks", "hostPermissions"),
        ({"hostPermissions": ABSENT}, "host_permissions_required_for_hooks", "hostPermissions"),
        ({ROLE: "pre-resolve"}, "role.requires_builtin", ROLE),
        ({"categories": ["post-action"]}, "role.requires_category", ROLE),
        ({"categories": ["site-resolver"], ROLE: "post-process"}, "role.requires_category", ROLE),
        ({"permissions": ["exec"]}, "permissions.unsupported_on_runtime", "permissions[0]"),
        *(
            ({"main": main}, "main_escapes_dir", "main")
            for main in ("../a.js", "dist/../../a.js", "/a.js", "", "a/..", "a\\b.js", "a\0.js")
        ),
        ({ARGS: ABSENT}, "command.public_missing_schema", ARGS_FIELD),
        (
            {"contributes.commands": commands(33, public=True, argsSchema={}, resultSchema={})},
            "command.too_many_public",
            "contributes.commands",
        ),
        ({"name": "My %name%"}, "i18n.mixed_placeholder", "name"),
        (
            {f"{SETTINGS}.properties.sizes.items.title": "%a%%b%"},
            "i18n.mixed_placeholder",
            f"{SETTINGS}.properties.sizes.items.title",
        ),
        ({ARGS: {"secret": True}}, "bounded_schema_invalid", f"{ARGS_FIELD}.secret"),
        ({ARGS: {"properties": {}}}, "bounded_schema_invalid", ARGS_FIELD),
        ({ARGS: {"required": ["a"]}}, "bounded_schema_invalid", f"{ARGS_FIELD}.required"),
    ],
)
def test_each_rule_has_its_code(changes, code, field):
    assert errors(changes) == [(code, field)]


@pytest.mark.parametrize(
    "changes",
    [
        {"description": "100% fast, 50% smaller"},
        {"version": "1.0.0-beta_1.2+build.5".ljust(128, "a")},
        {"manifestVersion": 1.0, "requestedHeapMB": 40.0},
        {"optionalPermissions": ["log"]},
        {"hostPermissions": ["http://[2001:db8::1]/*", "*://*/*", "<all_urls>"]},
        {"hostPermissions": ABSENT, "contributes.hooks": {}},
        {"contributes.commands.0.public": False, ARGS: {"required": ["a"], "secret": True}},
        {"activationEvents": ["*", "onStartup", "onProtocol:https", "onCommand:acme.sorter.a"]},
        *({ROLE: role} for role in ROLES[1:]),
    ],
)
def test_unusual_but_sound_manifests_pass_in_silence(changes):
    assert problems(changes) == []


@pytest.mark.parametrize("publisher", sorted(RESERVED_PUBLISHERS))
def test_reserved_publishers_and_the_first_role_are_for_builtins(publisher):
    changes = {"id": f"{publisher}.a", "contributes.commands": [], ROLE: "pre-resolve"}
    assert errors(changes) == [("id_reserved_publisher", "id"), ("role.requires_builtin", ROLE)]
    assert errors(changes, builtin=True) == []


def test_errors_come_in_check_order_and_the_first_names_the_refusal():
    changes = {
        ROLE: "pre-resolve",
        "hostPermissions": [],
        "contributes.hook": {},
        "id": "motrix.sorter",
        "contributes.hooks.onError.role": "last",
        "engines.motrix": ">=9.0.0",
    }
    assert [code for code, _ in errors(changes)] == [
        "engine_version_too_old",
        "invalid",
        "id_reserved_publisher",
        "command.id_out_of_namespace",
        "contributes_key_typo",
        "host_permissions_required_for_hooks",
        "role.requires_builtin",
    ]
    error = refusal(encoded(changes))
    assert error.code == "plugin.manifest.engine_version_too_old"
    assert error.plugin_id == "motrix.sorter"
    assert "`engines.motrix`" in error.message
    assert "6 more" in error.message
    assert len(error.details["problems"]) == 7


def test_a_misspelt_key_suggests_the_right_one():
    assert "did you mean `hostPermissions`?" in refusal(encoded({"hostPermission": []})).message


def test_a_hostile_key_or_id_never_reaches_a_terminal():
    error = refusal(json.dumps({"\x1b[2J\x9b\u202e" + "k" * 9000: 1, "id": "\x1b[2J"}).encode())
    assert error.plugin_id is None
    assert str(error).isprintable()
    assert len(str(error)) < 300


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"contributes.operations": []}, "contributes.operations", "ignored"),
        ({"activationEvents": ["*", "onTaskType:hls"]}, "activationEvents[1]", "never matches"),
        ({"activationEvents": ["onProtocol:https"]}, "contributes.hooks.onError", "never run"),
        ({"activationEvents": ["onTaskType:bt"]}, "contributes.hooks.beforeCreate", "never run"),
        ({"permissions": ["storag"]}, "permissions[0]", "did you mean `storage`"),
        ({"optionalPermissions": ["exec"]}, "optionalPermissions[0]", "unlocks nothing"),
        (
            {"permissions": ["http"], "hostPermissions": [], "contributes.hooks": {}},
            "permissions[0]",
            "reaches no host",
        ),
        ({"hostPermissions": ["https://a.example"]}, "hostPermissions[0]", "matches nothing"),
        ({"hostPermissions": ["https://a.example/#*"]}, "hostPermissions[0]", "matches nothing"),
        ({"hostPermissions": ["https://a.example/é"]}, "hostPermissions[0]", "percent-encode"),
        ({"contributes.commands": commands(1) * 2}, "contributes.commands[1].id", "repeats"),
        ({"invokesCommands": ["acme.sorter.preview"]}, "invokesCommands[0]", "own command"),
        ({"engines.ffmpeg": "^6.0.0"}, "engines.ffmpeg", "never satisfied"),
        ({"l10n": ABSENT, "contributes": {}}, "name", "as written"),
        (
            {"contributes.configuration": {"schema": {"properties": {"n": {"default": 2**60}}}}},
            "contributes.configuration.schema.properties.n",
            "would round",
        ),
    ],
)
def test_warnings_refuse_nothing(changes, field, words):
    [warning] = problems(changes)
    assert (warning.severity, warning.field) == ("warning", field)
    assert words in warning.message
    assert parse(encoded(changes)).id == "acme.sorter"


def test_a_file_as_windows_saves_it_reads_the_same():
    clean = encoded({"author": "作者"})
    assert parse(codecs.BOM_UTF8 + clean.replace(b"\n", b"\r\n")) == parse(clean)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "line 1, column 1"),
        (b'{\r\n  "id": "a.b"\r\n  "name": "a"}', "line 3, column 3"),
        (b"[]", "JSON object"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        ('{"name": "é"}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"a": NaN}', "not finite"),
        (b'{"a": [1e999]}', "not finite"),
        (b'{"\\ud800": 1}', "surrogate"),
        pytest.param(b'{"a": ' + b"9" * 100_000 + b"}", "too many digits", id="digits"),
        pytest.param(b"[" * 1_000_000, "nested deeper", id="brackets"),
    ],
)
def test_an_unreadable_file_names_the_cause(data, words):
    error = refusal(data)
    assert error.code == "plugin.manifest.invalid"
    assert error.message.startswith("motrix-plugin.json ")
    assert words in error.message


def test_size_and_depth_are_bounded():
    assert parse(encoded().ljust(DOCUMENT_BYTES)).id == "acme.sorter"
    assert refusal(encoded().ljust(DOCUMENT_BYTES + 1)).code == "plugin.manifest.bundle_too_large"
    deepest = json.loads("[" * (DOCUMENT_DEPTH - 2) + "]" * (DOCUMENT_DEPTH - 2))
    assert errors({"contributes.extra": deepest}) == []
    assert errors({"contributes.extra": [deepest]}) == [("invalid", "")]


def test_the_report_is_bounded():
    assert len(problems({f"key{index}": 0 for index in range(5000)})) == MOST_PROBLEMS


def test_an_admitted_manifest_loads_whatever_the_policy_is_by_now():
    assert load_manifest(encoded()) == parse(encoded())
    assert load_manifest(encoded({"engines.motrix": "<1.0.0", ROLE: "pre-resolve"})).hooks
    for damaged in (encoded()[:-9], encoded({"id": 1}), encoded({"main": "../a.js"})):
        with pytest.raises(HookError):
            load_manifest(damaged)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "role", "items", "title", "a.b", ""]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from([path for path, _ in paths(FULL)]), JSON)
def test_any_value_anywhere_gives_a_manifest_or_a_coded_error(path, value):
    data = json.dumps(edited({path: value})).encode()
    found = manifest_problems(data, host_version=HOST_VERSION, builtin=False)
    if any(problem.severity == "error" for problem in found):
        assert refusal(data).code == found[0].code
    else:
        assert parse(data) == load_manifest(data)


def test_the_example_in_the_manual_is_clean():
    page = (Path(__file__).parents[2] / "docs/manifest.md").read_bytes()
    example = page.split(b"```json")[1].split(b"```")[0]
    assert manifest_problems(example, host_version=HOST_VERSION, builtin=False) == []


@pytest.mark.parametrize(
    ("keyword", "severity", "words"),
    [
        ("enumLabels", "warning", "is ignored"),
        ("format", "warning", "is ignored"),
        ("$comment", "warning", "is ignored"),
        ("$ref", "error", "is not supported; a schema can use: type, properties"),
        ("maxItems", "error", "is not supported"),
        ("secrets", "error", "did you mean `secret`?"),
    ],
)
def test_an_unknown_keyword_is_an_error_only_if_it_would_constrain(keyword, severity, words):
    data = json.dumps(edited({ARGS: {"items": {keyword: "x"}}})).encode()
    [problem] = manifest_problems(data, host_version=HOST_VERSION, builtin=False)
    assert (problem.field, problem.severity) == (f"{ARGS_FIELD}.items.{keyword}", severity)
    assert words in problem.message

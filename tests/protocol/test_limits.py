"""Each limit at its value and one past it, for a value built here and for one decoded.

The numbers are written out: they are the contract with plugins, whatever the constants say.
"""

import json
from typing import get_type_hints

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookrun.protocol import dto, messages
from hookrun.protocol.bounds import check_json, check_metadata

KIB = 1024
ERROR = {"code": "NETWORK", "message": "lost", "detailKey": None, "detailParams": None}
DELIVERY = {"schemaVersion": 1, "id": "d", "occurrenceId": "o", "occurredAt": 1}
COUNTS = ["totalBytes", "downloadedBytes", "uploadedBytes", "sizeWhenDone", "fileCount"]
TIMES = ["createdAt", "updatedAt", "finishedAt"]
TASK = {
    "schemaVersion": 1,
    "id": "t",
    "name": "a",
    "type": "http",
    "kind": "direct",
    "status": "completed",
    "filePath": "/d/a",
    "saveDir": "/d",
    "filename": "a",
    "progress": 100,
    "category": None,
    "infoHash": None,
    "error": None,
    **dict.fromkeys(COUNTS + TIMES, 1),
}
PRE_HOOK = {"taskId": "t", "sourceUrl": "https://a.test/", "createdBy": "api", "requestedAt": 1}
CREATE = PRE_HOOK | {"type": "http", "uris": ["https://a.test/"], "saveDir": "/d", "headers": []}
FINALIZE = PRE_HOOK | {
    "task": TASK,
    "inputFilePath": "/d/a.part",
    "filePath": "/d/a",
    "targetFilePath": "/d/a",
}
EVENT = {"task": TASK, "filePath": "/d/a", "delivery": DELIVERY}
SAMPLES = {
    dto.Header: {"name": "A", "value": "b"},
    dto.ErrorDescriptor: ERROR,
    dto.TaskSnapshot: TASK,
    dto.DeliveryEnvelope: DELIVERY,
    dto.BeforeCreateContext: CREATE,
    dto.BeforeFinalizeContext: FINALIZE,
    dto.PostHookEvent: EVENT,
    dto.SetMetadata: {"op": "set", "key": "k", "value": 1},
    dto.DeleteMetadata: {"op": "delete", "key": "k"},
    dto.CreatePatch: {},
    dto.FinalizePatch: {"filePath": "a"},
    dto.CreateEffects: {"patches": [], "metadata": []},
    dto.FinalizeEffects: {"patches": [], "metadata": []},
    messages.GuestFailure: {
        "cause": "threw",
        "message": "m",
        "code": None,
        "stack": None,
        "retryAfterMs": None,
    },
    messages.RunHook: {
        "kind": "RunHook",
        "invocationId": "i",
        "metadata": {"k": 0},
        "hook": "beforeCreate",
        "input": CREATE,
    },
}


def decoded(kind, changes):
    return msgspec.json.decode(json.dumps(SAMPLES[kind] | changes), type=kind)


def built(kind, changes):
    """Through the constructor, as the host makes what it sends."""
    values, hints, keywords = SAMPLES[kind] | changes, get_type_hints(kind), {}
    for field in msgspec.structs.fields(kind):
        if field.encode_name in values:
            value = values[field.encode_name]
            if field.name in ("task", "delivery", "context", "headers", "patches"):
                value = msgspec.convert(value, hints[field.name])
            keywords[field.name] = value
    return kind(**keywords)


both_ways = pytest.mark.parametrize("make", [built, decoded])
REFUSED = (ValueError, msgspec.ValidationError)


def text(size):
    """Two bytes a letter, so that a check that counts characters fails the test."""
    return "é" * (size // 2) + "a" * (size % 2)


def keyed(count, value=0):
    return {f"k{index}": value for index in range(count)}


def nested(depth):
    value = 0
    for level in range(depth):
        value = [value] if level % 2 else {"a": value}
    return value


def padded(size, wrap):
    """`wrap` of 32 strings that make it `size` bytes of compact JSON."""
    spare = size - len(json.dumps(wrap([""] * 32), separators=(",", ":")))
    return wrap([text(spare // 32)] * 31 + [text(spare // 32 + spare % 32)])


def headers(total):
    sizes = [total // 32] * 31 + [total // 32 + total % 32]
    return [{"name": "A", "value": text(size - 1)} for size in sizes]


def rows(kinds, fields, limit, value):
    return [
        pytest.param(kind, field, limit, value, id=f"{kind.__name__}.{field}-{limit}")
        for kind in (kinds if isinstance(kinds, list) else [kinds])
        for field in fields.split()
    ]


REQUESTS = [dto.BeforeCreateContext, dto.CreatePatch]
LIMITS = [
    *rows(dto.Header, "name", 256, text),
    *rows(dto.Header, "value", 16 * KIB, text),
    *rows(REQUESTS, "headers", 256, lambda n: [SAMPLES[dto.Header]] * n),
    *rows(REQUESTS, "headers", 256 * KIB, headers),
    *rows(REQUESTS, "uris", 128, lambda n: ["u"] * n),
    *rows(REQUESTS, "uris", 16 * KIB, lambda n: [text(n)]),
    *rows(REQUESTS, "filename", 32 * KIB, text),
    *rows(REQUESTS, "proxy", 16 * KIB, text),
    *rows(dto.BeforeCreateContext, "connections", 128, int),
    *rows(dto.BeforeCreateContext, "connections", -1, lambda n: -n),
    *rows(dto.BeforeCreateContext, "taskId", 128, text),
    *rows(dto.BeforeCreateContext, "sourceUrl", 16 * KIB, text),
    *rows(dto.BeforeCreateContext, "saveDir", 32 * KIB, text),
    *rows(dto.BeforeCreateContext, "requestedAt", 2**53 - 1, int),
    *rows(dto.BeforeFinalizeContext, "inputFilePath", 32 * KIB, text),
    *rows([dto.FinalizePatch, dto.PostHookEvent], "filePath", 32 * KIB, text),
    *rows(dto.ErrorDescriptor, "detailKey", 64 * KIB, text),
    *rows(dto.ErrorDescriptor, "detailParams", 1024, lambda n: keyed(n, "")),
    *rows(dto.ErrorDescriptor, "detailParams", 64 * KIB, lambda n: {"a": text(n)}),
    *rows([dto.ErrorDescriptor, messages.GuestFailure], "code", 128, text),
    *rows([dto.ErrorDescriptor, messages.GuestFailure], "message", 16 * KIB, text),
    *rows(messages.GuestFailure, "stack", 16 * KIB, text),
    *rows(dto.TaskSnapshot, "id", 128, text),
    *rows(dto.TaskSnapshot, "name category infoHash", 64 * KIB, text),
    *rows(dto.TaskSnapshot, "filePath saveDir filename", 32 * KIB, text),
    *rows(dto.TaskSnapshot, "progress", 100, int),
    *rows(dto.TaskSnapshot, " ".join(COUNTS + TIMES), 2**53 - 1, int),
    *rows(dto.TaskSnapshot, " ".join([*COUNTS, *TIMES, "progress"]), 0, lambda n: -n),
    *rows(dto.DeliveryEnvelope, "id occurrenceId", 128, text),
    *rows(dto.DeliveryEnvelope, "occurredAt", 0, lambda n: -n),
    *rows([dto.SetMetadata, dto.DeleteMetadata], "key", 128, text),
    *rows(dto.SetMetadata, "value", 64 * KIB, text),
    *rows(dto.SetMetadata, "value", 64 * KIB, lambda n: {text(n): 0}),
    *rows(dto.SetMetadata, "value", 16, nested),
    *rows(dto.SetMetadata, "value", 1024, keyed),
    *rows(dto.SetMetadata, "value", 1024, lambda n: [0] * n),
    *rows(dto.SetMetadata, "value", 256 * KIB, lambda n: padded(n, list)),
]
METADATA_LIMITS = [
    (1024, keyed),
    (128, lambda n: {text(n): 0}),
    (16, lambda n: {"k": nested(n)}),
    (1024 * KIB, lambda n: padded(n, lambda texts: dict(zip(keyed(32), texts, strict=True)))),
]
# Only a guest makes these.
EFFECT_LIMITS = [
    *rows(dto.CreatePatch, "connections", 16, int),
    *rows(dto.CreatePatch, "connections", -1, lambda n: -n),
    *rows(dto.CreateEffects, "patches", 1024, lambda n: [{}] * n),
    *rows(dto.FinalizeEffects, "patches", 1024, lambda n: [{"filePath": "a"}] * n),
    *rows(dto.CreateEffects, "metadata", 2048, lambda n: [SAMPLES[dto.DeleteMetadata]] * n),
]


@both_ways
@pytest.mark.parametrize(("kind", "field", "limit", "value"), LIMITS)
def test_limits_are_inclusive(make, kind, field, limit, value):
    make(kind, {field: value(limit)})
    past = {field: value(limit + 1)}
    with pytest.raises(REFUSED, match="metadata" if "Metadata" in kind.__name__ else field):
        make(kind, past)


@pytest.mark.parametrize(("limit", "value"), METADATA_LIMITS)
def test_limits_on_a_plugins_metadata_are_inclusive(limit, value):
    check_metadata(value(limit))
    with pytest.raises(ValueError, match="metadata"):
        check_metadata(value(limit + 1))


@pytest.mark.parametrize(("kind", "field", "limit", "value"), EFFECT_LIMITS)
def test_limits_on_effects_are_inclusive(kind, field, limit, value):
    decoded(kind, {field: value(limit)})
    with pytest.raises(REFUSED, match=field):
        decoded(kind, {field: value(limit + 1)})


@both_ways
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (dto.Header, {"name": ""}),
        (dto.Header, {"value": "\udcff"}),
        (dto.BeforeCreateContext, {"uris": []}),
        (dto.BeforeCreateContext, {"sourceUrl": ""}),
        (dto.BeforeFinalizeContext, {"taskId": "another"}),
        (dto.BeforeFinalizeContext, {"targetFilePath": "/d/another"}),
        (dto.TaskSnapshot, {"progress": float("nan")}),
        (dto.DeliveryEnvelope, {"id": ""}),
        (dto.FinalizePatch, {"filePath": ""}),
        (dto.SetMetadata, {"key": ""}),
        (dto.SetMetadata, {"value": [float("inf")]}),
        (dto.SetMetadata, {"value": [10**400]}),
    ],
)
def test_values_that_no_hook_may_see(make, kind, changes):
    with pytest.raises((*REFUSED, msgspec.DecodeError)):
        make(kind, changes)


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_wire_form_is_exact(kind):
    assert json.loads(msgspec.json.encode(built(kind, {}))) == SAMPLES[kind]
    with pytest.raises(REFUSED, match="unknown field"):
        decoded(kind, {"surplus": 1})


@pytest.mark.parametrize("patch", [{"saveDir": "/"}, {"filename": None}, {"connections": 1.5}])
def test_a_patch_takes_only_its_own_keys_and_types(patch):
    with pytest.raises(REFUSED, match=r"patches\[0\]"):
        decoded(dto.CreateEffects, {"patches": [patch]})


@pytest.mark.parametrize(("hook", "error"), [("onError", None), ("afterComplete", ERROR)])
def test_an_error_comes_with_on_error_alone(hook, error):
    event = json.dumps(SAMPLES[dto.PostHookEvent] | {"error": error})
    with pytest.raises(REFUSED, match="error"):
        msgspec.json.decode(event, type=dto.INPUT_TYPES[hook])


def test_python_values_that_are_not_json():
    cycle = []
    cycle.append(cycle)
    for value in (b"a", {1}, {1: 2}, object(), cycle):
        with pytest.raises(ValueError, match="`value`"):
            check_json("value", value)


@given(
    st.recursive(
        st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=6,
    )
)
def test_metadata_survives_the_wire(value):
    wire = msgspec.json.encode(dto.SetMetadata("k", value))
    assert msgspec.json.decode(wire, type=dto.MetadataOp).value == value

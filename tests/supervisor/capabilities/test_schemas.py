import sys

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookrun.supervisor.capabilities import schemas
from hookrun.supervisor.capabilities.schemas import SchemaCheck
from support.stage import failure, open_stage

KEYS = st.sampled_from(["a", "b", "", "007"])
NUMBERS = st.sampled_from([0, 1, 1.0, -1, 1.5, 2, 1e300, 10**20])
VALUES = st.recursive(
    st.sampled_from([None, True, False, "", "a", "😀😀"]) | NUMBERS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
TYPES = st.sampled_from(["string", "number", "integer", "boolean", "object", "array", "null"])
KEYWORDS = {
    "type": TYPES,
    "enum": st.lists(VALUES, max_size=4),
    "required": st.lists(KEYS, max_size=2, unique=True),
    **dict.fromkeys(["minimum", "maximum"], NUMBERS),
    **dict.fromkeys(["minLength", "maxLength"], st.integers(0, 2)),
}
SCHEMAS = st.recursive(
    st.fixed_dictionaries({}, optional=KEYWORDS),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "items": inner,
            "properties": st.dictionaries(KEYS, inner, max_size=2),
            "additionalProperties": st.booleans() | inner,
        },
    ),
    max_leaves=4,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(SCHEMAS, st.lists(VALUES, min_size=3, max_size=3))
def test_faults_are_found_where_a_general_validator_finds_them(schema, values):
    schema = {"items": schema}
    theirs = {
        "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.path)
        for error in jsonschema.Draft7Validator(schema).iter_errors(values)
    }
    problems = SchemaCheck(schema, values).run()
    ours = {problem.split("`")[1] for problem in problems}
    assert ours <= theirs if len(problems) == 16 else ours == theirs


@pytest.mark.parametrize(
    ("schema", "value", "problem"),
    [
        ({"enum": ["é", 1]}, True, '`$` must be one of: "é", 1'),
        ({"items": {"type": "integer"}}, [1.0, "secret"], "`$[1]` must be a whole number"),
        ({"minimum": 1, "maximum": 5}, 6, "`$` must be 1 to 5"),
        ({"required": ["a", "a"]}, {}, '`$` needs the key "a"'),
        (
            {"properties": {"a": {}}, "additionalProperties": False},
            {"\x1b": 1},
            '`$` has the unknown key "\\u001b"; it can have: "a"',
        ),
    ],
)
def test_a_problem_has_the_place_the_rule_and_the_valid_values(schema, value, problem):
    assert SchemaCheck(schema, value).run() == [problem]


@pytest.mark.parametrize(
    ("items", "item"),
    [
        ({"type": "integer", "minimum": 0, "maximum": 9}, 0),
        ({"enum": [[n + 0.5] for n in range(255)] + [[0]]}, [0]),
        ({"properties": {f"p{n}": {"type": "null"} for n in range(128)}}, {}),
        ({"required": [f"p{n}" for n in range(1000)]}, {}),
    ],
)
def test_the_work_for_each_item_is_small_whatever_the_schema(items, item):
    lines = 0

    def count(frame, event, arg):
        nonlocal lines
        lines += 1
        return count

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        SchemaCheck({"items": items}, [item] * 10_000).run()
    finally:
        sys.settrace(tracer)
    assert 0 < lines < 20 * 10_000


async def test_a_long_list_is_checked_to_its_end_and_under_a_deadline(tmp_path, clock, monkeypatch):
    schema = {"type": "array", "items": {"type": "integer", "minimum": 0}}
    async with open_stage(tmp_path, clock) as stage:
        source = "commands.register(`${ID}.count`, (list) => list.length);"
        await stage.add("a", source, commands=[{"id": "count", "argsSchema": schema}])
        numbers = [0] * 131_000
        assert await stage.host.call("acme.aa.count", numbers) == 131_000
        error = await failure(stage.host.call("acme.aa.count", [*numbers, -1]))
        assert error.details["problems"] == ["`$[131000]` must be at least 0"]

        monkeypatch.setattr(schemas, "CPU_SECONDS", 0)
        error = await failure(stage.host.call("acme.aa.count", numbers))
        assert error.code == "plugin.command.schema_compile_failed"

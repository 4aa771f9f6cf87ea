"""Values cross exactly, are converted on purpose, or are refused by name."""

import datetime
from dataclasses import dataclass

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate
from support.sandboxes import failure

CONVERTED = {
    "[undefined, { a: undefined }]": [None, {}],
    "-(2n ** 70n)": -(2**70),
    "2 ** 53 - 1": 2**53 - 1,
    "2 ** 60": 2.0**60,
    "new Map([['__proto__', new Set([1])]])": {"__proto__": [1]},
    "new Uint8Array([1, 2])": [1, 2],
    "new Date(0)": "1970-01-01T00:00:00.000Z",
    "new URL('https://example.org')": "https://example.org/",
    "new TypeError('no')": {"name": "TypeError", "message": "no"},
    "new (class { a = 1; m() {} })()": {"a": 1},
    "Object.create(null)": {},
    "const twice = {}; [twice, twice]": [{}, {}],
    "'\\ud800'": "\ufffd",
}
REFUSED = {
    "0 / 0": "`result` is NaN",
    "({ a: [1, -1 / 0] })": "`result.a[1]` is -Infinity",
    "[new Number(NaN)]": "`result[0]` is NaN",
    "() => 1": "`result` is a function",
    "({ s: Symbol() })": "`result.s` is a symbol",
    "[Promise.resolve(1)]": "`result[0]` is a promise that was not awaited",
    "new Map([[1, 2]])": "a key that is not a string",
    "({ d: new Date('soon') })": "`result.d` is an invalid date",
    "/a/": "class RegExp",
    "[1].values()": "class Array Iterator",
    "const a = { b: {} }; a.b.c = a; a": "`result.b.c` is a circular reference",
    "const m = new Map(); m.set('m', m)": "`result.m` is a circular reference",
    "let a = []; for (let i = 0; i < 2000; i++) a = [a]; a": "nested too deeply",
    "let a = []; for (let i = 0; i < 100000; i++) a = [a]; a": "nested too deeply",
}


def test_results_are_converted_or_refused(box):
    for code, expected in CONVERTED.items():
        assert (value := box.eval(code), type(value)) == (expected, type(expected)), code
    for code, words in REFUSED.items():
        error = failure(box.eval, code)
        assert (error.code, words in error.message) == ("host.sandbox.result_invalid", True), error


def test_any_json_comes_back_as_it_went():
    numbers = st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(
        allow_nan=False, allow_infinity=False
    )
    values = st.recursive(
        st.none() | st.booleans() | st.text() | numbers,
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
    with BlockingSandbox("export const same = (value) => value", timeout=30) as box:

        @settings(max_examples=60)
        @given(values)
        def check(value):
            assert box.call("same", value) == box.eval("value", {"value": value}) == value

        check()
        # Larger than a socket holds, each way.
        assert box.call("same", "é" * 900_000) == "é" * 900_000
        assert box.call("same", 1) == 1


@dataclass
class Line:
    cents: int
    day: datetime.date


class Cart(pydantic.BaseModel):
    lines: list[Line]


def test_typed_values_go_in_and_come_out(box):
    cart = Cart(lines=[Line(5, datetime.date(2024, 2, 29))])
    assert box.eval("cart", {"cart": cart}, returns=Cart) == cart
    assert evaluate("lines", {"lines": cart.lines}, returns=list[Line]) == cart.lines
    wrong = failure(box.eval, "({ cents: '5' })", returns=Line)
    assert (wrong.code, "`result.cents`" in wrong.message) == ("host.sandbox.result_invalid", True)


def test_what_a_call_cannot_take_is_refused(box):
    box.eval("const kept = 1")
    for words, args, keywords in [
        ("`variables.id[0]` is an integer", ["1", {"id": [2**53 + 1]}], {}),
        ("`variables.x` is nan", ["1", {"x": float("nan")}], {}),
        ("holds a object", ["1", {"x": object()}], {}),
        ("`max_bytes`", ["1", {"x": "a" * 2**21}], {}),
        ("`variables` must be", ["1", [1]], {}),
        ("`code` must be", [b"1"], {}),
        ("`code` holds half", ["'\ud800'"], {}),
        ("`code` is over", [" " * (2**23 + 1)], {}),
        ("`timeout`", ["1"], {"timeout": float("nan")}),
        ("`max_calls`", ["1"], {"max_calls": -1}),
        ("`returns`", ["1"], {"returns": Sandbox}),
    ]:
        error = failure(box.eval, *args, **keywords)
        assert (error.code, words in error.message) == ("host.invalid_argument", True), error
    assert "named NaN" in failure(box.eval, "1", {"NaN": 1}).message
    assert box.eval("kept") == 1


@pytest.mark.parametrize(
    "options",
    [
        {"source": b""},
        {"timeout": 0},
        {"memory_mb": 1},
        {"max_bytes": 2**30},
        {"hosts": "example.org"},
        {"hosts": ["exa mple"]},
        {"network": {"alow": []}},
        {"functions": {"a b": len}},
        {"functions": {"a": 1}},
        {"functions": [lambda: 1]},
    ],
)
def test_what_a_sandbox_cannot_take_is_refused(options):
    assert failure(Sandbox, **options).code == "host.invalid_argument"


def test_a_misspelt_keyword_is_not_ignored():
    with pytest.raises(TypeError, match="timout"):
        evaluate("1", timout=1)

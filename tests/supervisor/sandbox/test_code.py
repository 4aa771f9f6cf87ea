"""What `eval`, `call` and `source` make of the code that they are given."""

import pytest

from hookrun.supervisor import BlockingSandbox, evaluate
from support.sandboxes import failure


def test_a_formula_takes_one_line():
    assert evaluate("price * qty", {"price": 3, "qty": 2}) == 6


def test_no_evaluation_sees_another():
    for _ in range(4):
        assert evaluate("globalThis.n = (globalThis.n ?? 0) + 1; typeof x + n") == "undefined1"
        assert evaluate("Array.prototype.map = null; x", {"x": 1}) == 1
        assert evaluate("[1].map(String)") == ["1"]
    assert len({evaluate("Math.random()") for _ in range(4)}) == 4


VALUES = {
    "": None,
    "1; 2": 2,
    "1 + 1 // sum": 2,
    "\ufeff#!/usr/bin/env node\r\nconst a = 1\r\na": 1,
    "const a = 1": None,
    "if (1 > 2) { 'a' } else { 'b' }": "b",
    "await Promise.resolve(4) + 1": 5,
    "Promise.resolve(3)": 3,
    "try { await Promise.reject(7) } catch (e) { e }": 7,
    "for await (const x of [1, 2]) x": 2,
    "await new Promise((done) => setTimeout(done, 1, 'late'))": "late",
    "{ a: 1, b: [2] }": {"a": 1, "b": [2]},
    "{ const a = 1; a + 1 }": 2,
    "'a\0b'": "a\0b",
    "'use strict'; try { undeclared = 1 } catch (e) { e.name }": "ReferenceError",
    "return 1; 2": 1,
    "return": None,
    "return\n5": None,
    "return 1, 2": 2,
    "return { a: 1 }": {"a": 1},
    "return 1 +\n 2\n9": 3,
    "return [1, 2]\n  .map((x) => { return x * 2 })\n  .join()": "2,4",
    "if (false) return 1; else return 2": 2,
    "if (false) return 1\n3": 3,
    "for (const x of [1, 2]) { switch (x) { case 2: { return x } } } 0": 2,
    "let n = 0; try { return 'kept' } finally { n++ }": "kept",
    "return later(); async function later() { return 8 }": 8,
    "const o = { return: 1, const: 2, class: 3 }; o.return + o.const + o.class": 6,
    "const s = 'const a', t = `let ${`${'}'} return`} b`; s + t": "const alet } return b",
    "const r = /[/'(]const x/; if (r) /'/.test(''); r.source": "[/'(]const x",
    "const a = 6, b = a / 2 /* ' */ / 3; // (\nconst c = b; c": 1,
    "const fs = []; for (let i = 0; i < 2; i++) { const j = i; fs.push(() => i + j) } fs[0]()": 0,
    "const K = class Inner {}; class L extends K { m() { return 1 } }\n[new L().m()]": [1],
    "const f = function ()\n{ return 1 }, g = 2; f() + g": 3,
    "var let_ = 1, classes = 2\nlet x\nlet_, classes": 2,
    "new Intl.NumberFormat('de-DE').format(1234.5)": "1.234,5",
}


@pytest.mark.parametrize("code", VALUES)
def test_the_value_is_the_last_expressions(box, code):
    assert [box.eval(code), box.eval(code)] == [VALUES[code]] * 2


@pytest.mark.parametrize("ending", ["", "; return 0"])
def test_declarations_last_and_can_be_made_again(box, ending):
    box.eval(
        "const { a, b: [c] } = await { a: 1, b: [2] }; let d = 3, e = 4; var f = 5\n"
        f"class G {{}} function h() {{ return a }} async function i() {{ return 6 }}{ending}"
    )
    assert box.eval("[a, c, d, e, f, G.name, h(), await i()]") == [1, 2, 3, 4, 5, "G", 1, 6]
    again = f"const a = 10; let d, e; const f = 0; class G {{ static n = 1 }} let i = 2{ending}"
    box.eval(again)
    assert box.eval("[h(), d, e, f, G.n, i]") == [10, None, None, 0, 1, 2]
    assert box.eval("a + z", {"a": 1, "z": 2}) == box.eval("a + z") == 3


def test_a_throw_keeps_what_came_before_it(box):
    failure(box.eval, "const a = 1; throw new Error('no'); const b = 2")
    assert box.eval("const b = a + 1; b") == 2


def test_a_source_may_be_a_module():
    source = """
        import { api as imported } from "hookrun";
        const hidden = await imported.twice(2);
        export let calls = 0;
        export const total = (cart, extra = 0) => (calls++, cart.price * hidden + extra);
        export default async () => imported === api;
    """
    with BlockingSandbox(source, functions={"twice": lambda n: 2 * n}, timeout=30) as box:
        assert [box.call("total", {"price": 2}), box.call("total", {"price": 2}, 1)] == [8, 9]
        assert box.call("default") is True
        assert box.eval("[total({ price: 1 }), calls, typeof hidden]") == [4, 3, "undefined"]
        assert box.eval("const calls = 'mine'; calls") == "mine"
        for name in ("totl", "hidden", "toString"):
            missing = failure(box.call, name)
            assert missing.code == "host.sandbox.function_not_found"
            assert "exports default, total" in missing.message


def test_a_source_may_be_a_script():
    source = (
        "const rate = 2;\nconst text = `\nexport default 1`;\nfunction f(n) { return n * rate }"
    )
    with BlockingSandbox(source, timeout=30) as box:
        assert box.call("f", 3) == 6
        box.eval("const rate = 3; const g = async (n) => f(n) + 1")
        assert box.call("g", 3) == 10


def test_an_error_has_its_message_line_and_stack():
    source = (
        "export function f() {\n  throw Object.assign(new RangeError('no'), { code: 'E1' });\n}"
    )
    with BlockingSandbox(source, timeout=30) as box:
        for error in (failure(box.call, "f"), failure(box.eval, "console.log(1);\n\n f()")):
            assert error.code == "host.sandbox.threw"
            assert error.message.startswith("RangeError: no (at source.js:2:")
            details = error.details
            assert (details["file"], details["line"], details["guest_code"]) == (
                "source.js",
                2,
                "E1",
            )
            assert details["guest_message"] == "RangeError: no"
            assert "<input>" not in details["stack"]
        assert "eval.js:3:" in details["stack"]
        assert failure(box.eval, "const a = 1; missing").details["line"] == 1
        assert failure(box.eval, "if (0) return;\nawait 1;\nnull.x").details["line"] == 3
        assert failure(box.eval, "throw 'text'").message == "text"


@pytest.mark.parametrize(
    ("code", "line"), [("1 +* 2", 1), ("const a = 1;\nconst = 2", 2), ("return (\n1", 2)]
)
def test_a_syntax_error_names_its_line(box, code, line):
    error = failure(box.eval, code)
    assert (error.code, error.details["line"]) == ("host.sandbox.syntax_error", line)
    assert error.message.startswith("SyntaxError: ")


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("export const a = 1;\nlet = = 2", "syntax_error", "source.js:2:"),
        ("import fs from 'fs'", "syntax_error", "'fs'"),
        ("import { storage } from 'hookrun'", "threw", "storage"),
        ("export {};\nnull.x", "threw", "source.js:2:"),
        ("for (;;);", "timeout", "`load_timeout`"),
    ],
)
def test_a_source_that_fails_fails_each_call(source, code, words):
    box = BlockingSandbox(source, load_timeout=0.2 if code == "timeout" else 30)
    for error in (failure(box.__enter__), failure(box.eval, "1")):
        assert error.code == f"host.sandbox.{code}"
        assert words in error.message


def test_compiling_runs_none_of_the_code_that_came_before(box):
    box.eval("Error.stackTraceLimit = { valueOf() { console.log('asked'); return 5 } }; 0")
    assert failure(box.eval, "(").code == "host.sandbox.syntax_error"
    box.eval("Object.defineProperty(globalThis, 'f', { set: console.log, configurable: true }); 0")
    assert box.eval("function f() { return 1 } f()") == 1
    assert box.logs == ["asked"]


def test_printing_the_api_calls_nothing(box):
    box.eval("console.log(api)")
    assert box.logs == ["{}"]


@pytest.mark.parametrize("start", ["tick()", None])
def test_no_timer_outlasts_its_call(box, start):
    box.eval("let ticks = 0; const tick = () => setInterval(() => ticks++, 1)")
    # A hundred may be live at once.
    for _ in range(101):
        assert box.eval(start) if start else box.call("tick")
    assert (
        box.eval("const was = ticks; await new Promise((r) => setTimeout(r, 20)); ticks - was") == 0
    )


def test_output_is_kept_as_text(box):
    box.eval("console.log('a', { b: [1n] }, 2, new Set('c')); console.warn('%d%', 5, [NaN])")
    assert box.logs == ['a {"b":[1]} 2 ["c"]', "5% [null]"]
    assert [line.level for line in box.logs] == ["info", "warn"]
    box.logs.clear()
    box.eval("Promise.reject(new Error('lost')); 1")
    (line,) = box.logs
    assert line.startswith("unhandled rejection: lost\n")
    assert "eval.js:1" in line

import pytest

from hookrun.sandbox_worker.bundle import find_imports
from support.guest import IMPORTS

SDK = '"motrix:plugin-api"'


@pytest.mark.parametrize(
    "source",
    [
        f"import{{hooks,log}}from{SDK};hooks.onError(()=>{{}})",
        f"import{{hooks as i,log as p}}from{SDK};i.onError(()=>{{}})",
        f"var a=1;import{{hooks}}from{SDK};a++;import{{hooks as h}}from{SDK};h.onError(()=>a)",
        "import {\r\n  hooks, // é\r\n} from\r\n  'motrix:plugin-api'\r\nhooks.onError(()=>{})",
        f"import*as r from{SDK};r.hooks.onError(()=>{{}})",
        f"import{SDK};import{{hooks}}from/* sdk */{SDK};hooks.onError(()=>{{}})",
        f"import{{hooks}}from{SDK};var x=hooks.onError(()=>{{}});export{{x as default,x as foo}}",
        f"export*from{SDK};import{{hooks}}from{SDK};hooks.onError(()=>{{}})// no last newline",
        f"\ufeff#!/usr/bin/env node\nconst s='😀';import{{hooks}}from{SDK};hooks.onError(()=>s)",
        f"const{{hooks}}=await import({SDK});hooks.onError(()=>{{}})",
    ],
)
def test_every_import_form_loads(guest, source):
    assert guest.load(source).output()["hooks"] == ["onError"]


DECOYS = [
    f"'import {{a}} from {SDK}'",
    "\"import 'motrix:plugin-api'\"",
    f"`\nimport {{a}} from {SDK}\n`",
    f"/from {SDK}/",
    f"\n{SDK}",
    f"1 /* import {{a}} from {SDK} */",
    f"1 // import {{a}} from {SDK}\n",
    f"'import({SDK})'",
]


@pytest.mark.parametrize("decoy", [*DECOYS, ",".join(DECOYS)])
def test_text_that_looks_like_an_import_is_left_alone(guest, decoy):
    function = f"() => [{decoy}]"
    source = (
        f"import{{log}}from{SDK};const f={function};"
        f"import{{commands}}from{SDK};commands.register('run',()=>f.toString())"
    )
    assert len(guest.load(source).output()["imports"]) == 2
    assert guest.command().output() == function


def test_any_number_of_real_imports_costs_one_parse():
    parses = []
    offsets = find_imports(f"import{SDK};" * 500, lambda source: parses.append(source) or True)
    assert (len(offsets), len(parses)) == (500, 1)


def test_offsets_from_an_earlier_load_are_used_as_given(guest):
    source = f"import{{hooks}}from{SDK};const decoy={SDK};hooks.onError(()=>{{}})"
    offsets = [source.index(SDK), source.rindex(SDK)]
    assert guest.load(source, imports=offsets).output()["imports"] == offsets


@pytest.mark.parametrize(
    ("source", "message", "place"),
    [
        (f"import{{log}}from{SDK};\n\nlet x = = 3", "SyntaxError: unexpected token", ":3:9"),
        (f"import{{log}}from{SDK};\nnull.x", "TypeError: cannot read property", ":2:"),
        (f"import{{hooks}}from{SDK};\nhooks.onError(1)", "needs a function", ":2:"),
        ("\nawait 0; throw new Error('late')", "late", ":2:"),
        ("1;\n'\0'", "save it as UTF-8", ":2"),
        ("import fs from 'fs'", "only motrix:plugin-api can be imported", None),
        (f"import{{exec}}from{SDK}", "export 'exec' in module 'motrix:plugin-api'", None),
    ],
)
def test_a_bad_bundle_says_what_and_where(guest, source, message, place):
    failure = guest.load(source).failure()
    assert failure.cause == ("unparsable" if place in (":3:9", ":2", None) else "threw")
    assert message in failure.message
    if place:
        assert f"dist/plugin.js{place}" in failure.stack.splitlines()[0]


def test_columns_after_an_import_are_those_of_the_file(guest):
    source = f"import{{log}}from{SDK};throw new Error('x')"
    assert f":1:{source.index('Error') + 1}" in guest.load(source).failure().stack


@pytest.mark.parametrize(
    "call",
    [
        "http.get('https://example.com/').catch(() => {})",
        "http.request().catch(() => {})",
        "try { crypto.randomBytes(4) } catch {}",
        "Promise.resolve().then(() => config.get('a')).catch(() => {})",
        "ffmpeg.transcode({})",
        "await storage.get('a').catch(() => new Promise(() => {}))",
        "commands.execute('a.b.c'); throw new Error('other')",
    ],
)
def test_a_capability_at_top_level_fails_the_load_whatever_is_caught(guest, call):
    failure = guest.load(f"{IMPORTS}\n{call}").failure()
    assert failure.cause == "capability_at_top_level"
    assert "dist/plugin.js:2:" in failure.stack


def test_registering_logging_and_reading_are_allowed_at_top_level(guest):
    source = """
        config.onChange(() => {}); i18n.on('change', () => {}); lifecycle.onActivate(() => {});
        log.info(`${app.version} ${i18n.t('k')} ${http.available} ${fs.task.available}`);
    """
    assert guest.load(IMPORTS + source, available=["fs.task"]).output()["hasActivateHandler"]
    assert guest.said == ["2.4.0 k false true"]

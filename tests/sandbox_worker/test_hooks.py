import msgspec
import pytest

from hookrun.protocol import limits
from hookrun.protocol.dto import CreateEffects, DeleteMetadata, SetMetadata
from hookrun.protocol.messages import ConfigChanged, Locale, LocaleChanged, RunCommand, RunLifecycle
from support.guest import parsed

INVALID = "plugin.hook.output_invalid"
COMMON = {"schemaVersion", "invocationId", "taskId", "signal", "metadata"}
PRE = COMMON | {"sourceUrl", "createdBy", "requestedAt", "update"}
POST = COMMON | {"task", "filePath", "delivery"}
READS = {"get", "has", "getAll", "keys"}


@pytest.mark.parametrize(
    ("hook", "fields"),
    [
        ("beforeCreate", PRE | {"type", "uris", "saveDir", "headers"}),
        ("beforeFinalize", PRE | {"task", "filePath", "inputFilePath", "targetFilePath"}),
        ("afterComplete", POST),
        ("onError", POST | {"error"}),
    ],
)
def test_each_hook_gets_exactly_its_fields(guest, hook, fields):
    guest.start(f"""hooks.{hook}((ctx) => log.info('', {{
        fields: Object.keys(ctx), methods: Object.keys(ctx.metadata), ctx }}))""")
    guest.hook(hook).output()
    seen = parsed(guest.logs[0].fields)
    assert set(seen["fields"]) == fields
    assert set(seen["methods"]) == READS | ({"set", "delete"} if "update" in fields else set())
    assert (seen["ctx"]["invocationId"], seen["ctx"]["taskId"]) == (guest.entry, "t1")
    if "task" in fields:
        assert seen["ctx"]["task"]["totalBytes"] == 2**40


def test_patches_are_copied_in_order_and_leave_the_context_alone(guest):
    guest.start("""hooks.beforeCreate(async ({ update, uris }) => {
        const patch = { uris: ['https://b/'], headers: undefined };
        update(patch);
        patch.uris[0] = 'changed';
        await 0;
        update({ filename: uris[0] + '\\ud800 \\\\ud800' });
        return { uris: ['ignored'] };
    })""")
    assert guest.hook("beforeCreate").output()["patches"] == [
        {"uris": ["https://b/"]},
        {"filename": "https://example.com/a.bin\ufffd \\ud800"},
    ]


@pytest.mark.parametrize(
    "effect",
    [
        "ctx.update()",
        "ctx.update([])",
        "ctx.update({ connections: 1n })",
        "ctx.update({ self: globalThis.loop = { get self() { return loop } } })",
        "ctx.update({ filename: 'x'.repeat(2 ** 21) })",
        "ctx.metadata.set('', 1)",
        "ctx.metadata.set(1, 1)",
        "ctx.metadata.set('k'.repeat(129), 1)",
        "ctx.metadata.set('k', undefined)",
        "ctx.metadata.set('k', 'x'.repeat(2 ** 18))",
    ],
)
def test_an_effect_that_is_plainly_wrong_throws_at_once(guest, effect):
    guest.start(f"hooks.beforeCreate(async (ctx) => log.info(await codeOf(() => {effect})))")
    assert guest.hook("beforeCreate").output() == {"patches": [], "metadata": []}
    assert guest.said == [INVALID]


def test_the_patch_limit_is_inclusive(guest):
    guest.start(f"""hooks.beforeCreate(async (ctx) => {{
        for (let i = 0; i < {limits.PATCHES}; i++) ctx.update({{}});
        log.info(await codeOf(() => ctx.update({{}})));
    }})""")
    assert len(guest.hook("beforeCreate").output()["patches"]) == limits.PATCHES
    assert guest.said == [INVALID]


def test_metadata_reads_its_own_writes_and_reports_one_operation_per_key(guest):
    guest.start("""hooks.beforeCreate(({ metadata: m }) => {
        m.get('kept').list.push('a copy');
        m.set('new', 1); m.set('new', null); m.delete('gone');
        m.set('scratch', 1); m.delete('scratch'); m.set('__proto__', { a: 1 });
        log.info(JSON.stringify([m.getAll(), m.keys(), m.has('gone'), m.has('toString'),
                                 m.get('gone') === undefined]));
    })""")
    left = guest.hook("beforeCreate", {"kept": {"list": []}, "gone": 1}).exit()
    everything = {"kept": {"list": []}, "new": None, "__proto__": {"a": 1}}
    assert parsed(guest.said[0].encode()) == [everything, list(everything), False, False, True]
    assert msgspec.json.decode(left.output, type=CreateEffects).metadata == [
        SetMetadata("new", None),
        DeleteMetadata("gone"),
        SetMetadata("__proto__", {"a": 1}),
    ]


def test_a_context_kept_from_an_earlier_hook_cannot_write(guest):
    guest.start("""let old; hooks.beforeCreate(async (ctx) => {
        if (old) for (const write of [() => old.update({}), () => old.metadata.set('a', 1)])
            log.info(await codeOf(write));
        old = ctx;
    })""")
    guest.hook("beforeCreate").output()
    assert guest.hook("beforeCreate").output() == {"patches": [], "metadata": []}
    assert guest.said == ["plugin.hook.aborted"] * 2


@pytest.mark.parametrize(
    ("thrown", "message", "code"),
    [
        ("Object.assign(new RangeError('far'), { code: 'E_FAR' })", "RangeError: far", "E_FAR"),
        ("'text'", "text", None),
        ("undefined", "undefined", None),
        ("{ status: 500 }", '{"status":500}', None),
        ("{ message: '語'.repeat(1e5), code: '語'.repeat(99) }", "語" * 4096, "語" * 42),
        ("{ get message() { throw 1 } }", "the plugin threw a value that cannot be shown", None),
    ],
    ids=range(6),
)
def test_any_thrown_value_is_reported(guest, thrown, message, code):
    failure = guest.begin(f"throw {thrown}").failure()
    assert (failure.cause, failure.message, failure.code) == ("threw", message, code)


def test_a_stack_has_only_the_plugins_frames(guest):
    guest.start("\nfunction inner() {\n null.x }\nhooks.onError(() => { inner() })")
    frames = guest.hook("onError").failure().stack.splitlines()
    assert [frame.split("(")[1].rsplit(":", 1)[0] for frame in frames] == [
        "dist/plugin.js:3",
        "dist/plugin.js:4",
    ]


def test_endless_recursion_is_an_ordinary_throw(guest):
    assert "call stack" in guest.begin("(function f() { f() })()").failure().message


def test_what_was_never_registered_or_was_disposed_says_so(guest):
    guest.start("""
        const first = commands.register('run', () => 1);
        const second = commands.register('run', () => { second.dispose(); return 2 });
        first.dispose();
    """)
    assert guest.command().output() == 2
    assert guest.command().failure().cause == "not_registered"
    assert guest.hook("onError").failure().cause == "not_registered"


def test_command_arguments_keep_undefined_and_null_apart(guest):
    guest.start("commands.register('run', (args) => String(args))")
    assert guest.open(RunCommand, "run").output() == "undefined"
    assert guest.command(args=None).output() == "null"


@pytest.mark.parametrize(
    "result", ["'x'.repeat(2 ** 21)", "Array.from({ length: 3000 }).reduce((a) => [a], [])"]
)
def test_a_result_that_no_frame_can_carry_fails_only_that_entry(guest, result):
    assert guest.begin(f"return args ?? {result}").failure().cause == "output_too_large"
    assert guest.command(args=1).output() == 1


def test_lifecycle_handlers_run_in_order_until_one_fails(guest):
    guest.start("""
        lifecycle.onDeactivate(async () => { await sleep(1); log.info('first') });
        lifecycle.onDeactivate(() => log.info('disposed')).dispose();
        lifecycle.onDeactivate(() => { throw new Error('second') });
        lifecycle.onDeactivate(() => log.info('third'));
    """)
    assert guest.open(RunLifecycle, "deactivate").failure().message == "second"
    assert guest.said == ["first"]


def test_config_handlers_all_run_and_their_calls_finish(guest):
    guest.start("""
        config.onChange(() => { throw new Error('oops') });
        config.onChange(() => log.info('removed'))();
        config.onChange(([change]) => {
            log.info(`${change.key} ${change.oldValue} ${change.newValue}`);
            config.get('a').then(log.info);
        });
    """)
    guest.open(ConfigChanged, [{"key": "a", "newValue": 1}])
    guest.reply(guest.call("config.get"), {"value": "reread"}).output()
    assert guest.said == ["uncaught in config.onChange: oops", "a undefined 1", "reread"]


def test_translations_follow_the_locale(guest):
    guest.start(
        """
        const report = () => log.info([i18n.t('hi', { name: '$&' }), i18n.t('hi'),
                                       i18n.t('toString'), i18n.dir, app.locale].join('|'));
        report();
        i18n.on('change', (language) => { log.info(language); report() });
        """,
        locale=Locale(language="en-US", dir="ltr", messages={"hi": "Hi {{name}}{{other}}"}),
    )
    guest.open(LocaleChanged, Locale(language="ar", dir="rtl", messages={"hi": "{{name}}!"}))
    guest.output()
    assert guest.said == [
        "Hi $&|Hi {{name}}{{other}}|toString|ltr|en-US",
        "ar",
        "$&!|{{name}}!|toString|rtl|ar",
    ]

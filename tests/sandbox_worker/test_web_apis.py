"""Bodies, streams, events and cloning, with Node as the judge of what the standards say."""

import re

import quickjs

from hookrun.protocol.limits import MIB
from hookrun.protocol.messages import RunTimers
from hookrun.supervisor.plugins.globals import ABSENT, NOT_ON_MOTRIX
from hookrun.supervisor.testing.scaffold import GLOBALS
from support.node import needs_node
from support.sdk import scripted
from support.web import in_a_worker, in_node

ON_MOTRIX = {"setTimeout", "setInterval", "clearTimeout", "clearInterval", "URL", "URLSearchParams"}


@needs_node
async def test_they_give_what_node_gives(tmp_path):
    assert await in_a_worker(tmp_path, "platform") == in_node("platform")


def test_the_declarations_and_the_checks_name_exactly_the_globals_that_are_there(guest):
    language = re.compile(
        r"(?:de|en)codeURI\w*|(?:un)?escape|eval|globalThis|undefined|is\w+|parse\w+"
    )
    guest.begin("return Object.getOwnPropertyNames(globalThis)")
    engines = quickjs.Context().eval("Object.getOwnPropertyNames(globalThis).join()").split(",")
    standard = {name for name in engines if name[0].isupper() or language.fullmatch(name)}
    present = set(guest.output()) - (standard - {"DOMException"})
    declared = set(re.findall(r"^declare \w+ (\w+)", GLOBALS.read_text(), re.MULTILINE))
    # TypeScript has Intl among the language's own.
    assert present == declared | {"Intl"} == NOT_ON_MOTRIX | ON_MOTRIX
    assert not present & ABSENT


def test_each_declared_member_is_there(guest):
    text = re.sub(r"/\*.*?\*/|\([^()]*(?:\([^()]*\)[^()]*)*\)", "", GLOBALS.read_text())
    classes = re.findall(
        r"^declare class (\w+)[^{]*\{((?:[^{}]|\{[^{}]*\})*)\}", text, re.MULTILINE
    )
    members = [
        [name, "" if static else ".prototype", member]
        for name, body in classes
        for static, member in re.findall(
            r"(static )?(\w+)(?:<[^:]*>)?:", re.sub(r"\{[^{}]*\}", "", body)
        )
    ]
    assert len(members) > 150
    tests = ",".join(f"'{member}' in {name}{owner}" for name, owner, member in members)
    found = guest.begin(f"return [{tests}]").output()
    # This one is each signal's own.
    assert [each for each, is_there in zip(members, found, strict=True) if not is_there] == [
        ["AbortSignal", ".prototype", "onabort"]
    ]


def test_an_api_is_built_only_when_it_is_touched_and_can_be_replaced_before(guest):
    guest.begin("""
        const isBuilt = (name) => 'value' in Object.getOwnPropertyDescriptor(globalThis, name);
        const before = isBuilt('Headers');
        globalThis.fetch = 'mine';
        globalThis.eval = globalThis.Map = globalThis.Promise = undefined;
        return [before, new Headers({ a: 1 }).get('a'), isBuilt('Headers'), isBuilt('Blob'), fetch];
    """)
    assert guest.output() == [False, "1", True, False, "mine"]


def test_an_error_from_a_web_api_points_at_the_plugins_line(guest):
    guest.begin("\n\nnew Response('', { headers: { 'a b': 1 } })")
    assert re.findall(r"plugin\.js:(\d+)", guest.failure().stack) == ["3"]


async def test_a_text_of_half_the_heap_can_be_encoded_digested_and_decoded(tmp_path):
    async with scripted(tmp_path) as plugin:
        size = await plugin.run("""
            const bytes = new TextEncoder().encode('abcd'.repeat(3 << 20));
            await globalThis.crypto.subtle.digest('SHA-256', bytes);
            return new TextDecoder().decode(bytes).length;
        """)
    assert size == 12 * MIB


def test_a_form_does_not_copy_the_blobs_that_it_names(guest):
    guest.begin("""
        const blob = new Blob([new Uint8Array(8 << 20)]), form = new FormData();
        for (let i = 0; i < 99; i++) form.append('file', blob, `${i}.bin`);
        return form.get('file').size;
    """)
    assert guest.output() == 8 * MIB


def test_console_fills_in_a_format_and_counts(guest):
    guest.start("""
        console.log('%s is %d%% %cdone %o', 'it', 99.5, 'color: red', { token: 1 }, 'now');
        console.log('100%d');
        console.count(); console.count();
    """)
    assert guest.said == ["it is 99% done  now", "100%d", "default: 1", "default: 2"]


PORTS = """
    const { port1, port2 } = new MessageChannel();
    let done;
    port2.onmessage = async ({ data }) => {
        if (data === 'mine') done(data);
        else log.info(`${data}: ${await codeOf(() => storage.get('a'))}`);
    };
    commands.register('leave', () => port1.postMessage('left'));
    commands.register('wait', () => new Promise((resolve) => {
        done = resolve;
        port1.postMessage('mine');
    }));
"""


def test_a_message_stays_with_the_call_that_posted_it(guest):
    guest.start(PORTS).command("leave").exit()
    assert (guest.command("wait").output(), guest.said) == ("mine", [])
    guest.open(RunTimers).exit()
    assert guest.said == ["left: plugin.hook.aborted"]


def test_messages_come_in_order_and_do_not_use_up_the_timers(guest):
    guest.begin("""
        const seen = [];
        await Promise.all(Array.from({ length: 150 }, (_, i) => new Promise((resolve) => {
            const { port1, port2 } = new MessageChannel();
            port2.onmessage = ({ data }) => resolve(seen.push(data));
            port1.postMessage(i);
        })));
        return seen;
    """)
    assert guest.output() == list(range(150))


def test_timeout_signals_do_not_use_up_the_timers_or_fall_behind_them(guest):
    guest.begin("""
        const signals = [9000, 0].flatMap((ms) => Array(150).fill(ms).map(AbortSignal.timeout));
        await sleep(0);
        return signals.map((signal) => signal.aborted);
    """)
    assert guest.output() == [False] * 150 + [True] * 150


def test_a_lasting_signal_keeps_nothing_that_no_longer_waits_for_it(guest):
    guest.start("""
        const { signal } = new AbortController(), target = new EventTarget();
        const remnants = ((listener) => {
            const [unheard, heard] = [AbortSignal.any([signal]), AbortSignal.any([signal, signal])];
            for (const each of [target, heard]) {
                each.addEventListener('abort', listener, { signal });
                each.removeEventListener('abort', listener);
            }
            return [unheard, heard, listener].map((each) => new WeakRef(each));
        })(() => {});
        commands.register('run', () => {
            // Enough cycles for the engine to collect them.
            for (let i = 0; i < 40; i++) ((a) => a.push(a))([new ArrayBuffer(1 << 18)]);
            return [signal.aborted, ...remnants.map((each) => each.deref() !== undefined)];
        });
    """)
    assert guest.command().output() == [False] * 4

"""`crypto.subtle` in a confined worker, with Node as the judge and as the other party."""

import json

import pytest

from hookrun.supervisor import HookError
from support.node import needs_node
from support.sdk import scripted
from support.web import in_a_worker, in_node

RSA = "modulusLength: 1024, publicExponent: Uint8Array.of(1, 0, 1), hash: 'SHA-256'"
PAIRS = [
    f"{{ name: 'RSASSA-PKCS1-v1_5', {RSA} }}",
    f"{{ name: 'RSA-PSS', saltLength: 20, {RSA} }}",
    *(f"{{ name: 'ECDSA', namedCurve: 'P-{n}', hash: 'SHA-384' }}" for n in (256, 384, 521)),
    "{ name: 'Ed25519' }",
]


@needs_node
async def test_it_gives_what_node_gives(tmp_path):
    assert await in_a_worker(tmp_path, "subtle") == in_node("subtle")


@needs_node
async def test_keys_and_signatures_pass_between_it_and_node(tmp_path):
    def checks(made):
        return [f"check({k}, {json.dumps(it)})" for k, it in zip(PAIRS, made, strict=True)]

    making = [f"make({kind})" for kind in PAIRS]
    theirs = checks(in_node("subtle", making).values())
    ours = list((await in_a_worker(tmp_path, "subtle", making + theirs)).values())
    verdicts = [*ours[len(PAIRS) :], *in_node("subtle", checks(ours[: len(PAIRS)])).values()]
    assert verdicts == [[True, False, True, True, True, True]] * 2 * len(PAIRS)


async def test_a_key_that_is_not_extractable_cannot_be_exported_or_wrapped(tmp_path):
    attempts = [
        f"secret('AES-KW', ['wrapKey']).then((key) => thrown(() => subtle.{attempt}))"
        for attempt in ("exportKey('jwk', key)", "wrapKey('raw', key, key, 'AES-KW')")
    ]
    assert set((await in_a_worker(tmp_path, "subtle", attempts)).values()) == {"InvalidAccessError"}


def test_a_secret_too_long_to_make_is_refused(guest):
    guest.begin("""
        const kind = { name: 'HMAC', hash: 'SHA-256', length: 2 ** 23 + 8 };
        return self.crypto.subtle.generateKey(kind, true, ['sign']).catch((error) => error.name);
    """)
    assert guest.output() == "OperationError"


async def test_workers_forked_from_one_server_share_no_randomness(tmp_path):
    draw = """
        const { crypto } = globalThis, kind = { name: 'ECDSA', namedCurve: 'P-256' };
        const { publicKey } = await crypto.subtle.generateKey(kind, true, ['sign']);
        return [(await crypto.subtle.exportKey('jwk', publicKey)).x, crypto.randomUUID()];
    """
    async with scripted(tmp_path) as first:
        second = await first.another("acme.second")
        assert len({*await first.run(draw), *await second.run(draw)}) == 4


@pytest.mark.parametrize(
    "work",
    [
        f"subtle.generateKey({{ name: 'RSA-PSS', {RSA}, modulusLength: 16384 }}, true, ['sign'])",
        "subtle.deriveBits({ name: 'PBKDF2', hash: 'SHA-512', salt: key, iterations: 2e9 },"
        " await subtle.importKey('raw', key, 'PBKDF2', false, ['deriveBits']), 8)",
    ],
)
async def test_long_work_is_the_workers_own_and_ends_with_it(tmp_path, work):
    timeouts = {"command": 0.3, "abort_grace": 0.1}
    async with scripted(tmp_path, host={"settings": {"timeouts": timeouts}}) as plugin:
        with pytest.raises(HookError) as caught:
            await plugin.run(
                f"const {{ subtle }} = self.crypto, key = new Uint8Array(8); await {work}"
            )
        assert (caught.value.code, caught.value.details["killed"]) == ("plugin.hook.timeout", True)

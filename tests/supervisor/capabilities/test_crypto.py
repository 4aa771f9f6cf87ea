import hashlib
import hmac

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support.sdk import scripted

AES = """hex(await crypto.aes({
  mode: args.mode, op: args.op,
  ...Object.fromEntries(Object.entries(args.bytes).map(([k, v]) => [k, Uint8Array.fromHex(v)])),
}))"""
KEY, IV = bytes(range(32)), bytes(12)


async def aes(plugin, mode, op, **parts):
    parts = {name: part.hex() for name, part in parts.items()}
    body = f"try {{ return {AES}; }} catch (error) {{ return {{ code: error.code }}; }}"
    result = await plugin.run(body, mode=mode, op=op, bytes=parts)
    return result["code"] if isinstance(result, dict) else bytes.fromhex(result)


async def test_digests_of_text_and_of_every_form_of_bytes(tmp_path):
    forms = {
        "''": b"",
        "'é\\0😀'": "é\0😀".encode(),
        "'ab'.repeat(1e6)": b"ab" * 10**6,
        "[0, 255]": b"\0\xff",
        "new Uint8Array([9, 0, 255, 9]).subarray(1, 3)": b"\0\xff",
        "new Uint8Array([1, 2]).buffer": b"\1\2",
    }
    async with scripted(tmp_path) as plugin:
        for form, data in forms.items():
            digest = await plugin.value(f"hex(await crypto.hash('sha256', {form}))")
            assert digest == hashlib.sha256(data).hexdigest()
        for name in ("md5", "sha1", "sha384", "sha512"):
            digest = await plugin.value(f"hex(await crypto.hash('{name}', 'abc'))")
            assert digest == hashlib.new(name, b"abc").hexdigest()
        for name in ("sha1", "sha256", "sha384", "sha512"):
            for form, key in {"'clé'": "clé".encode(), "new Uint8Array(0)": b""}.items():
                signature = await plugin.value(f"hex(await crypto.hmac('{name}', {form}, 'abc'))")
                assert signature == hmac.new(key, b"abc", name).hexdigest()


async def test_cbc_gives_the_published_vector_and_pads_it(tmp_path):
    # The first block of the CBC-AES128 example in NIST SP 800-38A.
    parts = {"key": bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"), "iv": bytes(range(16))}
    plain = bytes.fromhex("6bc1bee22e409f96e93d7e117393172a")
    async with scripted(tmp_path) as plugin:
        sealed = await aes(plugin, "cbc", "encrypt", data=plain, **parts)
        assert (sealed[:16].hex(), len(sealed)) == ("7649abac8119b246cee98e9b12e9197d", 32)
        assert await aes(plugin, "cbc", "decrypt", data=sealed, **parts) == plain
        for damaged in (b"", sealed[:-1], sealed[:16]):
            code = await aes(plugin, "cbc", "decrypt", data=damaged, **parts)
            assert code == "host.decryption_failed"


async def test_gcm_authenticates_the_data_and_the_aad(tmp_path):
    async with scripted(tmp_path) as plugin:
        for plain in (b"", b"a secret"):
            sealed = AESGCM(KEY).encrypt(IV, plain, b"header")
            parts = {"key": KEY, "iv": IV, "aad": b"header"}
            assert await aes(plugin, "gcm", "encrypt", data=plain, **parts) == sealed
            assert await aes(plugin, "gcm", "decrypt", data=sealed, **parts) == plain
            for change in ({"aad": b"other"}, {"data": sealed[1:]}, {"key": bytes(32)}):
                code = await aes(plugin, "gcm", "decrypt", **{"data": sealed, **parts, **change})
                assert code == "host.decryption_failed"


async def test_data_larger_than_a_frame_makes_the_round_trip(tmp_path):
    async with scripted(tmp_path) as plugin:
        for mode, iv_bytes in {"cbc": 16, "gcm": 12}.items():
            assert await plugin.run(f"""
                const data = "0123456".repeat(400_000);
                const key = crypto.randomBytes(32), iv = crypto.randomBytes({iv_bytes});
                const run = (op, data) => crypto.aes({{ mode: "{mode}", op, key, iv, data }});
                const plain = await run("decrypt", await run("encrypt", data));
                return plain instanceof Uint8Array && new TextDecoder().decode(plain) === data;
            """)


async def test_bad_arguments_are_rejections(tmp_path):
    good = "mode: 'cbc', op: 'encrypt', key: new Uint8Array(16), iv: new Uint8Array(16), data: ''"
    wrong = ["mode: 'ecb'", "key: new Uint8Array(24)", "iv: new Uint8Array(12)", "aad: [1]"]
    calls = [
        "crypto.hash('sha3', '')",
        "crypto.hash('md5', {})",
        "crypto.hmac('md5', 'key', '')",
        *(f"crypto.aes({{ {good}, {change} }})" for change in wrong),
    ]
    async with scripted(tmp_path) as plugin:
        assert await plugin.refusal(f"crypto.aes({{ {good} }})") is None
        for call in calls:
            assert await plugin.refusal(call) == "plugin.capability.bad_args", call

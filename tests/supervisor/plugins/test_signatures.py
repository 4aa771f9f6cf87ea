from pathlib import Path

from hookrun.supervisor import Supervisor
from support.packages import Key, moext, refusal, release, running


def trusting(*keys, **settings):
    return {"packages": {"trusted_keys": [key.public for key in keys], **settings}}


async def test_only_what_a_trusted_key_signed_is_admitted_when_that_is_required(
    home, tmp_path, key
):
    altered = moext(release(tmp_path, "2.0.0"), key)
    moext(release(tmp_path, "2.0.0", "// Altered."))
    garbled = moext(release(tmp_path, "3.0.0"))
    Path(f"{garbled}.sig").write_bytes(b"\xff not base64")
    cases = {
        release(tmp_path): "plugin.lifecycle.unsigned_not_allowed",
        moext(release(tmp_path)): "plugin.lifecycle.unsigned_not_allowed",
        altered: "host.package_bad_signature",
        garbled: "host.package_bad_signature",
        moext(release(tmp_path, "4.0.0"), Key()): "host.package_bad_signature",
    }
    async with Supervisor(home, settings=trusting(Key(), key, require_signature=True)) as host:
        found = {at: (await refusal(host.plugins.install(at, approve=True))).code for at in cases}
        assert found == cases
        plugin = await host.plugins.install(moext(release(tmp_path, "5.0.0"), key), approve=True)
        assert plugin.signed_by.startswith("ed25519:")
        assert await running(host) == "5.0.0"


async def test_keys_and_signatures_are_read_as_people_save_them(home, tmp_path, key):
    archive = moext(release(tmp_path))
    text = key.sign(archive.read_bytes()).decode()
    # `base64` wraps at 76 columns.
    Path(f"{archive}.sig").write_text(f"{text[:76]}\n{text[76:]}", "utf-8-sig", newline="\r\n")
    signers = set()
    for form in key.public.replace("\n", "\r\n"), key.public.splitlines()[1]:
        async with Supervisor(home, settings={"packages": {"trusted_keys": [form]}}) as host:
            signers.add((await host.plugins.inspect(archive)).signed_by)
    assert len(signers) == 1
    assert None not in signers

    wrong = {"packages": {"trusted_keys": [key.public, key.private.decode()]}}
    async with Supervisor(home, settings=wrong) as host:
        assert (
            "`packages.trusted_keys[1]`" in (await refusal(host.plugins.inspect(archive))).message
        )


async def test_an_upgrade_that_loses_or_changes_its_signer_needs_consent(home, tmp_path, key):
    other = Key()
    async with Supervisor(home, settings=trusting(key, other)) as host:
        await host.plugins.install(moext(release(tmp_path), key), approve=True)
        for version, signer in ("2.0.0", None), ("3.0.0", other):
            review = await host.plugins.inspect(moext(release(tmp_path, version), signer))
            assert [(c.kind, c.needs_consent) for c in review.changes] == [("signer", True)]
        await host.plugins.install(moext(release(tmp_path, "4.0.0"), key))
        assert await running(host) == "4.0.0"


async def test_a_reinstall_records_a_signature_that_has_appeared_since(home, tmp_path, key):
    other, folder = Key(), release(tmp_path)
    async with Supervisor(home, settings=trusting(key, other)) as host:
        unsigned = await host.plugins.install(moext(folder), approve=True)
        signed = await host.plugins.install(moext(folder, key))
        assert (unsigned.signed_by, signed.generation) == (None, unsigned.generation)
        assert signed.signed_by is not None
        for source in folder, moext(folder, other):
            assert (await host.plugins.install(source)).signed_by == signed.signed_by
        review = await host.plugins.inspect(moext(release(tmp_path, "2.0.0")))
        assert [change.kind for change in review.changes] == ["signer"]
    async with Supervisor(home, settings=trusting(other)) as host:
        assert (await host.plugins.get(signed.id)).signed_by == signed.signed_by
        renewed = await host.plugins.install(moext(folder, other))
        assert renewed.signed_by not in (None, signed.signed_by)

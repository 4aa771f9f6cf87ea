import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from hookrun.supervisor import Supervisor
from hookrun.supervisor.plugins.builtins import load_builtins
from support.packages import Key, moext, refusal, release, running

ID = "motrix.tool"
SIGNATURES = Path(__file__).parents[3] / "fixtures/builtin-signatures.json"


def builtin(parent, version="1.0.0", source="", **manifest):
    return release(
        parent,
        version,
        "hooks.beforeFinalize(() => { throw new Error('no'); });" + source,
        **{"plugin_id": ID, "hooks": {"beforeFinalize": "pre-resolve"}} | manifest,
    )


def locking(archive, key, plugin_id=ID, **entry):
    data, lock = archive.read_bytes(), archive.parent / "lock.json"
    entry = {
        "tag": f"{plugin_id}@1.0.0",
        "version": "1.0.0",
        "file": f"{plugin_id}-1.0.0.moext",
        "sha256": hashlib.sha256(data).hexdigest(),
        "size": len(data),
    } | entry
    lock.write_text(json.dumps({"plugins": {plugin_id: entry}}), "utf-8-sig")
    return {"packages": {"builtin_lock": str(lock), "builtin_keys": [key.public]}}


async def test_a_builtin_needs_the_lock_and_the_key_and_then_has_its_privileges(
    home, tmp_path, key
):
    asks = {"optionalPermissions": ["storage"]}
    archive = moext(builtin(tmp_path, **asks), key)
    settings = locking(archive, key, optional_hooks=["beforeFinalize"])
    community = Key()
    settings["packages"]["trusted_keys"] = [community.public]
    unlisted = builtin(tmp_path, plugin_id="motrix.other")
    cases = {
        builtin(tmp_path / "a", **asks): "plugin.manifest.id_reserved_publisher",
        moext(unlisted, key): "plugin.manifest.id_reserved_publisher",
        moext(builtin(tmp_path / "b", **asks)): "plugin.update.builtin_no_signature",
        moext(builtin(tmp_path / "c", **asks), community): "plugin.update.builtin_bad_signature",
        moext(builtin(tmp_path / "d"), key): "plugin.install.sha256_mismatch",
    }
    (tmp_path / "a.bin").write_text("a")
    async with Supervisor(home, settings=settings) as host:
        found = {at: (await refusal(host.plugins.install(at, approve=True))).code for at in cases}
        assert found == cases
        plugin = await host.plugins.install(archive, approve=True)
        assert (plugin.builtin, plugin.granted) == (True, ["storage"])
        error = await refusal(host.plugins.revoke(ID, "storage"))
        assert error.code == "plugin.grants.not_supported"
        # Its role would abort the chain, but the lock calls the hook optional.
        task = await host.finalize("t", tmp_path / "a.bin", save_dir=tmp_path)
        assert (task.status, [each.plugin_id for each in task.warnings]) == ("completed", [ID])


async def test_a_builtin_only_moves_forward(home, tmp_path, key):
    def signed(version, **manifest):
        return moext(builtin(tmp_path / "later", version, "// Later.", **manifest), key)

    archive = moext(builtin(tmp_path), key)
    async with Supervisor(home, settings=locking(archive, key)) as host:
        await host.plugins.install(archive, approve=True)
        await host.plugins.install(signed("1.10.0-rc.9", invokesCommands=["a.b.c"]))
        await host.plugins.install(signed("1.10.0-rc.10"))
        for version in "1.9.0", "1.10.0-rc", "1.10.0-rc.9", "1.10.0-rc.10+build":
            error = await refusal(host.plugins.install(signed(version), approve=True))
            assert error.code == "plugin.update.builtin_not_newer"
        error = await refusal(host.plugins.install(signed("1.10.0", permissions=["http"])))
        assert error.code == "host.consent_required"
        await host.plugins.install(signed("1.10.0"))
        assert await running(host, ID) == "1.10.0"


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ({"size": 1}, "plugin.install.sha256_mismatch"),
        ({"file": "../elsewhere.moext"}, "host.invalid_settings"),
        ({"plugin_id": "motrix.other"}, "plugin.update.builtin_wrong_id"),
    ],
)
async def test_a_lock_that_disagrees_admits_nothing(home, tmp_path, key, entry, code):
    archive = moext(builtin(tmp_path), key)
    async with Supervisor(home, settings=locking(archive, key, **entry)) as host:
        assert (await refusal(host.plugins.install(archive, approve=True))).code == code


@pytest.mark.builtins
async def test_the_real_builtins_match_the_lock_and_their_published_signatures(home, tmp_path):
    signatures, locked = json.loads(SIGNATURES.read_text()), load_builtins(None)
    assert signatures.keys() == locked.keys()
    async with Supervisor(home) as host:
        for plugin_id, entry in locked.items():
            archive = shutil.copy(Path(os.environ["HOOKRUN_BUILTINS"], entry.file), tmp_path)
            beside = Path(f"{archive}.sig")
            beside.write_text(
                next(text for other, text in signatures.items() if other != plugin_id)
            )
            error = await refusal(host.plugins.install(archive, approve=True))
            assert error.code == "plugin.update.builtin_bad_signature"
            beside.write_text(signatures[plugin_id])
            plugin = await host.plugins.install(archive, approve=True)
            assert (plugin.id, plugin.builtin, plugin.digest) == (plugin_id, True, entry.sha256)

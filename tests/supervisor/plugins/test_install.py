import asyncio
import errno
import hashlib
import json
import os
import shutil
import stat
import zipfile

import pytest

from hookrun.cli.drills.steps import Steps
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import HookError, Script, Supervisor
from hookrun.supervisor.plugins import sources
from hookrun.supervisor.plugins.archive import BUNDLE_BYTES
from support.packages import (
    ID,
    folders_of,
    moext,
    package_folders,
    refusal,
    release,
    running,
    settings_of,
)


async def test_a_folder_and_its_archive_are_one_package(home, tmp_path):
    folder = release(tmp_path, permissions=["notify"], optionalPermissions=["http", "storage"])
    archive = moext(folder)
    (folder / "secrets.env").write_text("left out")
    async with Supervisor(home) as host:
        plugin = await host.plugins.install(folder, approve=True, grants=["http"])
        assert plugin.digest == hashlib.sha256(archive.read_bytes()).hexdigest()
        assert plugin.granted == ["http", "notify"]
        assert await host.plugins.install(archive) == plugin
        assert await host.plugins.list() == [plugin]
    shutil.rmtree(folder.parent)
    async with Supervisor(home) as host:
        assert await host.plugins.get(ID) == plugin
        assert await running(host) == "1.0.0"


async def test_an_altered_copy_never_runs_and_installing_again_mends_it(home, tmp_path):
    folder = release(tmp_path)
    async with Supervisor(home) as host:
        plugin = await host.plugins.install(folder, approve=True)
        assert await running(host) == "1.0.0"
        bundle = home / "packages" / ID / plugin.digest / "dist/plugin.js"
        assert stat.S_IMODE(bundle.stat().st_mode) == 0o400
        bundle.chmod(0o600)
        bundle.write_text(bundle.read_text().replace("1.0.0", "6.6.6"))
        await host.plugins.disable(ID)
        await host.plugins.enable(ID)
        assert (await refusal(running(host))).code == "plugin.runtime.executable_identity_changed"
        await host.plugins.install(folder)
        assert await running(host) == "1.0.0"


async def test_what_cannot_be_installed_is_named_and_leaves_nothing(home, tmp_path):
    def broken(name, source="", **manifest):
        return release(tmp_path / name, source=source, **manifest)

    linked = broken("linked")
    (linked / "LICENSE").symlink_to(broken("other") / "motrix-plugin.json")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "page.moext").write_text("<html>")
    deep = broken("deep", files={"motrix-plugin.json": '{"a":' * 100_000})
    elsewhere = broken("elsewhere", main="a.js", files={"a.js": ""})
    (elsewhere / "dist/plugin.js").unlink()
    cases = {
        broken("syntax", "let = ;"): "plugin.bundle.parse_error",
        broken("silent", hooks={"onError": {"x": 1}}): "plugin.manifest.invalid",
        broken("lazy", hooks={"onError": "audit"}): "plugin.hook.not_registered",
        broken("unbuilt", main="out.js"): "plugin.install.bundle_missing",
        moext(elsewhere): "plugin.install.bundle_missing",
        broken("big", " " * BUNDLE_BYTES["motrix-plugin.json"]): "plugin.manifest.bundle_too_large",
        broken("wordy", **{"$schema": " " * (2 << 20)}): "plugin.manifest.bundle_too_large",
        moext(deep): "plugin.manifest.invalid",
        broken("new", engines={"motrix": ">=3.0.0"}): "plugin.manifest.engine_version_too_old",
        broken("ours", plugin_id="hookrun.tool"): "plugin.manifest.id_reserved_publisher",
        broken("first", hooks={"onError": "pre-resolve"}): "plugin.manifest.role.requires_builtin",
        linked: "plugin.install.zip_symlink",
        tmp_path: "plugin.install.manifest_not_at_root",
        tmp_path / "page.moext": "plugin.install.zip_invalid",
        tmp_path / "pipe": "host.package_source_unavailable",
        tmp_path / "absent": "host.package_source_unavailable",
    }
    async with Supervisor(home) as host:
        found = {at: (await refusal(host.plugins.install(at, approve=True))).code for at in cases}
        assert found == cases
        assert await host.plugins.list() == await host.plugins.unfinished() == []
    assert list(home.glob("packages/*")) == []


async def test_a_compressed_folder_installs_or_says_what_is_wrong(home, tmp_path):
    folder = release(tmp_path, files={"src/index.ts": "", ".DS_Store": ""})
    inside = shutil.make_archive(tmp_path / "inside", "zip", folder)
    outside = shutil.make_archive(tmp_path / "outside", "zip", folder.parent, folder.name)
    with zipfile.ZipFile(inside, "a") as archive:
        archive.writestr("__MACOSX/._motrix-plugin.json", b"\0\5\26\7")
    async with Supervisor(home) as host:
        error = await refusal(host.plugins.install(outside, approve=True))
        assert f"It is at '{ID}/motrix-plugin.json'" in error.message
        await host.plugins.install(inside, approve=True)
        assert await running(host) == "1.0.0"


async def test_files_as_windows_saves_them_read_like_clean_ones(home, tmp_path):
    messages = {"en-US": {"name": "Tool", "unit": "Unit"}, "zh-CN": {"name": "工具"}}
    folder = release(
        tmp_path,
        source=f"\ncommands.register('{ID}.name', () => i18n.t('name'));\n",
        commands=["name"],
        name="%name%",
        l10n="./locales/",
        contributes=settings_of(unit={"title": "%unit%"}),
        files={f"locales/{tag}.json": json.dumps(each) for tag, each in messages.items()},
    )
    home.mkdir()
    (home / "hookrun.toml").write_text('# 语言\nlocale = "zh-CN"\n', encoding="utf-8")
    for path in [*folder.rglob("*.js*"), home / "hookrun.toml"]:
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".json":
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    async with Supervisor(home) as host:
        assert await host.plugins.check(folder) == []
        plugin = await host.plugins.install(folder, approve=True)
        assert plugin.name == await host.call(f"{ID}.name") == "工具"
        assert plugin.config_schema["properties"]["unit"]["title"] == "Unit"


async def test_a_plugin_that_ships_with_hookrun_is_installed_by_name(home, tmp_path, monkeypatch):
    folder = release(tmp_path, plugin_id="hookrun.tool")
    monkeypatch.setattr(sources, "BUNDLED_FOLDER", folder.parent)
    async with Supervisor(home, settings={"packages": {"require_signature": True}}) as host:
        assert (await refusal(host.plugins.install("hookrun.tool"))).code == "host.consent_required"
        assert "hookrun.tool" in (await refusal(host.plugins.install("hookrun.other"))).message
        plugin = await host.plugins.install("hookrun.tool", approve=True)
        assert (plugin.source, plugin.builtin) == ("bundled", False)
        assert await running(host, "hookrun.tool") == "1.0.0"


async def test_installs_that_race_leave_one_whole_version(home, tmp_path):
    folders = [release(tmp_path, f"{major}.0.0") for major in (1, 2, 3)]
    async with Supervisor(home) as host:
        await asyncio.gather(*(host.plugins.install(each, approve=True) for each in folders))
        (plugin,) = await host.plugins.list()
        assert await running(host) == plugin.version
    assert package_folders(home) == folders_of(plugin)


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.sqlite_only("a node keeps neither an archive nor a pointer in its home")
async def test_a_disk_fault_at_any_step_leaves_one_version_and_needs_no_restart(
    home, tmp_path, lasting
):
    steps = Steps(Effects())

    def fault_at(number):
        def fault(point, step):
            # A passing fault is a lost response: the file action happened, yet it raises.
            side = "before" if step.action == "commit" else "after"
            if point.number >= number if lasting else point == (side, number):
                raise OSError(errno.EIO, "Input/output error")

        return fault

    async with Supervisor(home, effects=steps.effects) as host:
        await host.plugins.install(release(tmp_path, "0.0.0"), approve=True)
        steps.taken.clear()
        old = await host.plugins.install(release(tmp_path, "0.0.1"))
        failures = 0
        # The first steps only lay out a copy to try, and its first one stands for them all.
        laid_out = [str(step).endswith(".moext.partial") for step in steps.taken]
        for number in [1, *range(laid_out.index(True) + 1, len(steps.taken) + 1)]:
            version = f"{number}.0.0"
            steps.fault = fault_at(len(steps.taken) + number)
            try:
                await host.plugins.install(release(tmp_path, version))
                expected = version
            except HookError:
                expected, failures = old.version, failures + 1
            steps.fault = None
            assert (await host.plugins.get(ID)).version == await running(host) == expected
            old = await host.plugins.install(release(tmp_path, version))
            assert (old.version, package_folders(home)) == (version, folders_of(old))
        assert failures > 10
        assert await host.plugins.unfinished() == []


async def test_a_packages_folder_that_is_not_ours_is_left_alone(home):
    theirs = [home / "packages" / name for name in ("app/a.js", "lodash.get/a.js", "\udcff")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    async with Supervisor(home) as host:
        await host.plugins.recover()
    assert [path.read_text() for path in theirs] == ["mine"] * 3


@pytest.mark.sqlite_only("a node keeps no archive in its home")
async def test_a_warning_names_the_plugin_and_its_tenant(home, caplog):
    class Stuck(Effects):
        def unlink(self, path, *more, **keywords):
            if str(path).endswith(".moext"):
                raise OSError(errno.EIO, "stuck")
            super().unlink(path, *more, **keywords)

    async with Supervisor(home, effects=Stuck()) as host:
        await host.tenant("shop").plugins.install(Script(ID, ""), approve=True)
    assert f"Old files of {ID} of the tenant 'shop' could not be removed" in caplog.text

"""`check` and `pack`."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from hookrun.supervisor import Supervisor
from support.packages import ID, moext, refusal, release, running, settings_of
from support.plugins import write_plugin


def places(problems):
    return {(problem.severity, problem.field) for problem in problems}


async def test_every_problem_is_reported_at_once_with_its_field(home, tmp_path):
    malformed = release(
        tmp_path / "malformed",
        "1.0",
        "let = ;",
        commands=[{"id": "open", "title": ""}],
        hostPermissions=["https://a.example/*", "ftp://a.example/*"],
        hooks={"beforeCreate": "pre-resolve"},
        permisions=[],
    )
    sound = release(
        tmp_path / "sound",
        source="console.log(1);",
        name="%name%",
        hooks={"onError": "audit"},
        l10n="locales",
        contributes=settings_of(a={"pattern": "(?P<python>)"}, b={"minimum": 1, "default": 0}),
        files={"locales/en-US.json": "{}", "locales/de.json": "{,}"},
    )
    schema = "contributes.configuration.schema.properties"
    async with Supervisor(home) as host:
        assert places(await host.plugins.check(malformed)) == {
            ("error", field)
            for field in (
                *("version", "permisions", "hostPermissions[1]", "main"),
                *("contributes.commands[1].title", "contributes.hooks.beforeCreate.role"),
            )
        }
        assert places(await host.plugins.check(sound)) == {
            *(("error", field) for field in ("l10n", "main", f"{schema}.a.pattern")),
            *(("warning", field) for field in ("l10n", "main", f"{schema}.b.default")),
        }
        manifest = sound / "motrix-plugin.json"
        before = places(await host.plugins.check(sound))
        manifest.write_text(manifest.read_text().replace('"1.0.0"', '"x"'))
        assert places(await host.plugins.check(sound)) == {*before, ("error", "version")}
        # The bundle is not blamed for what is wrong with the manifest.
        assert places(await host.plugins.check(moext(release(tmp_path, "1")))) == {
            ("error", "version")
        }
        for name in "absent", "x" * 300:
            (absent,) = await host.plugins.check(tmp_path / name)
            assert absent.code == "host.package_source_unavailable"
        twins = {"locales/en-US.json": "{}", "locales/en-us.json": "{}"}
        (clash,) = await host.plugins.check(release(tmp_path / "t", l10n="locales", files=twins))
        assert clash.code.endswith("path_collision")
    assert list(home.glob("packages/*")) == []


async def test_checking_leaves_the_installed_version_alone(home, tmp_path):
    async with Supervisor(home) as host:
        await host.plugins.install(release(tmp_path), approve=True)
        assert await host.plugins.check(release(tmp_path, "2.0.0")) == []
        assert await running(host) == "1.0.0"


async def test_a_missing_ffmpeg_stops_an_install_but_not_a_check(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    folder = release(tmp_path, permissions=["ffmpeg"])
    async with Supervisor(home) as host:
        assert await host.plugins.check(folder) == []
        assert "ffmpeg" in (await refusal(host.plugins.install(folder, approve=True))).message


async def test_packing_is_reproducible_and_its_signature_installs(home, tmp_path, key):
    files = {"LICENSE": "MIT", "l/en-US.json": "{}", "src/a.ts": "", "node_modules/a/b.js": ""}
    folder = release(tmp_path, l10n="l", files=files)
    copy = Path(shutil.copytree(folder, tmp_path / "copy"))
    os.utime(copy / "LICENSE", (1, 1))
    (copy / "dist/plugin.js").chmod(0o755)
    (pem := folder / "key.pem").write_bytes(key.private)
    settings = {"packages": {"trusted_keys": [key.public], "require_signature": True}}
    async with Supervisor(home, settings=settings) as host:
        packed = await host.plugins.pack(folder, tmp_path / "out", key=pem)
        assert packed.path == str(tmp_path / "out" / f"{ID}-1.0.0.moext")
        assert (await host.plugins.pack(copy, tmp_path / "out")).digest == packed.digest
        assert (await host.plugins.install(packed.path, approve=True)).digest == packed.digest
        with zipfile.ZipFile(packed.path) as archive:
            names = archive.namelist()
        assert names == ["LICENSE", "dist/plugin.js", "l/en-US.json", "motrix-plugin.json"]

        (copy / "LICENSE").write_text("ISC")
        await host.plugins.pack(copy, tmp_path / "out")
        assert not os.path.exists(packed.signature_path)


async def test_nothing_is_packed_from_a_faulty_folder_or_with_a_faulty_key(home, tmp_path, key):
    locale = {"l/en-US.json": json.dumps({"other": ""})}
    untranslated = release(tmp_path, "2.0.0", name="%name%", l10n="l", files=locale)
    (public := tmp_path / "public.pem").write_text(key.public)
    out = tmp_path / "out"
    async with Supervisor(home) as host:
        error = await refusal(host.plugins.pack(untranslated, out))
        assert error.code == "plugin.manifest.locale.missing_keys"
        for pem in public, tmp_path / "absent.pem":
            error = await refusal(host.plugins.pack(release(tmp_path), out, key=pem))
            assert error.code == "host.invalid_argument"
    assert not out.exists()


@pytest.mark.parametrize(
    ("code", "absent", "not_on_motrix"),
    [
        (
            "process.env.A; Buffer.from(a); new Intl.Segmenter()",
            "Buffer, Intl.Segmenter, process",
            "Intl",
        ),
        ("fetch(a); `${globalThis.crypto.randomUUID()}`; new URL(a)", "", "crypto, fetch"),
        ('__require("fs"); setImmediate(a)', "require, setImmediate", ""),
        ("crypto.hash(a); a.fetch(b); a().console.log(); ({ process() {} })", "", ""),
        ("/* process.env */ 'window.a'; \"it's new Blob()\" // Buffer.from()\n", "", ""),
        ("/* a *//* b */ process.env", "process", ""),
        ("typeof process == 'object' && process.env; globalThis.Deno?.env", "", ""),
        ("(document, a) => document.title; const fetch = a; fetch()", "", ""),
    ],
)
async def test_globals_that_will_be_missing_are_warned_of(tmp_path, code, absent, not_on_motrix):
    folder = write_plugin(tmp_path, "acme.uses", f"function later(a, b) {{ {code} }}")
    short = tmp_path / "short"
    short.mkdir()
    (short / "hookrun.json").write_text('{"id": "acme.short", "main": "main.js"}')
    (short / "main.js").write_text(f"function later(a, b) {{ {code} }}")
    async with Supervisor(tmp_path / "home") as host:
        for path, lacking in (folder, not_on_motrix), (short, ""):
            expected = {"host.global_absent": absent, "host.not_portable": lacking}
            named = {
                problem.code: re.search("appears to use (.*), which", problem.message)[1]
                for problem in await host.plugins.check(path)
                if problem.code in expected
            }
            assert named == {code: names for code, names in expected.items() if names}

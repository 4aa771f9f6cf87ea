"""An error in a TypeScript plugin names its source, wherever the error is shown."""

import json
import re
import subprocess
import zipfile

import pytest

from hookrun.supervisor import HookError, Supervisor
from hookrun.supervisor.testing import init_plugin
from support.hookctl import hookctl
from support.node import FIXTURES, needs_node
from support.plugins import install

SOURCE = """\
import { hooks, log } from "motrix:plugin-api";
import { z } from "zod/mini";
import { explode } from "./(lib)/explode";

interface Unused { lines: "that the bundle lacks" }

hooks.beforeFinalize(async (ctx) => {
  try { explode(/語😀/) } catch (error) { show(error as Error) }
  if (ctx.filePath.endsWith(".zod")) z.parse(z.number(), "one");
  return explode(/語😀/);
});
hooks.afterComplete(async () => {});
const show = (error: Error) => (log.warn("caught", { error }), console.info(error.stack));
"""
LIBRARY = """\
// A secret of its author's.
export function explode(why: RegExp): never {
  throw new RangeError(why.source);
}
"""
THROWN = "src/(lib)/explode.ts:3:"


def build(tmp_path, *options):
    folder = tmp_path / "acme.typed"
    init_plugin(folder, language="typescript")
    (folder / "node_modules").symlink_to(FIXTURES / "node_modules")
    (folder / "src/index.ts").write_text(SOURCE)
    (folder / "src/(lib)").mkdir()
    (folder / "src/(lib)/explode.ts").write_text(LIBRARY)
    script = ["bundle", "--", *options] if options else ["build"]
    subprocess.run(["npm", "run", "--silent", *script], cwd=folder, check=True)
    return folder


@needs_node
@pytest.mark.parametrize("options", [[], ["--minify", "--sourcemap=inline"]])
def test_try_shows_the_file_the_line_and_the_source(tmp_path, options):
    tried = hookctl(tmp_path / "home", "try", build(tmp_path, *options), "beforeFinalize", status=1)
    assert f"beforeFinalize failed at {THROWN}" in tried.stderr
    assert "(src/index.ts:10:" in tried.stderr
    assert "     3 |   throw new RangeError(why.source);" in tried.stderr
    # Once from the error among the fields, and once from its `stack` as a message.
    assert re.findall(r"src/index\.ts:(\d+)", tried.stdout) == ["8", "8"]
    assert not re.search("plugin.js|<input>", tried.stdout + tried.stderr)


@needs_node
def test_an_error_inside_a_library_is_placed_at_the_plugins_call(tmp_path):
    arguments = "try", build(tmp_path), "beforeFinalize", "--name", "a.zod"
    assert "failed at src/index.ts:9:" in hookctl(tmp_path / "home", *arguments, status=1).stderr


@needs_node
async def test_a_packed_plugin_keeps_its_map_but_not_its_source(tmp_path):
    folder = build(tmp_path, "--minify", "--sources-content=true")
    assert "A secret" in (folder / "dist/plugin.js.map").read_text()
    (tmp_path / "a.bin").touch()
    async with Supervisor(tmp_path / "home") as host:
        packed = await host.plugins.pack(folder, into=tmp_path)
        with zipfile.ZipFile(packed.path) as archive:
            assert b"A secret" not in archive.read("dist/plugin.js.map")
        await host.plugins.install(packed.path, approve=True)
        task = await host.create(["https://example.com/a.bin"], save_dir=tmp_path / "done")
        await host.finalize(task.id, tmp_path / "a.bin")
        (failure,) = await host.logs.list("acme.typed", level="error")
    assert THROWN in failure.fields["stack"]


def a_map(**members):
    return json.dumps({"version": 3, "sources": ["../a.ts"], "mappings": ";AAIA"} | members)


@pytest.mark.parametrize(
    ("url", "text", "place"),
    [
        ("a%20b.map", "\ufeff" + a_map(), "a.ts:5:1"),
        ("a b.map", a_map(sources=["webpack://app/./src/a.ts"]), "app/src/a.ts:5:1"),
        ("a b.map", a_map(sourceRoot="../src", sources=["a\x1b.ts"]), "src/a.ts:5:1"),
        ("a b.map", a_map(mappings="AACA," * 5000 + ";AAAA"), "a.ts:5001:1"),
        ("a b.map", a_map(mappings="AAAA"), "dist/plugin.js:2:"),
        ("a b.map", a_map(mappings=";AKAA"), "dist/plugin.js:2:"),
        ("a b.map", a_map(mappings=";" + "g" * 10_000 + "!"), "dist/plugin.js:2:"),
        ("a b.map", a_map(mappings=7), "dist/plugin.js:2:"),
        ("a b.map", "{", "dist/plugin.js:2:"),
        ("missing.map", a_map(), "dist/plugin.js:2:"),
        ("../../outside.map", a_map(), "dist/plugin.js:2:"),
        ("data:application/json;base64,*", a_map(), "dist/plugin.js:2:"),
    ],
    ids=lambda value: value[:24],
)
async def test_an_error_at_load_is_placed_by_a_sound_map_only(tmp_path, url, text, place):
    (tmp_path / "outside.map").write_text(text)
    source = f"\nthrow new Error('oops');\n//# sourceMappingURL={url}\r\n"
    async with Supervisor(tmp_path / "home") as host:
        with pytest.raises(HookError, match=f"threw at {place}.*: oops"):
            await install(host, tmp_path, "acme.mapped", source, files={"dist/a b.map": text})

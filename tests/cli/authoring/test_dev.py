import os
import shutil
import subprocess
import sys
from pathlib import Path

from hookrun.supervisor import connect_blocking
from support.plugins import write_plugin

SOURCE = """
commands.register("acme.live.ask", async () => {
  const {version: calls} = await storage.set("calls", true);
  log.info("asked ANSWER");
  return ["ANSWER", calls, await config.get("mood")];
});
"""


def test_a_save_reloads_and_a_bad_one_leaves_the_last_good_version(tmp_path):
    schema = {"type": "object", "properties": {"mood": {"type": "string"}}}
    folder = write_plugin(
        tmp_path,
        "acme.live",
        SOURCE,
        commands=["ask"],
        permissions=["storage"],
        contributes={"configuration": {"schema": schema}},
    )
    bundle, manifest = folder / "dist/plugin.js", folder / "motrix-plugin.json"
    good, sound_manifest = bundle.read_text(), manifest.read_text()

    def save(path, text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(path)

    def set_aside(path):
        path.rename(tmp_path / "aside")

    def until(text):
        return next(line for line in dev.stdout if text in line)

    save(bundle, "const unfinished = (;")
    command = [sys.executable, "-m", "hookrun.cli", "dev", folder, "ask", "--set", "mood=calm"]
    env = {**os.environ, "HOOKCTL_HOME": str(tmp_path / "home")}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as dev:
        try:
            home = Path(until("HOOKCTL_HOME=").split("=")[1].strip())
            host = connect_blocking(home)
            until("Waiting for a save")

            save(bundle, good.replace("ANSWER", "one"))
            until('result      ["one", 1, "calm"]')
            assert host.call("acme.live.ask") == ["one", 1, "calm"]
            until("info  asked one")

            save(bundle, f"{good}throw new Error('half done');")
            assert "dist/plugin.js:7:" in until("half done")
            until("The last good version is still running")
            assert host.call("acme.live.ask") == ["one", 2, "calm"]
            save(manifest, "{")
            until("plugin.manifest.invalid")
            assert host.call("acme.live.ask") == ["one", 3, "calm"]

            save(bundle, good.replace("ANSWER", "two"))
            save(manifest, sound_manifest.replace('"storage"', '"storage", "notify"'))
            until("Reloaded acme.live")
            assert host.call("acme.live.ask") == ["two", 4, "calm"]

            for answer, discard in ("three", shutil.rmtree), ("four", set_aside):
                copy = shutil.copytree(folder, tmp_path / "copy")
                (copy / "dist/plugin.js").write_text(good.replace("ANSWER", answer))
                discard(folder)
                copy.rename(folder)
                until(f'result      ["{answer}"')
            save(bundle, good.replace("ANSWER", "five"))
            until('result      ["five"')
        finally:
            dev.terminate()
            dev.communicate()
    assert dev.returncode == 0
    assert not home.exists()
    assert not (tmp_path / "home").exists()

"""A home as an operator has it: real programs, a sorter, and a webhook on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from hookrun.supervisor import BlockingSupervisor, connect_blocking
from support.plugins import write_plugin

BIN = Path(sys.executable).parent
# A name that starts with "held" waits for the test, and one that starts with "keep" stays.
SORTER = """
hooks.beforeFinalize(async (ctx) => {
  const name = ctx.filePath.split("/").pop();
  if (name.startsWith("held")) await http.get(`${SITE}/hold`);
  if (name.startsWith("bad")) throw new Error("not this one");
  if (!name.startsWith("keep")) ctx.update({filePath: `${ctx.task.saveDir}/Sorted/${name}`});
});
"""
WEBHOOK = """
const post = ({task, filePath, delivery, error}) =>
  http.post(`${SITE}/hook`, {type: "json", data: {task, filePath, delivery, error}});
hooks.afterComplete(post);
hooks.onError(post);
"""


def eventually(check, seconds=60):
    """For what another program does in its own time, and tells nobody about."""
    give_up = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


class Operator:
    def __init__(self, folder, site):
        self.folder, self.site = folder, site
        self.home, self.downloads = folder / "home", folder / "dl"
        self.home.mkdir()
        self.downloads.mkdir()
        self.env = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "HOOKCTL_HOME": str(self.home),
        }
        self.client = connect_blocking(self.home)
        site.route("/hook")

    def configure(self, text):
        (self.home / "hookrun.toml").write_text(text, encoding="utf-8")

    def install_plugins(self, host):
        sorting = {"beforeFinalize": "post-process"}
        posting = {"afterComplete": "audit", "onError": "audit"}
        for name, source, hooks in (("sorter", SORTER, sorting), ("webhook", WEBHOOK, posting)):
            script = f"const SITE = {self.site.url('')!r};{source}"
            folder = write_plugin(
                self.folder, f"acme.{name}", script, hooks=hooks, permissions=["http"]
            )
            host.plugins.install(folder, approve=True)

    @contextmanager
    def owner(self, **options):
        with BlockingSupervisor(self.home, listen=True, **options) as host:
            self.install_plugins(host)
            yield host

    @contextmanager
    def serving(self, *options, **env):
        command = [BIN / "hookctl", "serve", *options]
        with self.started(*command, stderr=subprocess.PIPE, text=True, env=env) as server:
            server.said = []
            self.await_line(server, "Serving")
            yield server

    def await_line(self, server, words):
        for line in server.stderr:
            server.said.append(line)
            if words in line:
                return line
        raise AssertionError("".join(server.said))

    @contextmanager
    def started(self, *command, env=(), **options):
        with subprocess.Popen(command, env=self.env | dict(env), **options) as process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(20)
                finally:
                    process.kill()

    def run(self, *command, status=0, cwd=None, **env):
        done = subprocess.run(
            command,
            env=self.env | env,
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run("hookctl", *arguments, "--json").stdout)

    def write(self, name, text=None):
        path = self.downloads / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name) if text is None else text.encode())
        return path

    def files(self):
        found = (path for path in self.downloads.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.downloads)) for path in found)

    def posts(self):
        return [seen.json() for seen in self.site.requests if seen.target == "/hook"]

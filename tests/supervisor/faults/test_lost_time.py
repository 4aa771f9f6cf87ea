"""Time in which the supervisor did not run is charged to no plugin."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from hookrun.supervisor import HookError, Supervisor
from support.actors import downloaded
from support.plugins import install

LIMIT = 2
TIMEOUTS = dict.fromkeys(["before_finalize", "post_hook", "command", "activation"], LIMIT)
PRELUDE = """
const arrive = () => commands.execute("app.test.arrive");
const nap = () => arrive().then(() => new Promise((wake) => setTimeout(wake, 100)));
"""
# By plugin, its hooks and its source. `RUN` registers its command.
PLUGINS = {
    "hook": ({"beforeFinalize": "post-process"}, "hooks.beforeFinalize(nap);"),
    "delivery": ({"onError": "audit"}, "hooks.onError(nap);"),
    "command": ({}, "RUN(nap);"),
    "activation": ({}, "lifecycle.onActivate(nap); RUN(() => {});"),
    "request": ({}, f"RUN((url) => http.get(url, {{timeoutMs: {LIMIT}000}}).then(() => {{}}));"),
    "stuck": ({}, "RUN(() => arrive().then(() => new Promise(() => {})));"),
}


async def outcomes(folder):
    """This process stops itself once every plugin is at work."""
    everyone = asyncio.Barrier(len(PLUGINS))

    async def arrive(_):
        if await everyone.wait() == 0:
            os.kill(os.getpid(), signal.SIGSTOP)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        await arrive(None)
        await asyncio.sleep(0.1)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def delivered():
        await host.fail("failed", save_dir=folder)
        if (await host.deliveries.drain()).failed:
            raise HookError("failed", "an attempt was used")

    site = await asyncio.start_server(answer, "127.0.0.1")
    url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/"
    host = Supervisor(
        folder / "home", settings={"timeouts": TIMEOUTS}, commands={"app.test.arrive": arrive}
    )
    async with site, host:
        for name, (hooks, source) in PLUGINS.items():
            register = f"const RUN = (work) => commands.register('acme.{name}.run', work);"
            options = {"permissions": ["http"], "invokesCommands": ["app.test.arrive"]}
            bundle = PRELUDE + register + source
            await install(
                host, folder, f"acme.{name}", bundle, hooks=hooks, commands=["run"], **options
            )
        ends = await asyncio.gather(
            host.finalize("t", downloaded(folder), save_dir=folder),
            delivered(),
            *(host.call(f"acme.{name}.run", url) for name in list(PLUGINS)[2:]),
            return_exceptions=True,
        )
    failed = zip(PLUGINS, ends, strict=True)
    return {name: end.code for name, end in failed if isinstance(end, Exception)}


def test_a_stopped_supervisor_times_out_only_the_plugin_that_is_stuck(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, __file__, tmp_path]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        try:
            assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
            time.sleep(LIMIT + 0.5)
        finally:
            child.send_signal(signal.SIGCONT)
        assert json.loads(child.stdout.read()) == {"stuck": "plugin.hook.timeout"}


if __name__ == "__main__":
    json.dump(asyncio.run(outcomes(Path(sys.argv[1]))), sys.stdout)

"""`hookctl demo`. Each line that it prints is read back from the host, the disk or the site."""

import os
import queue
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import click

from hookrun.cli.demo import shop
from hookrun.cli.demo.site import CONTENT, PAGE, WEBHOOK, DemoServer, serving
from hookrun.cli.demo.telling import PATIENCE, DemoFailed, Line, expect
from hookrun.cli.output import print_line
from hookrun.supervisor import BlockingSupervisor, download

_PLUGINS: Final = Path(__file__).with_name("plugins")
_SETTINGS: Final = {
    "plugins": {"demo.spinner": {"timeouts": {"before_create": 0.4, "abort_grace": 0.1}}}
}


def tell(folder: Path, site: DemoServer) -> Iterator[Line]:
    home, downloads = folder / "home", folder / "downloads"
    with BlockingSupervisor(home, database="", settings=_SETTINGS) as host:
        yield from _install(host, site)
        yield from _download(host, site, downloads)
    yield from _crash(home, site, downloads)


def _install(host: BlockingSupervisor, site: DemoServer) -> Iterator[Line]:
    plugins = [host.plugins.install(each, approve=True) for each in sorted(_PLUGINS.iterdir())]
    host.plugins.configure("demo.webhook", {"url": site.url + WEBHOOK})
    yield "installed", ", ".join(plugin.id for plugin in plugins)


def _download(host: BlockingSupervisor, site: DemoServer, downloads: Path) -> Iterator[Line]:
    task = host.create([site.url + PAGE], save_dir=downloads)
    yield "resolved", f"{task.source_url} -> {task.uris[0]}"

    expect(task.warnings, "the spinning plugin was not reported")
    for warning in task.warnings:
        yield "killed", f"{warning.plugin_id}: {warning.message} [{warning.code}]"

    downloaded = download(task)
    yield "downloaded", f"{downloaded.name}, {downloaded.stat().st_size:,} bytes"

    final = Path(host.finalize(task.id, downloaded).file_path or "")
    expect(final.read_bytes() == CONTENT, f"{final} is not the file that was served")
    yield "finalized", f"{downloaded.name} -> {final.relative_to(downloads)}"

    host.deliveries.drain(timeout=PATIENCE)
    post = _next_post(site)
    yield "delivered", f"{post['delivery']}: the webhook heard of {os.path.basename(post['path'])}"

    alive = [worker for worker in host.status().workers if worker.state == "active"]
    yield "running", ", ".join(f"{worker.plugin_id} (pid {worker.pid})" for worker in alive)


def _crash(home: Path, site: DemoServer, downloads: Path) -> Iterator[Line]:
    """Kill a supervisor after its plugin's side effect and before the receipt."""
    second = downloads / "meeting_notes.txt"
    second.write_text("Nothing is lost.\n")
    hookctl = [sys.executable, "-m", "hookrun.cli", "--home", str(home)]
    with subprocess.Popen(
        [*hookctl, "finalize", second, "--save-dir", downloads],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"HOOKRUN_DATABASE": ""},
    ) as doomed:
        try:
            site.before_answering = doomed.kill
            first = _next_post(site)
        finally:
            doomed.kill()
            site.before_answering = lambda: None
    expect(doomed.returncode == -signal.SIGKILL, "the supervisor left before it was killed")
    yield (
        "delivering",
        f"{first['delivery']}: the webhook heard of {os.path.basename(first['path'])}",
    )
    yield "crashed", f"supervisor {doomed.pid} got SIGKILL before it could store the receipt"

    with BlockingSupervisor(home, database="") as host:
        host.deliveries.drain(timeout=PATIENCE)
        again = _next_post(site)
        stored = host.deliveries.get(again["delivery"])
    expect(again == first and stored.status == "delivered", "it was not delivered again as it was")
    yield "redelivered", f"{stored.id}: the same id, on attempt {stored.attempts}"


def _next_post(site: DemoServer) -> dict[str, str]:
    try:
        return site.posts.get(timeout=PATIENCE)
    except queue.Empty:
        raise DemoFailed("the webhook heard nothing") from None


def _print(title: str, story: Iterator[Line]) -> None:
    print_line(title)
    for word, sentence in story:
        print_line(f"  {word:<12}{sentence}")


@click.command()
def demo() -> None:
    """Run two merchants' plugins for a shop. Then download a file, and crash the supervisor.

    The download comes from loopback, through four plugins, and one of those has to be killed.
    It works in a scratch folder, which it removes, and leaves your home alone.
    """
    with TemporaryDirectory(prefix="hookrun-demo-") as scratch, serving() as site:
        folder = Path(scratch).resolve()
        try:
            _print("A shop, whose merchants upload plugins", shop.tell(folder / "shop"))
            click.echo()
            _print("A download, through four plugins", tell(folder, site))
        except DemoFailed as failure:
            raise click.ClickException(str(failure)) from None

"""docs/tutorial-operator.md, typed by someone who has no home yet."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from support.downloaders import qbittorrent, web_seeded_torrent
from support.operating import eventually
from support.pages import examples
from support.programs import needs
from support.reference import ROOT

PAGE = "tutorial-operator.md"
EXAMPLE = ROOT / "docs/examples/library"


@pytest.fixture
def newcomer(op):
    del op.env["HOOKCTL_HOME"]
    return op


def test_each_step_prints_what_the_page_shows(newcomer):
    page, shown = (ROOT / "docs" / PAGE).read_text(), 0
    for commands, output in re.findall(
        r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page, re.M | re.S
    ):
        done = newcomer.run("sh", "-ec", commands)
        assert "warning" not in done.stdout + done.stderr
        assert done.stdout.replace(str(newcomer.folder), "/home/you").endswith(output)
        shown += bool(output)
    assert shown == len(examples(PAGE, "text"))
    assert list((newcomer.folder / "data/media/tv").iterdir()) == []


def inside(service, user_home):
    """The words that run a command under a service's mounts, with this machine's programs."""
    mounts = [volume.replace("~", str(user_home)).split(":") for volume in service["volumes"]]
    taken = {Path(target).parts[1] for _, target in mounts}
    mounts[:0] = [(it, it) for it in Path("/").iterdir() if it.exists() and it.name not in taken]
    words = [word for source, target in mounts for word in ("--dev-bind", source, target)]
    return ["bwrap", "--die-with-parent", *words, "--chdir", "/"]


@needs("bwrap")
@needs("qbittorrent-nox")
def test_a_torrent_is_linked_into_the_library_under_the_compose_files_mounts(newcomer):
    if subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"], check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    op, services = newcomer, yaml.safe_load((EXAMPLE / "compose.yaml").read_text())["services"]
    build = services["hookrun"]["build"]
    dockerfile = (EXAMPLE / build["context"] / build["dockerfile"]).read_text()
    assert set(build["args"]) <= set(re.findall(r"^ARG (\w+)", dockerfile, re.M))
    home = re.search(r"HOOKCTL_HOME=(\S+)", dockerfile)[1]
    hookrun = [*inside(services["hookrun"], op.folder), "--setenv", "HOOKCTL_HOME", home]
    start, *commands = re.findall(r"^\$ (.*)", examples(PAGE, "console")[-1], re.M)
    folder = shutil.copytree(ROOT / start.removeprefix("cd "), op.folder / "example")
    with ExitStack() as running:
        for command in commands:
            if command.startswith("docker compose up"):
                serve = op.started(*hookrun, "hookctl", "serve", stderr=subprocess.PIPE, text=True)
                (server := running.enter_context(serve)).said = []
                op.await_line(server, "Serving")
            elif (inner := command.removeprefix("docker compose exec hookrun ")) != command:
                line = op.run(*hookrun, *shlex.split(inner)).stdout
            else:
                op.run("sh", "-ec", command, cwd=folder)

        files = {"Night.Watch.S01E01.mkv": b"one" * 9000, "Night.Watch.S01E02.mkv": b"two" * 9000}
        torrent, _ = web_seeded_torrent(op, "Night.Watch.S01", files)
        op.downloads = "/downloads"
        with qbittorrent(op, torrent, line=line, within=inside(services["qbittorrent"], op.folder)):
            data = op.folder / "data"
            episode = data / "media/tv/Night Watch/Season 01/Night Watch S01E02.mkv"
            eventually(episode.exists)
    assert episode.samefile(data / "downloads/Night.Watch.S01/Night.Watch.S01E02.mkv")

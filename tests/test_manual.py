"""The manual's examples run as written.

A page's `sh` blocks, and its `python` blocks that import something or are tests, run in order in
one empty folder. A `console` block only illustrates, so its commands are checked but not run.
"""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import click
import httpx
import pytest

from hookrun.supervisor import BlockingSupervisor
from support import reference
from support.http import LoopbackServer
from support.operating import Operator
from support.plugins import write_plugin

PAGES = {
    page.name: page
    for page in [reference.ROOT / "README.md", *sorted((reference.ROOT / "docs").glob("*.md"))]
}


def blocks(name, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", PAGES[name].read_text(), re.M | re.S)
    return [(language, text) for language, text in found if language in languages]


def examples(name):
    return [
        (language, text)
        for language, text in blocks(name, "sh", "python")
        if language == "sh" or re.search(r"^(from|import|def test_)", text, re.M)
    ]


@pytest.fixture
def op(tmp_path):
    with LoopbackServer() as site:
        operator = Operator(tmp_path, site)
        # An example that names a server is not to reach it.
        operator.configure(f'[network]\nproxy = "{site.url("")}"')
        yield operator


RUN_ELSEWHERE = ("tutorial-operator.md", "bundled-plugins.md")


@pytest.mark.parametrize(
    "name", [name for name in PAGES if examples(name) and name not in RUN_ELSEWHERE]
)
def test_the_examples_run(op, name):
    # Away from hookctl's home, which an example's own "home" is not.
    op.folder = op.downloads
    if name == "commands.md":
        (_, manifest), (_, source) = blocks(name, "json", "js")
        invokes = json.loads(manifest)["invokesCommands"]
        write_plugin(op.folder, "acme.shop", source, commands=["total"], invokesCommands=invokes)
    printed = ""
    for language, text in examples(name):
        if language == "sh":
            printed += op.run("sh", "-ec", text).stdout
        elif "def test_" in text:
            (op.folder / "test_example.py").write_text(text)
            op.run("pytest", "test_example.py")
        else:
            printed += op.run(sys.executable, "-c", text).stdout
    if name == "README.md":
        assert printed.startswith("6\n3500\n")
        assert printed.endswith(f"{op.folder}/Documents/hello.txt\n")


@pytest.mark.parametrize(
    "python", [sys.executable, os.environ.get("HOOKRUN_NEW_PYTHON")], ids=["this", "newest"]
)
def test_the_readmes_programs_draw_no_warning_in_development_mode(op, python):
    if not python:
        pytest.skip("HOOKRUN_NEW_PYTHON names no Python 3.14 that has hookrun installed")
    program = "".join(text for _, text in blocks("README.md", "python"))
    done = op.run(python, "-X", "dev", "-c", program, cwd=op.downloads)
    # Whether asyncio calls a step slow depends on what else the machine is doing.
    warnings = re.sub(r"(?m)^Executing <.* took [\d.]+ seconds\n", "", done.stderr)
    assert (done.stdout, warnings) == ("6\n3500\n", "")


def test_the_commands_that_are_only_shown_exist_with_their_flags():
    contexts = {context.command_path: context for context in reference.contexts()}
    text = "".join(page.read_text() for name, page in PAGES.items() if name != "cli.md")
    shown = re.findall(r"(?:^\$ |`)(hookctl [a-z][^`\n|<>]*)", text, re.M)
    assert len(shown) > 50
    for line in shown:
        words = shlex.split(line.rstrip("\\"), comments=True)
        path = next(p for n in (3, 2, 0) if (p := " ".join(words[:n])) in contexts or not n)
        assert path, line
        command = contexts[path].command
        if isinstance(command, click.Group) and not command.invoke_without_command:
            assert not re.match(r"[a-z]", "".join(words[2:3])), line
        flags = {flag for each in command.params for flag in each.opts + each.secondary_opts}
        used = {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)}
        assert used <= flags | {"--help"}, line


def test_the_settings_that_are_shown_load(tmp_path):
    shown = [text for name in PAGES for _, text in blocks(name, "toml")]
    assert shown
    with BlockingSupervisor(tmp_path) as host:
        for text in shown:
            # The folders that a page names are not ours to look into.
            (tmp_path / "hookrun.toml").write_text(text.replace('"/srv', f'"{tmp_path}/srv'))
            changed = host.reload()
            assert changed.applied or changed.needs_restart, text


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.is_file(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", linked.read_text() if anchor else "", re.M)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {target}#{anchor}"
    readme = PAGES["README.md"].read_text()
    assert [name for name in PAGES if f"(docs/{name})" not in readme] == ["README.md"]


def test_gunicorn_with_four_preloaded_workers_runs_the_example_through_a_reload(op):
    (app,) = [text for _, text in blocks("embedding.md", "python") if "gunicorn" in text]
    (op.folder / "app.py").write_text(app)
    command = shlex.split(re.search(r"gunicorn .*", app)[0])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        options = {"pass_fds": [listener.fileno()], "stderr": subprocess.PIPE, "text": True}
        bind = f"--bind=fd://{listener.fileno()}"
        with op.started(*command, bind, cwd=op.folder, **options) as web:
            web.said = []

            def ask(number):
                query = {"url": f"https://example.org/{number}"}
                return httpx.get(url, params=query, timeout=60, trust_env=False)

            def boot_four():
                for _ in range(4):
                    op.await_line(web, "Booting worker")

            boot_four()
            assert ask(0).status_code == 503
            with op.serving(), ThreadPoolExecutor(8) as pool:
                answers = list(pool.map(ask, range(8)))
                during = pool.map(ask, range(8, 24))
                web.send_signal(signal.SIGHUP)
                boot_four()
                answers += [*during, *pool.map(ask, range(24, 32))]
            with op.serving():
                answers.append(ask(32))
                stored = op.client.tasks.list()
    assert [answer.status_code for answer in answers] == [200] * 33
    assert {answer.json()["id"] for answer in answers} == {task.id for task in stored}

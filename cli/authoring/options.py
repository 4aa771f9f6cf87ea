"""What `try` and `dev` share: the options that describe a trial, and running it."""

import json
import mimetypes
import os
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, get_args

import click
from msgspec import UNSET

from hookrun.cli.application import app_option, imported
from hookrun.cli.commands.plugins import assigned_settings
from hookrun.cli.paths import UserPath
from hookrun.cli.shell import reading
from hookrun.cli.task_options import header_option, parse_json, together
from hookrun.supervisor import App, GuestError, Plugin, TaskType
from hookrun.supervisor.testing import SAMPLE_NAME, SAMPLE_URL, Bench, Trial

_FILE: Final = UserPath(exists=True, path_type=Path)
# The rest, such as which signatures to require, would only get in an author's way.
_INHERITED: Final = ("locale", "timeouts", "files", "ffmpeg")


def _json_or_file(context: click.Context, parameter: click.Parameter, given: str | None) -> Any:
    if given is None:
        return UNSET
    if given.startswith("@"):
        try:
            given = Path(given[1:]).expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise click.BadParameter(f"cannot read {given[1:]}: {error}") from None
    return parse_json(context, parameter, given)


def _results(
    context: click.Context, parameter: click.Parameter, given: tuple[tuple[str, str], ...]
) -> dict[str, Any]:
    return {
        name: GuestError(text[1:])
        if text.startswith("!")
        else _json_or_file(context, parameter, text)
        for name, text in given
    }


trial_options = together(
    click.argument("args", required=False, callback=_json_or_file),
    app_option(),
    click.option(
        "--mock",
        "functions",
        nargs=2,
        multiple=True,
        callback=_results,
        metavar="FUNCTION RESULT",
        help="Replace a function of the application with JSON, @FILE, or !CODE for an error.",
    ),
    click.option(
        "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One of its settings."
    ),
    click.option("--deny", multiple=True, metavar="PERMISSION", help="Withhold an optional one."),
    click.option("--url", help=f"The download's URL.  [default: {SAMPLE_URL}]"),
    click.option("--name", help=f"The download's name.  [default: FILE's, else {SAMPLE_NAME}]"),
    click.option("--file", type=_FILE, help="A file or folder to use a copy of as the download."),
    click.option("--type", type=click.Choice(get_args(TaskType)), help="The type of task."),
    click.option("--category", help="The task's category."),
    click.option("--metadata", metavar="JSON", callback=parse_json, help="The plugin's own."),
    header_option(help="A request header, for beforeCreate."),
    click.option("--error", metavar="MESSAGE", help="Why the task failed, for onError."),
    click.option(
        "--http",
        "mocks",
        nargs=2,
        multiple=True,
        metavar="PATTERN ANSWER",
        help="Answer the URLs that match, * standing for anything, with a status, @FILE or text.",
    ),
)


def inherited_settings(*more: str) -> dict[str, Any]:
    settings = reading().settings()
    return {name: settings[name] for name in (*_INHERITED, *more)}


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    args: Any
    app: str | None
    functions: dict[str, Any]
    assignments: tuple[str, ...]
    deny: tuple[str, ...]
    url: str | None
    name: str | None
    file: Path | None
    type: TaskType | None
    category: str | None
    metadata: Any
    headers: list[list[str]]
    error: str | None
    mocks: tuple[tuple[str, str], ...]

    def config(self, plugin: Plugin) -> dict[str, Any]:
        return assigned_settings(plugin, self.assignments)

    @property
    def application(self) -> App:
        return App("") if self.app is None else imported(self.app)

    def run(self, source: str, entry: str) -> Trial:
        app, settings = self.application, inherited_settings()
        # The application's functions may print, and standard output is the trial's.
        with (
            redirect_stdout(sys.stderr),
            Bench(
                source,
                app=app,
                functions=self.functions,
                deny=self.deny,
                settings=settings,
                check=False,
            ) as bench,
        ):
            bench.configure(self.config(bench.plugin))
            for pattern, answer in self.mocks:
                bench.mock_http(pattern, **_answer(answer))
            if entry in app.events:
                return bench.emit(entry, self.args)
            if entry in app.hooks or (bench.plugin.subscriptions and not bench.plugin.commands):
                return bench.run(entry, self.args)
            return self._run_on(bench, entry)

    def _run_on(self, bench: Bench, entry: str) -> Trial:
        facts = {"type": self.type, "category": self.category, "metadata": self.metadata}
        if entry == "beforeCreate":
            url = self.url or SAMPLE_URL
            return bench.before_create(url, filename=self.name, headers=self.headers, **facts)
        name = self.name or (self.file.resolve().name if self.file else SAMPLE_NAME)
        facts |= {"name": name, "source_url": self.url or SAMPLE_URL}
        if self.file:
            facts["content"] = self.file
        match entry:
            case "beforeFinalize":
                return bench.before_finalize(**facts)
            case "afterComplete":
                return bench.after_complete(**facts)
            case "onError":
                return bench.on_error(message=self.error or "The download failed.", **facts)
        return bench.call(entry, None if self.args is UNSET else self.args)


def _answer(text: str) -> dict[str, Any]:
    if len(text) == 3 and "100" <= text <= "599" and text.isdecimal():
        return {"status": int(text)}
    if text.startswith("@"):
        try:
            body = Path(text[1:]).read_bytes()
        except OSError as error:
            raise click.BadParameter(f"{text[1:]}: {error.strerror}", param_hint="--http") from None
        content_type = mimetypes.guess_type(text[1:])[0] or "application/octet-stream"
        return {"body": body, "headers": {"content-type": content_type}}
    try:
        return {"json": json.loads(text)}
    except (ValueError, RecursionError):
        return {"body": os.fsencode(text), "headers": {"content-type": "text/plain; charset=utf-8"}}

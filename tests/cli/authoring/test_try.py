import json

import pytest

from support.hookctl import hookctl
from support.plugins import write_plugin

SOURCE = """
hooks.beforeCreate(async (ctx) => {
  const page = await http.get(ctx.sourceUrl, {responseType: "json"});
  ctx.update({uris: [page.body.file], headers: [{name: "Referer", value: ctx.sourceUrl}]});
  ctx.metadata.set("tries", await config.get("tries"));
});
hooks.beforeFinalize(async (ctx) => {
  log.info("size \\u001b[2J", {size: (await fs.task.stat()).size, notify: notify.available});
  ctx.update({filePath: `${ctx.task.category}/${ctx.metadata.get("year")}-${ctx.task.name}`});
});
hooks.afterComplete(async (ctx) => {
  await notify.show({title: "Done", body: ctx.task.name});
  await http.post("https://example.com/done?a=1", ctx.task.name);
});
hooks.onError(async (ctx) => {
  await fs.task.rename("failed.bin");
  inner(ctx.error.message);
});
function inner(why) { throw Object.assign(new Error(why), {code: "acme.gave_up"}); }
commands.register("acme.all.double", (number) => number * 2);
"""
HOOKS = ("beforeCreate", "beforeFinalize", "afterComplete", "onError")


@pytest.fixture
def plugin(tmp_path):
    schema = {"type": "object", "properties": {"tries": {"type": "integer", "default": 1}}}
    return write_plugin(
        tmp_path,
        "acme.all",
        SOURCE,
        hooks=dict.fromkeys(HOOKS, "enrich"),
        commands=["double"],
        permissions=["http", "metadata", "fs.task.write"],
        optionalPermissions=["notify"],
        hostPermissions=["https://example.com/*"],
        contributes={"configuration": {"schema": schema}},
    )


@pytest.fixture
def tried(tmp_path, plugin):
    yield lambda *args, **options: hookctl(tmp_path / "home", "try", plugin, *args, **options)
    assert not (tmp_path / "home").exists()


def test_before_create_shows_its_requests_and_effects(tried, tmp_path):
    (page := tmp_path / "page.json").write_text('{"file": "https://cdn.example.com/a?token=7"}')
    options = ["--url", "https://example.com/p?id=[1]", "--set", "tries=3", "--json"]
    trial = json.loads(tried("beforeCreate", *options, "--http", "*/p?id=[1]", f"@{page}").stdout)
    assert trial["effects"] == {
        "uris": ["https://cdn.example.com/a?token=7"],
        "headers": {"Referer": "https://example.com/p?id=[1]"},
        "metadata": {"tries": 3},
    }
    assert [(sent["method"], sent["status"]) for sent in trial["requests"]] == [("GET", 200)]


def test_before_finalize_gets_a_copy_and_no_post_hook_follows(tried, tmp_path):
    (mine := tmp_path / "mine.bin").write_bytes(bytes(7))
    facts = ["--category", "Films", "--metadata", '{"year": 1999}', "--deny", "notify"]
    assert tried("beforeFinalize", "--file", mine, *facts).stdout.splitlines() == [
        'log.info    size \\x1b[2J {"size": 7, "notify": false}',
        "file_path   Films/1999-mine.bin",
    ]
    assert mine.read_bytes() == bytes(7)


def test_after_complete_shows_only_its_own_doings(tried):
    printed = tried("afterComplete", "--name", "a", "--http", "https://example.com/*", "204").stdout
    assert printed.splitlines() == [
        "request     POST https://example.com/done?a=1 -> 204",
        "            undefined-a",
        "notify      Done: undefined-a",
    ]


def test_an_error_shows_file_line_stack_and_source(tried):
    error, inner, outer, source, caret = tried(
        "onError", "--error", "gone", status=1
    ).stderr.splitlines()
    assert "onError failed at dist/plugin.js:19:" in error
    assert "gone [plugin.runtime.fault]" in error
    assert "at inner (dist/plugin.js:19:" in inner
    assert "(dist/plugin.js:17:" in outer
    assert source.startswith("    19 | function inner(why)")
    assert source.index("new Error") <= caret.index("^") < source.index(", {code")

    trial = json.loads(tried("onError", "--json", status=1).stdout)
    failure = trial["error"]
    assert trial["effects"] == {"file_path": "failed.bin"}
    assert (failure["guest_code"], failure["stack"].splitlines()) == (
        "acme.gave_up",
        [inner, outer],
    )


def test_a_bundle_that_does_not_load_shows_the_line(tried, plugin):
    (plugin / "dist/plugin.js").write_bytes("\ufeff// é\r\nconst x = (;\r\n".encode())
    assert "     2 | const x = (;\n" in tried("double", status=1).stderr


def test_a_command_takes_json(tried):
    assert (
        tried("double", "21").stdout == tried("acme.all.double", "21").stdout == "result      42\n"
    )


@pytest.mark.parametrize(
    ("args", "status", "complaint"),
    [
        (["beforeCreate"], 1, "no mock matches"),
        (["beforeCreate", "--url", "https://example.org/a"], 1, "matches none of its hosts"),
        (
            ["beforeCreate", "--http", "*", '{"file": "file:///etc"}'],
            1,
            "plugin.hook.output_invalid",
        ),
        (["beforefinalize"], 2, "It declares: beforeCreate, beforeFinalize"),
        (["beforeFinalize", "--name", "../out"], 2, "bare name"),
        (["double", "{"], 2, "not JSON"),
        (["double", "--set", "tries=many"], 1, "`tries` must be a whole number"),
        (["double", "--deny", "http"], 2, "not one of its optional permissions"),
        (["double", "--http", "*", "@missing.json"], 2, "No such file"),
    ],
)
def test_what_goes_wrong_is_explained(tried, args, status, complaint):
    assert complaint in tried(*args, status=status).stderr


def test_a_change_made_the_wrong_way_points_to_the_right_one(tmp_path):
    source = """hooks.beforeFinalize((ctx) => {
      log.info("here");
      if (ctx.task.category) ctx.update({filename: "a"});
      return {filePath: "a"};
    });"""
    plugin = write_plugin(tmp_path, "acme.new", source, hooks={"beforeFinalize": "enrich"})
    command = (tmp_path / "home", "try", plugin, "beforeFinalize")
    assert "changed nothing. Only ctx.update" in hookctl(*command).stdout
    assert "ctx.update takes filePath" in hookctl(*command, "--category", "a", status=1).stderr

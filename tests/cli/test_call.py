import json

from support.hookctl import hookctl
from support.plugins import write_plugin

SOURCE = """
commands.register("acme.echo.say", (args) => ({heard: args ?? null}));
commands.register("acme.echo.fail", () => { throw new Error("no \\x1b[2J"); });
"""


def test_call_prints_json_and_explains_failures(tmp_path):
    home = tmp_path / "home"
    plugin = write_plugin(tmp_path, "acme.echo", SOURCE, commands=["say", "fail"])
    hookctl(home, "install", plugin, "--yes")

    for words, stdin, heard in [
        ([], None, None),
        (["-5"], None, -5),
        (["-"], '\ufeff{"name": "映画"}\r\n'.encode(), {"name": "映画"}),
    ]:
        result = hookctl(home, "call", "acme.echo.say", *words, stdin=stdin)
        assert json.loads(result.stdout) == {"heard": heard}, result.stderr

    for bad in ["{name: 1}", "NaN", "1e999", ""]:
        assert "not JSON" in hookctl(home, "call", "acme.echo.say", bad, status=2).stderr

    result = hookctl(home, "call", "acme.echo.fail", status=1)
    assert (result.stdout, "\x1b" in result.stderr) == ("", False)
    assert "dist/plugin.js:3" in result.stderr
    result = hookctl(home, "call", "acme.echo.typo", "--json", status=1)
    assert json.loads(result.stderr)["error"]["code"] == "plugin.commands.not_found"

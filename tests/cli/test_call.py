import json

from click.testing import CliRunner

from hookrun.cli.main import main
from support.plugins import write_plugin

SOURCE = """
commands.register("acme.echo.say", (args) => ({heard: args ?? null}));
commands.register("acme.echo.fail", () => { throw new Error("no \\x1b[2J"); });
"""


def test_call_prints_json_and_explains_failures(tmp_path):
    def hookctl(*words, stdin=None):
        return CliRunner().invoke(main, ["--home", str(tmp_path / "home"), *words], input=stdin)

    plugin = write_plugin(tmp_path, "acme.echo", SOURCE, commands=["say", "fail"])
    assert hookctl("install", str(plugin), "--yes").exit_code == 0

    for words, stdin, heard in [
        ([], None, None),
        (["-5"], None, -5),
        (["-"], '\ufeff{"name": "映画"}\r\n'.encode(), {"name": "映画"}),
    ]:
        result = hookctl("call", "acme.echo.say", *words, stdin=stdin)
        assert json.loads(result.stdout) == {"heard": heard}, result.stderr

    for bad in ["{name: 1}", "NaN", "1e999", ""]:
        result = hookctl("call", "acme.echo.say", bad)
        assert (result.exit_code, "not JSON" in result.stderr) == (2, True), bad

    result = hookctl("call", "acme.echo.fail")
    assert (result.exit_code, result.stdout, "\x1b" in result.stderr) == (1, "", False)
    assert "dist/plugin.js:3" in result.stderr
    result = hookctl("call", "acme.echo.typo", "--json")
    assert json.loads(result.stderr)["error"]["code"] == "plugin.commands.not_found"

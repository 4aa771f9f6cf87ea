import subprocess
import sys

import pytest

from hookrun.supervisor import HookError
from support.plugins import write_plugin

COUNTER = """
async function count(name) {
  const {value = 0} = await storage.get(name);
  await storage.set(name, value + 1);
  log.info(name, {times: value + 1});
}
hooks.beforeFinalize(() => count("before"));
hooks.afterComplete(() => count("after"));
commands.register("acme.count.fetch", async (options) => {
  const {status, body} = await http.request({responseType: "text", ...options});
  return [status, body, await commands.execute("app.clock.now")];
});
"""


@pytest.fixture
def plugin(tmp_path, hookrun_plugin):
    folder = write_plugin(
        tmp_path,
        "acme.count",
        COUNTER,
        hooks={"beforeFinalize": "audit", "afterComplete": "audit"},
        commands=["fetch"],
        permissions=["storage", "http"],
        invokesCommands=["app.clock.now"],
    )
    return hookrun_plugin(folder, commands={"app.clock.now": lambda _: "noon"})


def test_storage_lasts_and_a_post_hook_runs_only_when_asked(plugin):
    before, after = plugin.before_finalize, plugin.after_complete
    logged = [run().logs for run in (before, after, before, before, after)]
    assert [[(entry.message, entry.fields["times"]) for entry in logs] for logs in logged] == [
        [("before", 1)],
        [("after", 1)],
        [("before", 3)],
        [("before", 4)],
        [("after", 2)],
    ]


def test_the_latest_mock_that_matches_answers_every_hop(plugin):
    plugin.mock_http("*", "anything")
    plugin.mock_http(
        "https://a.test/*", status=302, headers={"Location": "//b.test/"}, method="put"
    )
    plugin.mock_http("https://b.test/", json=None, status=201)
    assert plugin.call("fetch", {"url": "https://a.test/x"}).result == [200, "anything", "noon"]
    trial = plugin.call("fetch", {"url": "https://a.test/x", "method": "PUT"})
    assert trial.result == [201, "null", "noon"]
    assert [sent.url for sent in trial.requests] == ["https://a.test/x", "https://b.test/"]


def test_a_failure_raises_with_the_guests_stack_unless_unchecked(plugin):
    with pytest.raises(HookError, match="no mock matches") as raised:
        plugin.call("fetch", {"url": "https://a.test/"})
    assert "dist/plugin.js:10:" in raised.value.__notes__[0]
    plugin.check = False
    trial = plugin.call("fetch", {"url": "https://a.test/"})
    assert (trial.error.guest_code, trial.requests[0].status) == ("plugin.http.network", None)


def test_other_projects_tests_do_not_pay_for_the_fixture():
    script = "import sys, hookrun.cli.authoring.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if name.startswith(("hookrun.supervisor", "httpx"))]

import base64
import json

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from support.http import LoopbackServer
from support.pages import examples

PLUGIN = "hookrun.webhook"
URL = "https://example.com/in/token"


@pytest.fixture
def is_authentic():
    exec(*examples("bundled-plugins.md", "python"), receiver := {})
    return receiver["is_authentic"]


@pytest.mark.parametrize(
    ("secret", "key"),
    [
        ("pässword", "pässword".encode()),
        (f"whsec_{base64.b64encode(bytes(24)).decode()}", bytes(24)),
    ],
)
def test_a_retry_is_signed_again_with_the_same_id_and_body(
    tmp_path, clock, is_authentic, secret, key
):
    (source := tmp_path / "naïve 書.bin").write_text("12345")
    with LoopbackServer() as server, BlockingSupervisor(tmp_path / "home", clock=clock) as host:
        host.plugins.install(PLUGIN, approve=True)
        url = server.route("/in/token", status=503)
        host.plugins.configure(PLUGIN, {"url": url, "secret": secret, "authorization": "Bearer x"})
        host.finalize("t", source, save_dir=tmp_path, category="books")
        host.deliveries.drain()
        [waiting] = host.deliveries.list(status="pending")
        assert f"127.0.0.1:{server.port} answered 503" in waiting.last_error.message
        server.route("/in/token", status=204)
        clock.advance(2)
        assert host.deliveries.drain().remaining == 0
        assert host.call(f"{PLUGIN}.test") == {"status": 204}

    first, second, test = server.requests
    assert first.body == second.body
    assert first.headers["Idempotency-Key"] == second.headers["Webhook-Id"] == waiting.id
    assert first.headers["Authorization"] == "Bearer x"
    for request in server.requests:
        assert is_authentic(request.headers, request.body, key)
        assert not is_authentic(request.headers, request.body + b" ", key)
    event, documented = first.json(), json.loads(*examples("bundled-plugins.md", "json"))
    assert (event.keys(), event["data"].keys()) == (documented.keys(), documented["data"].keys())
    assert (event["type"], event["id"], test.json()["type"]) == (
        "task.completed",
        waiting.id,
        "test",
    )
    assert [event["data"][key] for key in ("path", "bytes", "category")] == [
        str(source),
        5,
        "books",
    ]


def test_formats_keep_a_name_from_pinging_anyone(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL})
    plugin.mock_http(URL)

    def posted(format):
        plugin.configure({"format": format})
        [sent] = plugin.after_complete("<!here> & @everyone").requests
        assert "webhook-signature" not in sent.headers
        return json.loads(sent.body)

    assert posted("slack")["text"] == "Downloaded: &lt;!here&gt; &amp; @everyone"
    assert posted("discord")["allowed_mentions"] == {"parse": []}


def test_only_the_chosen_events_are_posted(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL, "events": ["failed"]})
    plugin.mock_http(URL)
    assert plugin.after_complete().requests == []
    [sent] = plugin.on_error(code="NETWORK", message="reset").requests
    assert json.loads(sent.body)["data"]["error"] == {"code": "NETWORK", "message": "reset"}


def test_nothing_counts_as_delivered_but_a_2xx_from_the_url(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, check=False)
    assert "has no URL yet" in plugin.on_error().error.message
    for mistake in (
        {"url": "example.com"},
        {"url": "https://me:pw@example.com/"},
        {"secret": "whsec_!"},
    ):
        with pytest.raises(HookError, match="has the wrong form"):
            plugin.configure(mistake)
    plugin.configure({"url": URL})
    plugin.mock_http("*")
    plugin.mock_http(URL, status=307, headers={"Location": "https://example.org/"})
    trial = plugin.call("test")
    assert [sent.url for sent in trial.requests] == [URL]
    assert trial.error.message.endswith("example.com answered 307")

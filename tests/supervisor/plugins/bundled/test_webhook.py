import base64
import json
from contextlib import contextmanager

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


def test_a_name_and_a_message_are_not_read_as_markup(hookrun_plugin):
    plugin = hookrun_plugin(PLUGIN, config={"url": URL, "format": "discord"})
    plugin.mock_http(URL)

    def posted(message):
        [sent] = plugin.on_error("__a__ *b* [c](d) ||e||.mkv", message=message).requests
        return json.loads(sent.body)

    assert posted("`f` :g: <@1> ~~h~~ \\\n# i\n- j\n1. k")["content"] == (
        r"Failed: \_\_a\_\_ \*b\* \[c\](d) \|\|e\|\|.mkv: \`f\` \:g\: \<\@1\> \~\~h\~\~ \\"
        "\n\\# i\n\\- j\n1\\. k"
    )
    assert len(posted("*" * 3000)["content"]) == 2000
    plugin.configure({"format": "slack"})
    [block] = posted(":g:")["blocks"]
    spelled = "Failed: __a__ *b* [c](d) ||e||.mkv: :g:"
    assert block["text"] == {"type": "plain_text", "text": spelled, "emoji": False}
    cut = posted("&" * 3000)["blocks"][0]["text"]["text"]
    assert (len(cut) <= 3000, cut[-5:]) == (True, "&amp;")


@contextmanager
def after_one_attempt(folder, clock, **answer):
    (source := folder / "a.bin").touch()
    with LoopbackServer() as server, BlockingSupervisor(folder / "home", clock=clock) as host:
        host.plugins.install(PLUGIN, approve=True)
        host.plugins.configure(PLUGIN, {"url": server.route("/", **answer)})
        host.finalize("t", source, save_dir=folder)
        host.deliveries.drain()
        yield host, server


@pytest.mark.parametrize(("sent", "announced"), [(4, 8), (40 << 20, 40 << 20)])
def test_a_2xx_is_delivered_whatever_becomes_of_its_body(tmp_path, clock, sent, announced):
    answer = {"body": bytes(sent), "headers": {"Content-Length": str(announced)}}
    with after_one_attempt(tmp_path, clock, **answer) as (host, server):
        assert [(each.status, each.attempts) for each in host.deliveries.list()] == [
            ("delivered", 1)
        ]
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "120"}, 120),
        (
            {
                "Date": "Sun, 01 Mar 2026 08:00:00 GMT",
                "Retry-After": "Sun, 01 Mar 2026 08:05:00 GMT",
            },
            300,
        ),
        ({"Retry-After": "9" * 400}, 3600),
        ({"Retry-After": "soon"}, 1),
    ],
)
def test_the_wait_that_a_receiver_asks_for_is_honoured(tmp_path, clock, headers, wait):
    with after_one_attempt(tmp_path, clock, status=429, headers=headers) as (host, server):
        server.route("/")
        clock.advance(wait - 0.5)
        assert (host.deliveries.drain().remaining, len(server.requests)) == (1, 1)
        clock.advance(1)
        assert (host.deliveries.drain().remaining, len(server.requests)) == (0, 2)
